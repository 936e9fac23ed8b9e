// The tasks, in a column for each state.

import type { Overview, Task } from "../api/types";
import { entryLink } from "../base/route";
import { Prose, Tag } from "../base/words";

const COLUMNS: [heading: string, states: string[]][] = [
  ["Stuck", ["failed", "blocked"]],
  ["In review", ["pending", "held"]],
  ["Under way", ["running", "queued"]],
  ["To do", ["ready", "waiting"]],
  ["Landed", ["landed"]],
  ["Called off", ["cancelled", "skipped"]],
];

export function Tasks({ state: { tasks, workers } }: { state: Overview }) {
  const live = workers.filter((it) => !it.is_gone).map(({ id, program }) => `Worker ${id} runs ${program}.`);
  const standing = tasks.length
    ? live.join(" ") || "No worker runs. Start one with `lonca work -- COMMAND`."
    : "There are no tasks. Add some with `lonca task add` or `lonca task import`.";
  return (
    <>
      <p className="quiet">
        <Prose>{standing}</Prose>
      </p>
      <div className="columns">
        {COLUMNS.map(([heading, states]) => {
          const cards = tasks.filter(({ state }) => states.includes(state));
          return (
            cards.length > 0 && (
              <section key={heading} aria-label={heading}>
                <h2>{`${heading} (${cards.length})`}</h2>
                <ul>
                  {cards.map((task) => (
                    <Card key={task.id} {...task} />
                  ))}
                </ul>
              </section>
            )
          );
        })}
      </div>
    </>
  );
}

function Card({ id, state, title, detail, change }: Task) {
  return (
    <li className="card">
      <div className="spread">
        <b>Task {id}</b>
        <Tag>{state}</Tag>
      </div>
      <p>{title}</p>
      {detail && (
        <p className="quiet">
          <Prose>{detail}</Prose>
        </p>
      )}
      {change !== null && <a href={entryLink(change)}>Change #{change}</a>}
    </li>
  );
}
