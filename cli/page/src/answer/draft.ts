// What the reader has typed for an agent. It belongs to the workspace, so it outlasts a version.

import { useLayoutEffect } from "react";
import type { LineComment } from "../api/types";
import { store, stored, useStored } from "../base/storage";

export interface Draft {
  message: string;
  comments: LineComment[];
}

const EMPTY: Draft = { message: "", comments: [] };

export function useDraftKey(repo: string, seq: number, workspace: string | null | undefined): string {
  const early = `draft ${repo} entry ${seq}`;
  const key = workspace ? `draft ${repo} ${workspace}` : early;
  // What was typed before the entry had loaded moves to its workspace.
  useLayoutEffect(() => {
    const { message } = stored(early, EMPTY);
    if (key === early || !message) return;
    setMessage(key, [stored(key, EMPTY).message, message].filter(Boolean).join("\n"));
    store(early, null);
  }, [key, early]);
  return key;
}

export function useDraft(key: string | null): Draft {
  return useStored(key ?? "", EMPTY);
}

export function setMessage(key: string, message: string): void {
  keep(key, { ...stored(key, EMPTY), message });
}

export function commentId({ path, line, is_old, quote }: LineComment): string {
  return JSON.stringify([path, line, is_old, quote]);
}

/** A comment without text is removed. */
export function setComment(key: string, comment: LineComment): void {
  const draft = stored(key, EMPTY);
  const others = draft.comments.filter((it) => commentId(it) !== commentId(comment));
  const comments = comment.text ? [...others, comment] : others;
  comments.sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  keep(key, { ...draft, comments });
}

/** Keeps what was typed while `sent` was on its way. */
export function forget(key: string, sent: Draft): void {
  const { message, comments } = stored(key, EMPTY);
  const isSent = (comment: LineComment) =>
    sent.comments.some((it) => commentId(it) === commentId(comment) && it.text === comment.text);
  keep(key, {
    message: message === sent.message ? "" : message,
    comments: comments.filter((it) => !isSent(it)),
  });
}

function keep(key: string, draft: Draft): void {
  store(key, draft.message || draft.comments.length ? draft : null);
}
