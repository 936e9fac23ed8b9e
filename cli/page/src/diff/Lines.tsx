// The lines of one file's diff, a page at a time, with the reader's comments between them.

import { type ReactNode, useCallback, useEffect, useMemo, useRef, useState } from "react";
import { Decoration, Diff, getChangeKey, Hunk, type RenderGutter } from "react-diff-view";
import { commentId, useDraft } from "../answer/draft";
import type { ChangedFile, LineComment } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Fold } from "../base/Fold";
import { Loading } from "../base/Loading";
import { LongText } from "../base/LongText";
import { Pager } from "../base/Pager";
import { counted, plain } from "../base/words";
import { Comment } from "./Comment";
import { showFile, stepLine } from "./focus";
import {
  CONTEXT_STEP,
  findSymbol,
  type Gap,
  grouped,
  type Line,
  numberOf,
  parseRows,
  withContext,
} from "./rows";
import { tokensOf } from "./tokens";

export const PAGE_ROWS = 500;
const QUOTE_CHARACTERS = 200;

export interface Target {
  symbol: string | null;
}

interface Props {
  file: ChangedFile;
  hunks: string;
  isSplit: boolean;
  /** Otherwise it is an earlier version, whose line numbers would mislead the agent. */
  isOldSideTrunk: boolean;
  draftKey: string | null;
  target: Target | null;
}

export function Lines({ file, hunks, isSplit, isOldSideTrunk, draftKey, target }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [page, setPage] = useState(0);
  const [steps, setSteps] = useState<Record<number, number>>();
  const [editing, setEditing] = useState<string>();
  const [marked, setMarked] = useState<string[]>([]);
  const blob = file.old && file.new?.blob;
  const source = useAnswer<string>(steps && blob ? `text/${blob}` : null);

  const parsed = useMemo(() => parseRows(hunks), [hunks]);
  const rows = useMemo(
    () => (steps && source.value !== undefined ? withContext(parsed, source.value, steps) : parsed),
    [parsed, source.value, steps],
  );
  const groups = useMemo(() => grouped(rows.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)), [rows, page]);
  const drawn = useMemo(() => groups.filter((it) => "changes" in it), [groups]);
  const tokens = useMemo(() => tokensOf(file.path, drawn), [file.path, drawn]);

  useEffect(() => {
    if (!target) return;
    const place = findSymbol(parsed, target.symbol);
    const row = parsed[place];
    setSteps(undefined);
    setPage(Math.floor(place / PAGE_ROWS));
    setMarked(row && row.type !== "gap" && target.symbol ? [getChangeKey(row)] : []);
    showFile(box.current?.closest<HTMLElement>(".file"));
  }, [target, parsed]);
  useEffect(() => {
    if (marked.length) box.current?.querySelector(".diff-code-selected")?.scrollIntoView({ block: "center" });
  }, [marked]);

  const renderGutter = useCallback<RenderGutter>(
    ({ change, side, renderDefault }) => {
      const isOld = change.type === "delete";
      if (!draftKey || isOld !== (side === "old") || (isOld && !isOldSideTrunk)) return renderDefault();
      return (
        <button
          type="button"
          className="number"
          tabIndex={-1}
          aria-label={`Comment on ${isOld ? "removed " : ""}line ${numberOf(change)}`}
          onClick={() => setEditing(getChangeKey(change))}
          onKeyDown={stepLine}
        >
          {renderDefault()}
        </button>
      );
    },
    [draftKey, isOldSideTrunk],
  );

  const { comments } = useDraft(draftKey);
  const own = new Map(comments.filter((it) => it.path === file.path).map((it) => [commentId(it), it]));
  const widgets: Record<string, ReactNode> = {};
  for (const line of drawn.flatMap((hunk): Line[] => hunk.changes)) {
    const key = getChangeKey(line);
    const blank = blankComment(file.path, line);
    const comment = (own.size > 0 && own.get(commentId(blank))) || (editing === key && blank);
    if (!comment && !line.whole && !line.lacksNewline) continue;
    widgets[key] = (
      <>
        <Remarks line={line} isLink={(line.type === "delete" ? file.old : file.new)?.kind === "symlink"} />
        {comment && draftKey && (
          <Comment
            {...{ comment, draftKey }}
            isEditing={editing === key}
            onEdit={(isEditing) => setEditing(isEditing ? key : undefined)}
          />
        )}
      </>
    );
  }

  const gapRow = ({ id, count, heading }: Gap) => {
    const canOpen = count > 0 && !!blob;
    if (!canOpen && !heading && (id === 0 || count === 0 || count === Infinity)) return [];
    return (
      <Decoration key={id}>
        <div className="gap">
          {canOpen && (
            <button type="button" onClick={() => setSteps({ ...steps, [id]: (steps?.[id] ?? 0) + 1 })}>
              {count === Infinity
                ? "Show what follows"
                : `Show ${count > CONTEXT_STEP ? "some of " : ""}${counted(count, "hidden line")}`}
            </button>
          )}
          <span>{plain(heading).replace("<file>", "")}</span>
        </div>
      </Decoration>
    );
  };
  const turn = (to: number) => {
    setPage(to);
    box.current?.closest(".file")?.scrollIntoView();
  };
  const pager = <Pager page={page} pages={Math.ceil(rows.length / PAGE_ROWS)} onTurn={turn} />;

  return (
    <div ref={box}>
      {source.error && <Loading error={source.error} />}
      {pager}
      <Diff
        {...{ tokens, widgets, renderGutter }}
        hunks={drawn}
        diffType="modify"
        viewType={isSplit && file.old && file.new ? "split" : "unified"}
        selectedChanges={marked}
        optimizeSelection
      >
        {() =>
          groups.flatMap((it) =>
            "changes" in it ? (
              <Hunk key={it.changes[0] && getChangeKey(it.changes[0])} hunk={it} />
            ) : (
              gapRow(it)
            ),
          )
        }
      </Diff>
      {pager}
    </div>
  );
}

function blankComment(path: string, line: Line): LineComment {
  const quote = line.content.slice(0, QUOTE_CHARACTERS);
  return {
    path,
    line: numberOf(line),
    is_old: line.type === "delete",
    // Half of a pair of surrogates is not valid in JSON.
    quote: quote.replace(/\p{Surrogate}/gu, ""),
    text: "",
  };
}

function Remarks({ line: { whole, lacksNewline }, isLink }: { line: Line; isLink: boolean }) {
  if (!whole && !lacksNewline) return null;
  return (
    <div className="remarks">
      {whole && (
        <Fold summary={`This line is cut. Show all ${counted(whole.length, "character")}`}>
          <LongText text={whole} />
        </Fold>
      )}
      {lacksNewline && !isLink && "No newline at the end of the file"}
    </div>
  );
}
