// The reader's place is all in the address, after the `#`.

import { useEffect, useState } from "react";
import { query } from "../api/call";

export interface Route {
  view: string;
  seq: number | null;
  params: URLSearchParams;
}

/** What to show of an entry. */
export type Place = { since?: number | null; file?: string; symbol?: string };

export function entryLink(seq: number, place: Place = {}): string {
  return `#/entry/${seq}${query(place)}`;
}

export function asSeq(text: string | null | undefined): number | null {
  return text && /^\d{1,15}$/.test(text) ? Number(text) : null;
}

function current(): Route {
  const [, view, seq, search] = /^#\/?(\w*)(?:\/(\w+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return {
    view: view || "review",
    seq: view === "entry" ? asSeq(seq) : null,
    params: new URLSearchParams(search),
  };
}

/** At once: a browser reports a new address late, and the next key belongs to the new place. */
export function go(link: string, how: "push" | "replace" = "push"): void {
  history[how === "push" ? "pushState" : "replaceState"](null, "", link);
  dispatchEvent(new Event("hashchange"));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    // A link to a line should lead there a second time too.
    const onClick = ({ target }: MouseEvent) => {
      if (target instanceof Element && target.closest("a")?.href === location.href) update();
    };
    addEventListener("hashchange", update);
    addEventListener("click", onClick);
    return () => {
      removeEventListener("hashchange", update);
      removeEventListener("click", onClick);
    };
  }, []);
  return route;
}
