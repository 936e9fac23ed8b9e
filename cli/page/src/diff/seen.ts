// Which files the reader has marked as seen. A mark lapses when either side of the file changes.

import type { ChangedFile } from "../api/types";
import { store, stored, useStored } from "../base/storage";

const MARKS_KEPT = 5000;
const NONE: string[] = [];

function mark(file: ChangedFile): string {
  const sides = [file.old, file.new].map((side) => side && `${side.kind} ${side.blob?.slice(0, 24)}`);
  // The policy's files have no blobs.
  const content = file.old?.blob || file.new?.blob ? null : file.hunks;
  return JSON.stringify([file.path, ...sides, content]);
}

export function useSeen(repo: string) {
  const marks = new Set(useStored(`seen ${repo}`, NONE));
  return { isSeen: (file: ChangedFile) => marks.has(mark(file)) };
}

export function setSeen(repo: string, file: ChangedFile, isSeen: boolean): void {
  const others = stored(`seen ${repo}`, NONE).filter((it) => it !== mark(file));
  store(`seen ${repo}`, isSeen ? [...others, mark(file)].slice(-MARKS_KEPT) : others);
}
