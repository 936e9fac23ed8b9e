// The side list: what waits for a human, what is in the queue, and what became of the rest.

import { type ReactNode, useEffect, useRef } from "react";
import type { LogRow, OpenRequest, Overview } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { entryLink } from "../base/route";
import { age, approvals, Prose, Tag } from "../base/words";

const FINISHED_SHOWN = 8;
const PROPOSALS_ASKED = 40;
const OPEN_FATES = ["pending", "queued", "held"];

export function Requests({ state, current }: { state: Overview; current: number | null }) {
  const { pending, queued, setbacks, queue, time_ms } = state;
  const list = useRef<HTMLElement>(null);
  const proposals =
    useAnswer<LogRow[]>(`log?op=change.propose&limit=${PROPOSALS_ASKED}`, state.entries).value ?? [];
  const listed = [...[...pending, ...queued].map((it) => it.seq), ...setbacks.map((it) => it.change)];
  const finished = proposals
    .filter(({ seq, fate }) => fate && !OPEN_FATES.includes(fate) && !listed.includes(seq))
    .slice(0, FINISHED_SHOWN);

  useEffect(() => {
    if (current !== null) list.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [current]);

  const row = (seq: number, title: string, details: ReactNode) => (
    <li key={seq}>
      <a href={entryLink(seq)} aria-current={seq === current ? "page" : undefined}>
        <span className="title">
          <span className="quiet">#{seq}</span> {title}
        </span>
        <span className="details">{details}</span>
      </a>
    </li>
  );
  const running = (seq: number) => queue.activity?.changes.includes(seq) && `running ${queue.activity.check}`;

  return (
    <aside className="requests" ref={list}>
      <Group title="Waiting for you" otherwise="Nothing.">
        {pending.map((it) =>
          row(
            it.seq,
            it.title,
            <>
              <span>{`${it.actor.name ?? it.actor.kind} · ${age(time_ms - it.since_ms)}`}</span>
              {it.is_checking && <Tag tone="busy">{running(it.seq) || "to be checked"}</Tag>}
              {it.approvals_needed > 1 && <Tag>{approvals(it)}</Tag>}
              {codes(it).map((code) => (
                <Tag key={code} tone="wait">
                  {code}
                </Tag>
              ))}
            </>,
          ),
        )}
      </Group>
      <Group title="Queue" otherwise="Empty.">
        {queued.map(({ seq, title, held }) =>
          row(seq, title, held ? <Tag>held</Tag> : <Tag tone="busy">{running(seq) || "queued"}</Tag>),
        )}
      </Group>
      <Group title="Did not land">
        {setbacks
          .toSorted((a, b) => b.change - a.change)
          .map(({ change, intent, cause, resume }) =>
            row(
              change,
              intent,
              <>
                <span className="cause">
                  <Prose>{cause}</Prose>
                </span>
                {resume && <code>{resume}</code>}
              </>,
            ),
          )}
      </Group>
      <Group title="Finished">
        {finished.map(({ seq, title, fate }) => row(seq, title, fate && <Tag>{fate}</Tag>))}
      </Group>
      {finished.length > 0 && <a href="#/timeline?op=change.propose">All changes</a>}
    </aside>
  );
}

function Group({ title, otherwise, children }: { title: string; otherwise?: string; children: ReactNode[] }) {
  if (!children.length && !otherwise) return null;
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      {children.length ? <ul>{children}</ul> : <p className="quiet">{otherwise}</p>}
    </section>
  );
}

function codes({ reasons }: OpenRequest): string[] {
  const named = reasons.map((reason) => reason.replace(/:.*/s, "")).filter((it) => !/^approvals|=/.test(it));
  return [...new Set(named)].map((code) => code.replaceAll("_", " "));
}
