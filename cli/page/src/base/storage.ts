// What the reader has typed and chosen. It outlasts a reload, and all tabs share it.

import { useMemo, useSyncExternalStore } from "react";

/** What the browser would not keep, because its storage is full or switched off. */
const unsaved = new Map<string, string | null>();

function read(key: string): string | null {
  try {
    return unsaved.has(key) ? (unsaved.get(key) ?? null) : localStorage.getItem(key);
  } catch {
    return null;
  }
}

function parsed<T>(text: string | null, otherwise: T): T {
  try {
    return text === null ? otherwise : JSON.parse(text);
  } catch {
    return otherwise;
  }
}

export function stored<T>(key: string, otherwise: T): T {
  return parsed(read(key), otherwise);
}

/** Null removes the value. */
export function store(key: string, value: unknown): void {
  const text = value === null ? null : JSON.stringify(value);
  try {
    if (text === null) localStorage.removeItem(key);
    else localStorage.setItem(key, text);
    unsaved.delete(key);
  } catch {
    unsaved.set(key, text);
  }
  dispatchEvent(new Event("storage"));
}

function subscribe(onChange: () => void) {
  addEventListener("storage", onChange);
  return () => removeEventListener("storage", onChange);
}

export function useStored<T>(key: string, otherwise: T): T {
  const text = useSyncExternalStore(subscribe, () => read(key));
  return useMemo(() => parsed(text, otherwise), [text, otherwise]);
}
