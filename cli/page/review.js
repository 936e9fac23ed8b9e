// The requests that wait, and the human's answer to one.

import { byId, call, cause, element, fillList } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("verdict"));
const refusal = /** @type {HTMLInputElement} */ (byId("refusal"));

/** @type {Waiting[]} */
let pending = [];
let nowMs = 0;
/** @type {Waiting | undefined} */
let chosen;
/** @type {Dossier | undefined} What is on the screen. Nothing else can be answered. */
let shown;

/**
 * @param {Overview} state
 * @returns {void}
 */
export function showPending(state) {
  pending = state.pending;
  nowMs = state.time_ms;
  choose(pending.find(({ seq }) => seq >= (chosen?.seq ?? 0)) ?? pending[0]);
}

/**
 * @param {KeyboardEvent} event
 * @returns {void}
 */
export function onReviewKey(event) {
  const place = pending.findIndex(({ seq }) => seq === chosen?.seq);
  if (event.key === "j") choose(pending[place + 1] ?? chosen);
  else if (event.key === "k") choose(pending[place - 1] ?? chosen);
  else if (event.key === "a" || event.key === "r") {
    event.preventDefault();
    ask(event.key === "r");
  }
}

/**
 * @param {Waiting | undefined} request
 * @returns {Promise<void>}
 */
async function choose(request) {
  const isShown = request && request.hash === chosen?.hash;
  chosen = request;
  fillList("pending", pending.map(row), "Nothing.");
  if (isShown) return;
  shown = undefined;
  const article = byId("request");
  article.replaceChildren(element("p.empty", request ? "" : "Nothing waits for you."));
  if (!request) return;
  try {
    /** @type {Dossier} */
    const dossier = await call(`request/${request.seq}`);
    if (chosen?.seq !== dossier.seq) return;
    shown = dossier;
    article.replaceChildren(...details(dossier));
  } catch (error) {
    if (chosen?.seq === request.seq) article.replaceChildren(element("p.empty", cause(error)));
  }
}

/**
 * @param {Waiting} request
 * @returns {HTMLElement}
 */
function row(request) {
  const { seq, title, actor, since_ms, reasons } = request;
  const minutes = Math.floor((nowMs - since_ms) / 60_000);
  const codes = new Set(reasons.filter((it) => !it.includes("=")).map((it) => it.split(":")[0] ?? it));
  const button = element(
    seq === chosen?.seq ? "button.row.current" : "button.row",
    element("div", element("b", `#${seq} `), title),
    element("div.quiet", `${actor.name ?? actor.kind} · ${minutes ? `${minutes} min` : "just now"}`),
    ...[...codes].map((code) => element("span.tag.escalate", code)),
  );
  button.addEventListener("click", () => choose(request));
  return element("li", button);
}

/**
 * @param {Dossier} dossier
 * @returns {HTMLElement[]}
 */
function details({ seq, title, asker, approvals, reasons, facts, checks, diff }) {
  const approve = element("button.primary", "Approve");
  const reject = element("button", "Reject");
  approve.addEventListener("click", () => ask(false));
  reject.addEventListener("click", () => ask(true));
  const why = reasons.map(([reason, meaning]) =>
    element("li", element("span.tag.escalate", reason), " ", meaning),
  );
  return [
    element("div.spread", element("h3", `#${seq} ${title}`), reject, approve),
    element("p.quiet", `${asker} · ${approvals}`),
    element("h2", "Why it waits"),
    element("ul.reasons", ...why),
    element("h2", "What it does"),
    element("pre", facts),
    element("pre.quiet", checks),
    ...diff.map(file),
  ];
}

/**
 * @param {FileDiff} diff
 * @returns {HTMLElement}
 */
function file({ path, change, hunks }) {
  const lines = element("div.lines");
  for (const line of hunks.replace(/\n$/, "").split("\n")) {
    const heading = /^@@ \S+ \+(\d+)\S* @@ ?(.*)/.exec(line);
    const kind = { "+": "div.added", "-": "div.removed" }[line.charAt(0)] ?? "div";
    lines.append(
      heading
        ? element("div.symbol", element("b", heading[2] || null), ` line ${heading[1]}`)
        : element(kind, line),
    );
  }
  const heading = element("div.spread", element("code", path), element("span.tag", change));
  return element("section.file", heading, lines);
}

/**
 * The dialog keeps the request that it was opened on, whatever the page shows meanwhile.
 *
 * @param {boolean} isRejection
 * @returns {void}
 */
function ask(isRejection) {
  if (!shown) return;
  const { seq, hash, title } = shown;
  byId("verdict-title").textContent = `${isRejection ? "Reject" : "Approve"} #${seq} ${title}`;
  Object.assign(refusal, { value: "", hidden: !isRejection, disabled: !isRejection });
  dialog.onsubmit = async () => {
    try {
      /** @type {Decision} */
      const decision = await call("verdict", { seq, hash, refusal: isRejection ? refusal.value : null });
      if (decision.outcome === "deny") alert(`#${seq} was not answered: ${decision.reasons.join(", ")}`);
    } catch (error) {
      alert(`#${seq} was not answered: ${cause(error)}`);
    }
  };
  dialog.showModal();
}
