// Moving through files and lines by keyboard. Where the reader is, only the drawn page knows.

import type { KeyboardEvent } from "react";

function all(selector: string, within: ParentNode = document): HTMLElement[] {
  return [...within.querySelectorAll<HTMLElement>(selector)];
}

/** Whether some of it is in the window, below the bar that stays there. */
function isInView(element: Element): boolean {
  const { top, bottom } = element.getBoundingClientRect();
  const covered = document.querySelector(".bar")?.getBoundingClientRect().bottom ?? 0;
  return bottom > covered + 1 && top < innerHeight;
}

function focusedFile(): HTMLElement | undefined {
  return all(".file").find((file) => file.contains(document.activeElement) && isInView(file));
}

export function currentFile(): HTMLElement | undefined {
  return focusedFile() ?? all(".file").find(isInView);
}

export function showFile(file: HTMLElement | null | undefined): void {
  file?.focus({ preventScroll: true });
  file?.scrollIntoView({ block: "start" });
}

export function stepFile(step: 1 | -1): void {
  const files = all(".file");
  const current = currentFile();
  const isAboveAll = !focusedFile() && (files[0]?.getBoundingClientRect().top ?? 0) > innerHeight / 4;
  showFile(current && !isAboveAll ? files[files.indexOf(current) + step] : files[0]);
}

export function pickLine(): void {
  const file = currentFile() ?? document;
  const changed = all(":is(.diff-gutter-insert, .diff-gutter-delete) .number", file);
  (changed.find(isInView) ?? all(".number", file).find(isInView) ?? changed[0])?.focus();
}

export function stepLine(event: KeyboardEvent<HTMLElement>): void {
  if (event.key === "Escape")
    event.currentTarget.closest<HTMLElement>(".file")?.focus({ preventScroll: true });
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const lines = all(".number");
  lines[lines.indexOf(event.currentTarget) + step]?.focus();
}
