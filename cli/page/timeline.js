// The last entries of the log that match the filters.

import { byId, call, cause, element } from "./dom.js";

const search = /** @type {HTMLFormElement} */ (byId("search"));
/** Answers can overtake each other, and only the last one counts. */
let asked = 0;

/** @returns {Promise<void>} */
export async function showTimeline() {
  if (byId("timeline-view").hidden) return;
  const turn = ++asked;
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(search)) {
    if (String(value).trim()) query.set(name, String(value).trim());
  }
  try {
    /** @type {LogRow[]} */
    const rows = await call(`log?${query}`);
    if (turn !== asked) return;
    byId("entries").replaceChildren(...rows.map(row));
    byId("search-note").textContent = rows.length
      ? `The last ${rows.length} that match.`
      : "No entry matches.";
  } catch (error) {
    if (turn === asked) byId("search-note").textContent = cause(error);
  }
}

/**
 * @param {LogRow} entry
 * @returns {HTMLElement}
 */
function row({ seq, time_ms, op, outcome, actor, title, reasons }) {
  return element(
    "tr",
    element("td.quiet", String(seq)),
    element("td.quiet", new Date(time_ms).toLocaleString()),
    element("td", element("code", op)),
    element("td", element(`span.tag.${outcome}`, outcome)),
    element("td", actor),
    element("td.what", title, element("div.quiet", reasons.join(", "))),
  );
}

search.addEventListener("input", showTimeline);
search.addEventListener("submit", (event) => event.preventDefault());
