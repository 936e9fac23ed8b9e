// The files of a change: a list with counts, and then each with its diff.

import { memo, useMemo, useState } from "react";
import type { ChangedFile } from "../api/types";
import { Fold } from "../base/Fold";
import { useKeys } from "../base/keys";
import { Pager } from "../base/Pager";
import { entryLink } from "../base/route";
import { store, useStored } from "../base/storage";
import { counted } from "../base/words";
import { Counts, FileView } from "./FileView";
import { currentFile, pickLine, stepFile } from "./focus";
import { PAGE_ROWS } from "./Lines";
import { useSeen } from "./seen";

/** Once so many lines are drawn, the files that follow start folded. */
const OPEN_LINES = 1200;
const PAGE_FILES = 200;

interface Props {
  repo: string;
  seq: number;
  since: number | null;
  params: URLSearchParams;
  files: ChangedFile[];
  /** Null if the change takes no comments. */
  draftKey: string | null;
}

export const Files = memo(function Files({ repo, seq, since, params, files, draftKey }: Props) {
  const isSplit = useStored<boolean>("side by side", false);
  const { isSeen } = useSeen(repo);
  const target = useMemo(() => ({ path: params.get("file"), symbol: params.get("symbol") }), [params]);
  const [turned, setTurned] = useState<{ page: number; target: object }>();
  const targetPlace = Math.max(
    0,
    files.findIndex(({ path }) => path === target.path),
  );
  const page = turned?.target === target ? turned.page : Math.floor(targetPlace / PAGE_FILES);
  const shown = files.slice(page * PAGE_FILES, (page + 1) * PAGE_FILES);
  const open = openAtFirst(shown);

  const press = (selector: string) => currentFile()?.querySelector<HTMLElement>(selector)?.click();
  useKeys({
    n: () => stepFile(1),
    p: () => stepFile(-1),
    o: () => press(".fold"),
    v: () => press(".seen input"),
    s: () => store("side by side", !isSplit),
    c: pickLine,
  });

  if (!files.length) return since === null ? null : <p className="placeholder">No file differs.</p>;
  const sum = (side: "added" | "removed") => files.reduce((total, file) => total + file[side], 0);
  const pager = (
    <Pager
      page={page}
      pages={Math.ceil(files.length / PAGE_FILES)}
      onTurn={(to) => setTurned({ page: to, target })}
    />
  );
  const layout = (label: string, value: boolean) => (
    <button type="button" aria-pressed={isSplit === value} onClick={() => store("side by side", value)}>
      {label}
    </button>
  );

  return (
    <section className="files" aria-label="Files">
      <div className="spread">
        <h2>
          {counted(files.length, "file")} <Counts added={sum("added")} removed={sum("removed")} />{" "}
          <span className="quiet">{files.filter(isSeen).length} seen</span>
        </h2>
        <div className="choice">
          {layout("Unified", false)}
          {layout("Side by side", true)}
        </div>
      </div>
      {files.length > 1 && (
        <Fold summary="List of files" startsOpen={files.length > 3}>
          <ul className="file-list scroller">
            {shown.map((file) => (
              <li key={file.path} className="spread">
                <a href={entryLink(seq, { since, file: file.path })}>{file.path}</a>
                {isSeen(file) && <span className="quiet">seen</span>}
                {file.is_binary ? <span className="quiet">binary</span> : <Counts {...file} />}
              </li>
            ))}
          </ul>
        </Fold>
      )}
      {pager}
      {shown.map((file) => (
        <FileView
          key={file.path}
          {...{ repo, seq, since, file, isSplit, draftKey }}
          isSeen={isSeen(file)}
          startsOpen={open.has(file)}
          target={file.path === target.path ? target : null}
        />
      ))}
      {pager}
    </section>
  );
});

function openAtFirst(files: ChangedFile[]): Set<ChangedFile> {
  let lines = 0;
  const fits = (file: ChangedFile) => {
    if (file.is_generated || (file.hunks === null && !file.is_binary) || lines >= OPEN_LINES) return false;
    lines += Math.min(file.hunks?.split("\n").length ?? 0, PAGE_ROWS);
    return true;
  };
  return new Set(files.filter(fits));
}
