// The agents at work, each with its leases.

import { query } from "../api/call";
import type { AgentSession, Lease, Overview } from "../api/types";
import { Fold } from "../base/Fold";
import { counted, plain, Tag } from "../base/words";

const LEASES_SHOWN = 3;

export function Sessions({ state: { sessions, leases } }: { state: Overview }) {
  const byAgent = sessions.toSorted((a, b) => a.agent.localeCompare(b.agent, "en", { numeric: true }));
  return (
    <section aria-label="Sessions">
      <h2>Sessions ({sessions.length})</h2>
      {!sessions.length && <p className="quiet">No agent is at work.</p>}
      <ul className="sessions">
        {byAgent.map((it) => (
          <Card key={it.session} {...it} leases={leases.filter(({ session }) => session === it.session)} />
        ))}
      </ul>
    </section>
  );
}

function Card({ session, agent, task, observation, tainted_by, leases }: AgentSession & { leases: Lease[] }) {
  const lines = leases
    .toSorted((a, b) => b.waiting.length - a.waiting.length)
    .map(({ symbol, intent, waiting }) => (
      <p key={symbol} title={intent}>
        <code>{plain(symbol)}</code>{" "}
        {waiting.length > 0 && <Tag tone="wait">{`${waiting.length} in line`}</Tag>}
      </p>
    ));
  return (
    <li className="card">
      <div className="spread">
        <a className="name" href={`#/timeline${query({ session })}`} title={`${agent}/${session}`}>
          {agent}
        </a>
        <Tag tone={observation === "unobserved" ? "" : "good"}>{observation}</Tag>
      </div>
      {tainted_by && <Tag tone="wait">{`tainted by ${tainted_by}`}</Tag>}
      {task && <p className="quiet">{task}</p>}
      {lines.slice(0, LEASES_SHOWN)}
      {lines.length > LEASES_SHOWN && (
        <Fold summary={counted(lines.length - LEASES_SHOWN, "more lease")}>
          <div className="scroller">{lines.slice(LEASES_SHOWN)}</div>
        </Fold>
      )}
    </li>
  );
}
