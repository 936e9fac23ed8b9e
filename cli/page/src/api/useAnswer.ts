import { useEffect, useRef, useState } from "react";
import { call, cause, RETRY_MS } from "./call";

export interface Loaded<T> {
  value?: T;
  error?: string;
}

/**
 * Asks until there is an answer, and again whenever `version` changes. The last answer stays
 * meanwhile, but an answer for another path is never returned.
 */
export function useAnswer<T>(path: string | null, version?: unknown): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T> & { path?: string }>({});
  const refresh = useRef(() => {});

  // biome-ignore lint/correctness/useExhaustiveDependencies: a new version is the signal to ask again.
  useEffect(() => void refresh.current(), [version]);

  useEffect(() => {
    if (path === null) return;
    const stop = new AbortController();
    let retry: number | undefined;
    let isAsking = false;
    let isOutdated = false;

    // A request is never given up for a newer one, or a busy log would starve the page.
    const ask = async () => {
      isOutdated = isAsking;
      if (isAsking || stop.signal.aborted) return;
      isAsking = true;
      clearTimeout(retry);
      try {
        const value = await call<T>(path, { signal: stop.signal });
        if (!stop.signal.aborted) setLoaded({ path, value });
      } catch (error) {
        if (stop.signal.aborted) return;
        setLoaded((last) => ({ ...(last.path === path && last), path, error: cause(error) }));
        retry = setTimeout(ask, RETRY_MS);
      }
      isAsking = false;
      if (isOutdated) ask();
    };
    refresh.current = ask;
    ask();
    return () => stop.abort();
  }, [path]);

  return loaded.path === path ? loaded : {};
}
