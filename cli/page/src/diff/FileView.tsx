// One file of a change, which folds.

import { memo, useEffect, useRef, useState } from "react";
import { query } from "../api/call";
import type { ChangedFile } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Loading } from "../base/Loading";
import { Tag } from "../base/words";
import { showFile } from "./focus";
import { Images } from "./Images";
import { Lines, type Target } from "./Lines";
import { notesOn } from "./notes";
import { setSeen } from "./seen";

interface Props {
  repo: string;
  seq: number;
  since: number | null;
  file: ChangedFile;
  isSplit: boolean;
  isSeen: boolean;
  startsOpen: boolean;
  draftKey: string | null;
  /** Set when the address names this file. */
  target: Target | null;
}

export const FileView = memo(function FileView(props: Props) {
  const { repo, seq, since, file, isSplit, isSeen, startsOpen, draftKey, target } = props;
  const [isOpen, setOpen] = useState(startsOpen && !isSeen);
  const section = useRef<HTMLElement>(null);
  const isLarge = file.hunks === null && !file.is_binary;
  const large = useAnswer<ChangedFile[]>(
    isOpen && isLarge ? `files/${seq}${query({ since, path: file.path })}` : null,
  );
  const hunks = isLarge ? large.value?.find(({ path }) => path === file.path)?.hunks : file.hunks;

  useEffect(() => {
    if (!target) return;
    setOpen(true);
    if (!section.current?.querySelector(".diff")) showFile(section.current);
  }, [target]);

  const fold = (open: boolean) => {
    // The reader may be far down in the file, where another would otherwise slide under their eyes.
    if (!open && (section.current?.getBoundingClientRect().top ?? 0) < 0) section.current?.scrollIntoView();
    setOpen(open);
  };
  const notes = notesOn(file);

  return (
    <section className="file" ref={section} tabIndex={-1} aria-label={file.path}>
      <header>
        <button type="button" className="fold" aria-expanded={isOpen} onClick={() => fold(!isOpen)}>
          {file.old_path ? `${file.old_path} → ${file.path}` : file.path}
        </button>
        {!file.old && <Tag tone="good">added</Tag>}
        {!file.new && <Tag tone="bad">deleted</Tag>}
        {file.old_path && <Tag tone="busy">renamed</Tag>}
        {file.is_generated ? <Tag>generated</Tag> : isLarge && <Tag>large</Tag>}
        {!file.is_binary && <Counts {...file} />}
        <label className="seen">
          <input
            type="checkbox"
            checked={isSeen}
            onChange={() => {
              setSeen(repo, file, !isSeen);
              fold(isSeen);
            }}
          />
          Seen
        </label>
      </header>
      {notes && <p className="notes">{notes}</p>}
      {isOpen && <Images file={file} />}
      {isOpen && isLarge && typeof hunks !== "string" && <Loading error={large.error} />}
      {isOpen && hunks && !file.is_binary && (
        <Lines {...{ file, hunks, isSplit, draftKey, target }} isOldSideTrunk={since === null} />
      )}
    </section>
  );
});

export function Counts({ added, removed }: { added: number; removed: number }) {
  return (
    <span className="counts">
      <ins>+{added.toLocaleString("en")}</ins> <del>−{removed.toLocaleString("en")}</del>
    </span>
  );
}
