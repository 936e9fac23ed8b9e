// Where an entry stands, and the two answers to it. It stays in view.

import { type ReactNode, useState } from "react";
import type { ChangedFile, Entry, Overview } from "../api/types";
import { useKeys } from "../base/keys";
import { entryLink } from "../base/route";
import { approvals, Prose, Tag } from "../base/words";
import { useSeen } from "../diff/seen";
import { ApproveDialog } from "./ApproveDialog";
import { forget, useDraft } from "./draft";
import { RefuseDialog } from "./RefuseDialog";
import { useSigning } from "./useSigning";

interface Props {
  seq: number;
  since: number | null;
  entry?: Entry;
  files?: ChangedFile[];
  state: Overview;
  draftKey: string;
}

export function AnswerBar({ seq, since, entry, files, state, draftKey }: Props) {
  const waiting = entry?.waiting;
  const [dialog, setDialog] = useState<"approve" | "refuse">();
  // Only this hash is ever signed. It is the first that was shown, until the reader takes another.
  const [readHash, setReadHash] = useState<string>();
  const [answeredHash, setAnsweredHash] = useState<string>();
  if (waiting && readHash === undefined) setReadHash(waiting.hash);
  const { sign, progress } = useSigning(state.signer);
  const draft = useDraft(draftKey);
  const { isSeen } = useSeen(state.id);

  const isAsRead = !!waiting && waiting.hash === readHash;
  const isSigning = progress?.tone === "busy";
  const canRefuse = isAsRead && !isSigning;
  const hasApproved =
    !!waiting && (waiting.approvers.includes(state.signer) || answeredHash === waiting.hash);
  const canApprove = canRefuse && !hasApproved && files !== undefined;
  const close = () => setDialog(undefined);
  const openApproval = () => canApprove && setDialog("approve");
  // Even when nothing can be sent, the words that follow `r` need a place to go.
  const openRefusal = () => setDialog("refuse");
  useKeys({ a: openApproval, r: openRefusal });

  const answer = async (isRefusal: boolean) => {
    if (readHash === undefined) return;
    const comments = draft.comments.filter(({ text }) => text.trim());
    const words = isRefusal && { refusal: draft.message.trim(), comments };
    if (!(await sign({ seq, hash: readHash, ...words }))) return;
    if (isRefusal) forget(draftKey, draft);
    setAnsweredHash(readHash);
    close();
  };

  const isOvertaken = readHash !== undefined && !isAsRead && (!!waiting || answeredHash !== readHash);
  const isReplaced = entry?.change?.fate.state === "replaced";
  const notices = (hasDialog: boolean) => (
    <>
      {entry && (isOvertaken || isReplaced || (hasDialog && !waiting)) && (
        <p className="notice wait" role="alert">
          {news(entry, since)}{" "}
          {waiting && !hasDialog && (
            <button type="button" onClick={() => setReadHash(waiting.hash)}>
              I have read the new reasons
            </button>
          )}
        </p>
      )}
      {progress && (
        <p className={`notice ${progress.tone}`} role="status">
          <Prose>{progress.text}</Prose>
        </p>
      )}
    </>
  );

  return (
    <div className="bar">
      <div className="spread">
        <p className="standing" aria-live="polite">
          {entry && <Tag>{entry.change?.fate.state ?? (waiting ? "pending" : entry.outcome)}</Tag>}{" "}
          <span className="quiet">
            <span className="spare">{waiting ? `#${seq} · ` : `#${seq}`}</span>
            {waiting && approvals(waiting)}
            {waiting?.approvers.length ? (
              <span className="spare"> ({waiting.approvers.join(", ")})</span>
            ) : null}
          </span>
        </p>
        {(waiting || isOvertaken) && (
          <>
            <button type="button" className="refuse" disabled={!canRefuse} onClick={openRefusal}>
              Request changes
              {draft.comments.length > 0 && <span className="count">{draft.comments.length}</span>}
            </button>
            <button type="button" className="approve" disabled={!canApprove} onClick={openApproval}>
              {hasApproved ? "You approved" : "Approve"}
            </button>
          </>
        )}
      </div>
      {!dialog && notices(false)}
      {dialog === "approve" && entry && (
        <ApproveDialog
          {...{ entry, since, draft, isSigning }}
          signer={state.signer}
          unseen={files?.filter((file) => !isSeen(file)).length ?? 0}
          canSign={canApprove}
          onSign={() => answer(false)}
          onClose={close}
        >
          {notices(true)}
        </ApproveDialog>
      )}
      {dialog === "refuse" && (
        <RefuseDialog
          {...{ seq, entry, draftKey, isSigning }}
          canSign={canRefuse}
          onSign={() => answer(true)}
          onClose={close}
        >
          {notices(true)}
        </RefuseDialog>
      )}
    </div>
  );
}

/** Why the entry cannot be answered as it was read. */
function news({ seq, waiting, change }: Entry, since: number | null): ReactNode {
  if (waiting) return `#${seq} has got new reasons since you opened it. Read them before you answer.`;
  const { state, by } = change?.fate ?? {};
  if (state === "replaced" && by !== undefined) {
    const read = since ?? seq;
    return (
      <>
        #{seq} was replaced by #{by}, and cannot be answered.{" "}
        <a href={entryLink(by, { since: read })}>Show what differs from #{read}</a>
      </>
    );
  }
  if (state === "withdrawn") return `#${seq} was withdrawn, and cannot be answered.`;
  return `#${seq} does not wait for an answer now${state ? `: it is ${state}` : ""}.`;
}
