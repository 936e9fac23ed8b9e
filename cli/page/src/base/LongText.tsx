import { useLayoutEffect, useRef, useState } from "react";
import { Pager } from "./Pager";

const PAGE_CHARACTERS = 50_000;

/** Text of any length. Output is read from its end, and follows it until the reader scrolls up. */
export function LongText({ text, isOutput = false }: { text: string; isOutput?: boolean }) {
  const pages = Math.max(1, Math.ceil(text.length / PAGE_CHARACTERS));
  const [chosen, setChosen] = useState<number>();
  const page = Math.min(chosen ?? (isOutput ? pages : 0), pages - 1);
  const box = useRef<HTMLPreElement>(null);
  const isFollowing = useRef(isOutput);

  useLayoutEffect(() => {
    if (isFollowing.current && box.current) box.current.scrollTop = box.current.scrollHeight;
  });

  return (
    <>
      <pre
        className="text"
        ref={box}
        onScroll={({ currentTarget: it }) => {
          isFollowing.current = isOutput && it.scrollTop + it.clientHeight >= it.scrollHeight - 4;
        }}
      >
        {text.slice(page * PAGE_CHARACTERS, (page + 1) * PAGE_CHARACTERS)}
      </pre>
      <Pager page={page} pages={pages} onTurn={setChosen} />
    </>
  );
}
