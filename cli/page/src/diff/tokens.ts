// Colours for the syntax, and marks on the words that changed.

import { type ChangeData, type HunkData, type HunkTokens, markEdits, tokenize } from "react-diff-view";
import bash from "refractor/bash";
import c from "refractor/c";
import { refractor } from "refractor/core";
import cpp from "refractor/cpp";
import csharp from "refractor/csharp";
import css from "refractor/css";
import go from "refractor/go";
import ini from "refractor/ini";
import java from "refractor/java";
import javascript from "refractor/javascript";
import json from "refractor/json";
import jsx from "refractor/jsx";
import kotlin from "refractor/kotlin";
import makefile from "refractor/makefile";
import markdown from "refractor/markdown";
import markup from "refractor/markup";
import php from "refractor/php";
import python from "refractor/python";
import ruby from "refractor/ruby";
import rust from "refractor/rust";
import sql from "refractor/sql";
import swift from "refractor/swift";
import toml from "refractor/toml";
import tsx from "refractor/tsx";
import typescript from "refractor/typescript";
import yaml from "refractor/yaml";
import { hunkOf, numberOf } from "./rows";

const GRAMMARS = [
  bash,
  c,
  cpp,
  csharp,
  css,
  go,
  ini,
  java,
  javascript,
  json,
  jsx,
  kotlin,
  makefile,
  markdown,
  markup,
  php,
  python,
  ruby,
  rust,
  sql,
  swift,
  toml,
  tsx,
  typescript,
  yaml,
];
for (const grammar of GRAMMARS) refractor.register(grammar);

/** The endings that are not a grammar's own name or alias. */
const LANGUAGES = new Map(
  Object.entries({ rs: "rust", h: "c", cc: "cpp", hpp: "cpp", mjs: "js", cjs: "js", mts: "ts", cfg: "ini" }),
);

// Past these, colouring would hold up the tab.
const CHARACTERS_MAX = 60_000;
const LINE_NUMBER_MAX = 10_000;
const EDIT_CHARACTERS_MAX = 2000;

/** Marks on two lines that have less in common are only noise. */
const LIKENESS_MIN = 0.4;
const LINES_AHEAD = 8;

// A grammar's classes, such as `comment` and `tag`, must not pick up the page's own styles.
function prefixed(nodes: ReturnType<typeof refractor.highlight>["children"]) {
  for (const node of nodes) {
    if (node.type !== "element") continue;
    const names = node.properties.className;
    if (Array.isArray(names)) node.properties.className = names.map((name) => `syntax-${name}`);
    prefixed(node.children);
  }
  return nodes;
}

// The diff view expects an older refractor, which returned the children of the root.
const highlighter = {
  highlight: (text: string, language: string) => prefixed(refractor.highlight(text, language).children),
} as unknown as typeof refractor;

export function tokensOf(path: string, hunks: HunkData[]): HunkTokens | null {
  const lines = hunks.flatMap((hunk) => hunk.changes);
  if (length(lines) > CHARACTERS_MAX || lines.some((it) => numberOf(it) > LINE_NUMBER_MAX)) return null;
  const ending = path.replace(/.*[./]/s, "").toLowerCase();
  const language = LANGUAGES.get(ending) ?? ending;
  const enhancers = [markEdits(hunks.flatMap(edits).map(hunkOf))];
  try {
    const tokens = refractor.registered(language)
      ? tokenize(hunks, { highlight: true, refractor: highlighter, language, enhancers })
      : tokenize(hunks, { enhancers });
    return lines.every((line) => spells(tokens, line)) ? tokens : null;
  } catch {
    return null;
  }
}

/** The tokens are drawn in place of the line, so they are used only if they say the same. */
function spells(tokens: HunkTokens, line: ChangeData): boolean {
  const text = (nodes: HunkTokens["new"][number] = []): string =>
    nodes.map((node) => node.value || text(node.children)).join("");
  return text(tokens[line.type === "delete" ? "old" : "new"][numberOf(line) - 1]) === line.content;
}

function length(lines: ChangeData[]): number {
  return lines.reduce((sum, line) => sum + line.content.length, 0);
}

/** Each removed line with the line that took its place. */
function edits({ changes }: HunkData): ChangeData[][] {
  const runs: ChangeData[][] = [[]];
  for (const line of changes) {
    if (line.type === "normal") runs.push([]);
    else runs.at(-1)?.push(line);
  }
  return runs.flatMap((run) => {
    const added = run.filter((line) => line.type === "insert");
    const pairWith = (line: ChangeData) => {
      const scores = added.slice(0, LINES_AHEAD).map((it) => likeness(line, it));
      const best = Math.max(LIKENESS_MIN, ...scores);
      const match = added.splice(0, scores.indexOf(best) + 1).at(-1);
      return match ? [[line, match]] : [];
    };
    return run.filter((line) => line.type === "delete").flatMap(pairWith);
  });
}

/** The share of their words that two lines have in common. */
function likeness(...pair: ChangeData[]): number {
  if (length(pair) > EDIT_CHARACTERS_MAX) return 0;
  const [before = [], after = []] = pair.map((line): string[] => line.content.match(/\w+/g) ?? []);
  return (2 * before.filter((word) => after.includes(word)).length) / (before.length + after.length || 1);
}
