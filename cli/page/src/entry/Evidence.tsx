// What the checks showed: by test, by run, and live while one runs.

import { useEffect, useState } from "react";
import type { Activity, Entry, Run, TestResult } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Fold } from "../base/Fold";
import { LongText } from "../base/LongText";
import { counted, Prose, shortHashes, Tag } from "../base/words";

const OUTPUT_POLL_MS = 1000;
const TESTS_SHOWN = 10;

export function Evidence({ entry, activity }: { entry: Entry; activity: Activity | null }) {
  const { change, runs, waiting } = entry;
  if (!change && !runs.length) return null;
  const isDue = waiting?.is_checking || change?.fate.state === "queued";
  const nothing = isDue ? "Its checks have not run yet." : "No check has run on it.";
  // What is indented deeply is an excerpt of output, which its run has in full.
  const findings = shortHashes(change?.evidence.replace(/^ {4}.*\n?|^\n/gm, "").trim() ?? "");
  const words = findings || (!runs.length && !activity && nothing);
  return (
    <section className="panel" aria-label="Evidence">
      <h2>Evidence</h2>
      {change?.caveat && (
        <p className="notice wait">
          <Prose>{change.caveat}</Prose>
        </p>
      )}
      {activity && <LiveOutput seq={entry.seq} activity={activity} />}
      {words && (
        <p className="lines">
          <Prose>{words}</Prose>
        </p>
      )}
      {change && <Tests tests={change.tests} />}
      {runs.map((run, place) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a check can run several times.
        <FinishedRun key={`${place} ${run.exit}`} run={run} isDecisive={!waiting || !!change?.caveat} />
      ))}
    </section>
  );
}

function LiveOutput({ seq, activity: { check, attempt } }: { seq: number; activity: Activity }) {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((last) => last + 1), OUTPUT_POLL_MS);
    return () => clearInterval(timer);
  }, []);
  const { value } = useAnswer<{ activity: Activity | null; text: string }>("output", tick);
  const text = value?.activity?.changes.includes(seq) ? value.text : "";
  return (
    <div className="live">
      <Tag>running</Tag> <b>{check}</b> {attempt > 1 && `attempt ${attempt}`}
      <LongText text={text || "No output yet."} isOutput />
    </div>
  );
}

/** A change that still waits has passed, so a run that failed was only for comparison. */
function FinishedRun({ run, isDecisive }: { run: Run; isDecisive: boolean }) {
  const { check, tree, subject, command, exit, duration_ms, sandbox, text } = run;
  const ending = exit === null ? "was ended" : `exit ${exit}`;
  const summary = (
    <>
      <Tag>{exit === 0 ? "passed" : "failed"}</Tag> <b>{check}</b> {subject} <code>{command}</code>{" "}
      <span className="hint">{`${ending} · ${(duration_ms / 1000).toFixed(1)}\u00a0s · tree ${shortHashes(tree)} · sandbox: ${sandbox}`}</span>
    </>
  );
  return (
    <Fold summary={summary} startsOpen={exit !== 0 && isDecisive}>
      <LongText text={text || "No output."} isOutput />
    </Fold>
  );
}

function Tests({ tests }: { tests: TestResult[] }) {
  const notable = tests.filter((it) => it.ending === "failed" || it.is_new).slice(0, TESTS_SHOWN);
  const others = tests.filter((it) => !notable.includes(it));
  return (
    <>
      <TestList tests={notable} />
      {others.length > 0 && (
        <Fold summary={counted(others.length, notable.length ? "more test" : "test")}>
          <div className="scroller">
            <TestList tests={others} />
          </div>
        </Fold>
      )}
    </>
  );
}

function TestList({ tests }: { tests: TestResult[] }) {
  return (
    <ul className="tests">
      {tests.map(({ name, ending, message, is_new }) => (
        <li key={name}>
          <Tag>{ending}</Tag> <code>{name}</code> {is_new && <Tag tone="busy">new</Tag>}
          {message && <pre className="text">{message}</pre>}
        </li>
      ))}
    </ul>
  );
}
