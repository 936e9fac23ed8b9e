// The queue, the changes that did not land, and the sessions with their leases.

import { byId, element, fillList } from "./dom.js";

/**
 * @param {Overview} state
 * @returns {void}
 */
export function showBoard({ queue, queued, setbacks, sessions, leases }) {
  const changes = queued.map(({ seq, title, held }) => {
    const check = queue.activity?.changes.includes(seq) && queue.activity.check;
    const stage = held ? "held" : check ? `running ${check}` : "queued";
    return element("li", element("div", `#${seq} ${title}`), element("span.tag", stage));
  });
  const troubles = [queue.red_trunk && "Trunk is red: only a fix lands.", queue.error];
  const warnings = troubles.flatMap((text) => (text ? [element("li.deny", text)] : []));
  fillList("queue", [...warnings, ...changes], "Empty.");

  const failed = setbacks.map(({ change, intent, cause, resume }) =>
    element(
      "li",
      element("div", `#${change} ${intent}`),
      element("span.tag.deny", cause),
      resume && element("code", resume),
    ),
  );
  fillList("setbacks", failed, "Nothing.");

  byId("board-title").textContent = `Sessions (${sessions.length})`;
  const byAgent = sessions.toSorted((a, b) => a.agent.localeCompare(b.agent, "en", { numeric: true }));
  const cards = byAgent.map((session) => card(session, leases));
  fillList("board", cards, "No agent is at work.");
}

/**
 * @param {AgentSession} session
 * @param {Lease[]} leases
 * @returns {HTMLElement}
 */
function card({ session, agent, task, observation, tainted_by }, leases) {
  const standing = tainted_by
    ? element("span.tag.escalate", `tainted by ${tainted_by}`)
    : element(observation === "unobserved" ? "span.tag" : "span.tag.allow", observation);
  const held = leases
    .filter((lease) => lease.session === session)
    .map(({ symbol, intent, waiting }) => {
      const line = element("code", symbol);
      line.title = intent;
      if (waiting.length) line.append(" ", element("span.tag.escalate", `${waiting.length} in line`));
      return line;
    });
  const heading = element("div.spread", element("b", agent), element("span.task.quiet", task), standing);
  heading.title = session;
  return element("li", heading, ...held);
}
