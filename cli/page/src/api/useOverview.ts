import { useEffect, useState } from "react";
import { call, cause, RETRY_MS, Refused } from "./call";
import type { Overview } from "./types";

const PAUSE_MS = 200;
const HIDDEN_PAUSE_MS = 10_000;
/** The server answers a poll after ten seconds at the latest. */
const OVERDUE_MS = 14_000;

/** Follows the repository. `trouble` says why the page is not up to date. */
export function useOverview(): { state?: Overview; trouble?: string } {
  const [state, setState] = useState<Overview>();
  const [trouble, setTrouble] = useState<string>();

  useEffect(() => {
    const stop = new AbortController();
    const follow = async () => {
      let entries = 0;
      while (!stop.signal.aborted) {
        const overdue = setTimeout(setTrouble, OVERDUE_MS, "The daemon does not answer. Still waiting.");
        try {
          // A browser has six connections to a host, so a hidden tab must not hold one.
          const known = document.hidden ? 0 : entries;
          const latest = await call<Overview>(`state?entries=${known}`, { signal: stop.signal });
          entries = latest.entries;
          setState(latest);
          setTrouble(undefined);
        } catch (error) {
          entries = 0;
          const restarting = `The daemon does not answer, and may be restarting. Trying again. (${cause(error)})`;
          setTrouble(error instanceof Refused ? restarting : cause(error));
        }
        clearTimeout(overdue);
        await pause(document.hidden ? HIDDEN_PAUSE_MS : entries ? PAUSE_MS : RETRY_MS);
      }
    };
    follow();
    return () => stop.abort();
  }, []);

  return { state, trouble };
}

/** Ends early when the reader comes back to the tab. */
function pause(ms: number): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    document.addEventListener("visibilitychange", wake);
    setTimeout(wake, ms);
  });
}
