// A file's diff as one list of rows, which is easy to cut into pages and to fill with context.

import type { ChangeData, HunkData } from "react-diff-view";

export const CONTEXT_STEP = 20;
/** A hunk that ends with fewer unchanged lines has reached the end of the file. */
const CONTEXT_LINES = 3;
const LINE_CHARACTERS = 1000;

/** `content` is what is drawn, and `whole` is set if that is only the start of the line. */
export type Line = ChangeData & { whole?: string; lacksNewline?: boolean };

/** The unchanged lines that are left out before a hunk, or after the last. */
export interface Gap {
  type: "gap";
  id: number;
  heading: string;
  oldStart: number;
  newStart: number;
  /** Infinity at the end of a file whose length is not known. */
  count: number;
}

export type Row = Line | Gap;

function cut(text: string) {
  return text.length > LINE_CHARACTERS
    ? { content: text.slice(0, LINE_CHARACTERS), whole: text }
    : { content: text };
}

function unchanged(text: string, oldLineNumber: number, newLineNumber: number): Line {
  return { type: "normal", isNormal: true, oldLineNumber, newLineNumber, ...cut(text) };
}

export function parseRows(hunks: string): Row[] {
  const rows: Row[] = [];
  let [oldLine, newLine] = [1, 1];
  const addGap = (heading: string, count: number) =>
    rows.push({ type: "gap", id: rows.length, heading, oldStart: oldLine, newStart: newLine, count });

  for (const text of hunks ? hunks.replace(/\n$/, "").split("\n") : []) {
    const header = /^@@ -(\d+)(,0)?\S* \+(\d+)(,0)?\S* @@ ?(.*)/.exec(text);
    const last = rows.at(-1);
    if (header) {
      // An empty range names the line before it.
      const oldStart = Number(header[1]) + (header[2] ? 1 : 0);
      const newStart = Number(header[3]) + (header[4] ? 1 : 0);
      addGap((header[5] ?? "").slice(0, LINE_CHARACTERS), Math.max(0, newStart - newLine));
      [oldLine, newLine] = [oldStart, newStart];
    } else if (text.startsWith("+")) {
      rows.push({ type: "insert", isInsert: true, lineNumber: newLine++, ...cut(text.slice(1)) });
    } else if (text.startsWith("-")) {
      rows.push({ type: "delete", isDelete: true, lineNumber: oldLine++, ...cut(text.slice(1)) });
    } else if (text.startsWith("\\")) {
      if (last && last.type !== "gap") last.lacksNewline = true;
    } else rows.push(unchanged(text.slice(1), oldLine++, newLine++));
  }
  if (rows.length && rows.slice(-CONTEXT_LINES).every((row) => row.type === "normal")) addGap("", Infinity);
  return rows;
}

/** Fills each gap from the new side's text, as many steps as it was opened. */
export function withContext(rows: Row[], text: string, steps: Record<number, number>): Row[] {
  const lines = text.replace(/\n$/, "").split("\n");
  return rows.flatMap((row): Row | Row[] => {
    if (row.type !== "gap") return row;
    const { id, oldStart, newStart } = row;
    const count = Math.max(0, Math.min(row.count, lines.length + 1 - newStart));
    const wanted = (steps[id] ?? 0) * CONTEXT_STEP;
    const above = id === 0 ? 0 : Math.min(wanted, count);
    const below = row.count === Infinity ? 0 : Math.min(wanted, count - above);
    const fill = (from: number, length: number) =>
      Array.from({ length }, (_, it) =>
        unchanged(lines[newStart + from + it - 1] ?? "", oldStart + from + it, newStart + from + it),
      );
    const rest = count - above - below;
    const gap = rest > 0 || !wanted ? [{ ...row, count: rest }] : [];
    return [...fill(0, above), ...gap, ...fill(count - below, below)];
  });
}

/** The place of the first changed line of `symbol`, or else of the file. */
export function findSymbol(rows: Row[], symbol: string | null): number {
  const isChanged = (row: Row) => row.type === "insert" || row.type === "delete";
  const name = new RegExp(`(?<!\\w)${symbol?.replace(/[^\w\s]/g, "\\$&")}(?!\\w)`);
  const byHeading = rows.findIndex((row) => row.type === "gap" && name.test(row.heading));
  const byLine = rows.findIndex((row) => row.type !== "gap" && name.test(row.content));
  const start = !symbol ? 0 : byLine >= 0 && (byHeading < 0 || byLine > byHeading) ? byLine : byHeading;
  const found = rows.findIndex((row, place) => place >= start && isChanged(row));
  return found < 0 ? Math.max(0, start) : found;
}

/** Gathers the lines between gaps, as the diff view takes them. */
export function grouped(rows: Row[]): (Gap | HunkData)[] {
  const groups: (Gap | HunkData)[] = [];
  for (const row of rows) {
    const last = groups.at(-1);
    if (row.type === "gap") groups.push(row);
    else if (last && "changes" in last) last.changes.push(row);
    else groups.push(hunkOf([row]));
  }
  return groups;
}

/** The view reads a hunk's lines only. */
export function hunkOf(changes: ChangeData[]): HunkData {
  return { content: "", oldStart: 0, oldLines: 0, newStart: 0, newLines: 0, changes };
}

/** The line's number on the new side, or on the old if it was removed. */
export function numberOf(line: ChangeData): number {
  return line.type === "normal" ? line.newLineNumber : line.lineNumber;
}
