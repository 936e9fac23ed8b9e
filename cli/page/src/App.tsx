// The frame of the page, and the view that the address names.

import { useEffect, useState } from "react";
import type { Overview } from "./api/types";
import { useOverview } from "./api/useOverview";
import { useKeys } from "./base/keys";
import { entryLink, go, type Route, useRoute } from "./base/route";
import { counted, Prose } from "./base/words";
import { Requests } from "./board/Requests";
import { Sessions } from "./board/Sessions";
import { Tasks } from "./board/Tasks";
import { Timeline } from "./board/Timeline";
import { EntryPage } from "./entry/EntryPage";
import { Help } from "./Help";

const VIEWS = { review: "Review", tasks: "Tasks", sessions: "Sessions", timeline: "Timeline" };

export function App() {
  const { state, trouble } = useOverview();
  const route = useRoute();
  const [isHelping, setHelping] = useState(false);
  const view = route.view in VIEWS ? route.view : "review";
  const pending = state?.pending ?? [];

  const title = state ? `${pending.length ? `(${pending.length}) ` : ""}${state.repo} · Lonca` : "Lonca";
  useEffect(() => {
    document.title = title;
  }, [title]);

  const open = (request?: { seq: number }) => request && go(entryLink(request.seq));
  const others = pending.filter(({ seq }) => seq !== route.seq);
  const isListed = others.length < pending.length;
  useKeys({
    j: () => open(others.find(({ seq }) => seq > (route.seq ?? -1)) ?? (isListed ? undefined : others[0])),
    k: () => open(others.findLast(({ seq }) => seq < (route.seq ?? Infinity))),
    u: () => go("#/review"),
    t: () => go(view === "timeline" ? "#/review" : "#/timeline"),
    "?": () => setHelping(true),
  });

  return (
    <>
      <header className="top">
        <p className="brand">
          <b>Lonca</b> {state?.repo}
        </p>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([name, label]) => (
            <a key={name} href={`#/${name}`} aria-current={name === view ? "page" : undefined}>
              {label}
              {name === "review" && pending.length > 0 && <span className="count">{pending.length}</span>}
            </a>
          ))}
        </nav>
        <p className="facts">
          {state &&
            `${state.branch} at ${state.trunk.slice(0, 10)} · entry ${state.entries - 1} · ${state.mode} mode · signing as ${state.signer}`}
        </p>
        <button type="button" aria-label="Keys" title="Keys" onClick={() => setHelping(true)}>
          ?
        </button>
      </header>
      {state ? <View view={view} route={route} state={state} /> : <p className="placeholder">Connecting…</p>}
      {trouble && (
        <p className="connection" role="alert">
          <b>Not up to date.</b> <Prose>{trouble}</Prose>
        </p>
      )}
      {isHelping && <Help onClose={() => setHelping(false)} />}
    </>
  );
}

function View({ view, route, state }: { view: string; route: Route; state: Overview }) {
  if (view !== "review") {
    return (
      <main className="wide">
        <Alarms state={state} />
        {view === "tasks" && <Tasks state={state} />}
        {view === "sessions" && <Sessions state={state} />}
        {view === "timeline" && <Timeline params={route.params} entries={state.entries} />}
      </main>
    );
  }
  return (
    <div className={route.seq === null ? "review" : "review reading"}>
      <Requests state={state} current={route.seq} />
      <main>
        <Alarms state={state} />
        {route.seq === null ? (
          <Home state={state} />
        ) : (
          <EntryPage key={route.seq} seq={route.seq} params={route.params} state={state} />
        )}
      </main>
    </div>
  );
}

function Home({ state }: { state: Overview }) {
  const count = state.pending.length;
  return (
    <>
      <div className="welcome">
        <h1>{count ? `${counted(count, "request")} to review` : "Nothing waits for you."}</h1>
        <p className="quiet">
          {count > 0 && (
            <>
              <kbd>j</kbd> opens the first.{" "}
            </>
          )}
          <kbd>?</kbd> lists the keys.
        </p>
      </div>
      <Sessions state={state} />
    </>
  );
}

function Alarms({ state: { frozen, has_key, queue } }: { state: Overview }) {
  const alarms = [
    frozen !== null && `Frozen: ${frozen || "no reason was given"}. A human runs \`lonca unfreeze\`.`,
    !has_key && "The daemon's key is missing, so nothing can be logged. See `lonca doctor`.",
    queue.red_trunk && "Trunk is red: only a fix lands. `lonca check` tries it again.",
    queue.error && `The checks could not be run: ${queue.error}`,
  ];
  return alarms.map(
    (text) =>
      text && (
        <p key={text} className="notice bad" role="alert">
          <Prose>{text}</Prose>
        </p>
      ),
  );
}
