// One entry of the log: why it waits or what became of it, then its task, evidence and files.

import { useLayoutEffect, useRef } from "react";
import { AnswerBar } from "../answer/AnswerBar";
import { useDraftKey } from "../answer/draft";
import { query } from "../api/call";
import type { Change, ChangedFile, Entry, Overview } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Fold } from "../base/Fold";
import { Loading } from "../base/Loading";
import { LongText } from "../base/LongText";
import { asSeq, entryLink } from "../base/route";
import { moment, nameOf, Prose, plain, shortHashes, toneOf } from "../base/words";
import { LogRows } from "../board/LogRows";
import { Files } from "../diff/Files";
import { Evidence } from "./Evidence";
import { Reasons } from "./Reasons";

interface Props {
  seq: number;
  params: URLSearchParams;
  state: Overview;
}

export function EntryPage({ seq, params, state }: Props) {
  const since = asSeq(params.get("since"));
  const { activity } = state.queue;
  const isChecking = state.pending.find((it) => it.seq === seq)?.is_checking;
  const version = `${state.entries} ${activity?.changes} ${activity?.check} ${isChecking}`;
  const { value: entry, error } = useAnswer<Entry>(`entry/${seq}`, version);
  const files = useAnswer<ChangedFile[]>(`files/${seq}${query({ since })}`);
  const draftKey = useDraftKey(state.id, seq, entry?.change?.workspace);
  const page = useRef<HTMLElement>(null);

  // With the focus here, the keys that scroll move the change, and not the list beside it.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    page.current?.focus({ preventScroll: true });
  }, []);

  return (
    <article className="entry" ref={page} tabIndex={-1}>
      <h1>
        {entry && (entry.change || entry.waiting ? entry.title : shortHashes(plain(entry.title)))}{" "}
        <span className="quiet">#{seq}</span>
      </h1>
      <p className="quiet byline">
        {entry && (
          <>
            {entry.change ? "Proposed" : <code>{entry.op}</code>} by{" "}
            <a href={`#/timeline${query(filterFor(entry.actor))}`} title={entry.actor}>
              {nameOf(entry.actor)}
            </a>{" "}
            · {moment(entry.time_ms)}
          </>
        )}
      </p>
      <AnswerBar {...{ seq, since, entry, state, draftKey }} files={files.value} />
      {!entry ? (
        <Loading error={error} />
      ) : (
        <>
          <Standing entry={entry} files={files.value ?? []} />
          {entry.change?.task && <Task {...entry.change.task} />}
          <Evidence entry={entry} activity={activity?.changes.includes(seq) ? activity : null} />
          {entry.change ? <Background change={entry.change} /> : <Details entry={entry} />}
          <Versions seq={seq} since={since} earlier={entry.change?.earlier ?? null} />
          {files.value ? (
            <Files
              key={since}
              {...{ seq, since, params }}
              repo={state.id}
              files={files.value}
              draftKey={entry.waiting && draftKey}
            />
          ) : (
            <Loading error={files.error} />
          )}
        </>
      )}
    </article>
  );
}

function filterFor(actor: string) {
  const [, session] = actor.split("/");
  return session ? { session } : { actor: nameOf(actor) };
}

function Standing({ entry, files }: { entry: Entry; files: ChangedFile[] }) {
  const { waiting, change, reasons } = entry;
  if (waiting) return <Reasons heading="Why it waits" reasons={waiting.reasons} {...{ entry, files }} />;
  if (!change) return <Reasons heading="Reasons" {...{ reasons, entry, files }} />;
  return (
    <section className={`panel ${toneOf(change.fate.state)}`} aria-label="Outcome">
      <h2>Outcome</h2>
      <p className="lines">
        <Prose>{change.outcome.trim()}</Prose>
      </p>
    </section>
  );
}

function Task({ id, title, body }: NonNullable<Change["task"]>) {
  return (
    <section className="panel" aria-label="Task">
      <h2>Task {id}</h2>
      <p>{title}</p>
      {body && <p className="lines scroller quiet">{body}</p>}
    </section>
  );
}

function Background({ change: { summary, history } }: { change: Change }) {
  return (
    <div className="background">
      <Fold summary="Symbols that it touches">
        <LongText text={plain(summary)} />
      </Fold>
      {history.length > 0 && (
        <Fold summary={`History (${history.length})`}>
          <LogRows rows={history} />
        </Fold>
      )}
    </div>
  );
}

function Details({ entry: { about, details, op } }: { entry: Entry }) {
  return (
    <section className="panel" aria-label="Details">
      <h2>Details</h2>
      {about.map((seq) => (
        <p key={seq}>
          <a href={entryLink(seq)}>About #{seq}</a>
        </p>
      ))}
      <Fold summary="The operation in full" startsOpen={op !== "policy.update"}>
        <LongText text={details} />
      </Fold>
    </section>
  );
}

function Versions({ seq, since, earlier }: { seq: number; since: number | null; earlier: number | null }) {
  if (since !== null) {
    return (
      <p className="notice busy">
        This is only what differs from <a href={entryLink(since)}>#{since}</a>.{" "}
        <a href={entryLink(seq)}>Show the whole change</a>
      </p>
    );
  }
  if (earlier === null) return null;
  return (
    <p className="notice">
      This follows <a href={entryLink(earlier)}>#{earlier}</a> in the same workspace.{" "}
      <a href={entryLink(seq, { since: earlier })}>Show only what differs</a>
    </p>
  );
}
