// Keeps the page up to date, and chooses its view.

import { showBoard } from "./board.js";
import { byId, call, cause } from "./dom.js";
import { onReviewKey, showPending } from "./review.js";
import { showTimeline } from "./timeline.js";

const PAUSE_MS = 200;
const RETRY_MS = 2000;

/** @returns {void} */
function showView() {
  const isTimeline = location.hash === "#timeline";
  byId("review-view").hidden = isTimeline;
  byId("timeline-view").hidden = !isTimeline;
  for (const link of document.querySelectorAll("nav a")) {
    link.classList.toggle("current", (link.getAttribute("href") === "#timeline") === isTimeline);
  }
  showTimeline();
}

/**
 * @param {Overview} state
 * @returns {void}
 */
function show(state) {
  const count = state.pending.length ? `(${state.pending.length}) ` : "";
  document.title = `${count}${state.repo} · Lonca`;
  byId("repo").textContent = state.repo;
  byId("facts").textContent =
    `${state.branch} at ${state.trunk.slice(0, 10)} · ${state.entries} entries · ${state.mode} mode`;
  byId("alert").textContent = state.frozen === null ? "" : `Frozen. ${state.frozen}`;
  showPending(state);
  showBoard(state);
  showTimeline();
}

/** @returns {Promise<never>} */
async function follow() {
  let entries = 0;
  for (;;) {
    try {
      /** @type {Overview} */
      const state = await call(`state?entries=${entries}`);
      entries = state.entries;
      show(state);
    } catch (error) {
      entries = 0;
      byId("alert").textContent = `Not up to date: ${cause(error)}`;
    }
    await new Promise((wake) => setTimeout(wake, entries ? PAUSE_MS : RETRY_MS));
  }
}

addEventListener("hashchange", showView);
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "t") location.hash = location.hash === "#timeline" ? "#review" : "#timeline";
  else if (!byId("review-view").hidden) onReviewKey(event);
});
showView();
follow();
