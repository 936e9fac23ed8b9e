// Keys that are commands. Text that is typed with no field in focus must not be taken for them.

import { useLayoutEffect } from "react";
import { flushSync } from "react-dom";

type Commands = Record<string, () => void>;

/** After a character that is no command, the reader is taken to be typing for this long. */
const TYPING_MS = 1000;
/** It opens the message box, which is where typed text belongs. */
const ALWAYS = "r";

const active = new Set<Commands>();
let typingUntil = 0;

export function useKeys(commands: Commands): void {
  useLayoutEffect(() => {
    active.add(commands);
    return () => void active.delete(commands);
  });
}

export function isSubmit(event: { key: string; ctrlKey: boolean; metaKey: boolean }): boolean {
  return event.key === "Enter" && (event.ctrlKey || event.metaKey);
}

export function noteTyping(timeStamp: number): void {
  typingUntil = timeStamp + TYPING_MS;
}

export function onKey(event: KeyboardEvent): void {
  const { key, target, timeStamp } = event;
  if (document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLElement && target.matches("input:not([type=checkbox]), select, textarea")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || key.length > 1) return;
  const command = [...active].find((commands) => key in commands)?.[key];
  const isTyping = timeStamp < typingUntil && key !== ALWAYS;
  if (isTyping || !command) {
    if (!command && (isTyping || key !== " ")) noteTyping(timeStamp);
    return;
  }
  event.preventDefault();
  // Drawn before the next key, which would otherwise go to what was there before.
  if (!event.repeat) flushSync(command);
}
