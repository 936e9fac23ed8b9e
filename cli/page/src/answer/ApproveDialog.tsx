import { type KeyboardEvent, type ReactNode, useEffect, useState } from "react";
import type { Entry } from "../api/types";
import { isSubmit, noteTyping } from "../base/keys";
import { Modal } from "../base/Modal";
import { counted, nameOf } from "../base/words";
import type { Draft } from "./draft";

/** Longer than a double click, or than the gap between two keys that were meant for something else. */
const ARMING_MS = 500;

interface Props {
  entry: Entry;
  since: number | null;
  draft: Draft;
  signer: string;
  unseen: number;
  canSign: boolean;
  isSigning: boolean;
  onSign: () => void;
  onClose: () => void;
  children: ReactNode;
}

export function ApproveDialog(props: Props) {
  const { entry, since, draft, signer, unseen, canSign, isSigning, onSign, onClose, children } = props;
  const [isArmed, setArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(setArmed, ARMING_MS, true);
    return () => clearTimeout(timer);
  }, []);
  const isReady = isArmed && canSign;
  const sign = () => isReady && onSign();

  const onKeyDown = (event: KeyboardEvent) => {
    if (isSubmit(event)) {
      event.preventDefault();
      sign();
    } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
      // Whoever types here believes that they are somewhere else.
      onClose();
      noteTyping(event.timeStamp);
    }
  };

  const cautions = [
    entry.waiting?.is_checking && "Its checks have not finished. It lands only if they pass.",
    since !== null && `You are reading only what differs from #${since}, and approve the whole change.`,
    unseen > 0 && `You have not marked ${counted(unseen, "file")} as seen.`,
    (draft.message.trim() || draft.comments.length > 0) && "What you typed is not sent with an approval.",
  ];

  return (
    <Modal title={`Approve #${entry.seq}?`} onClose={onClose} onKeyDown={onKeyDown}>
      <p>
        <b>{entry.title}</b>
      </p>
      <p className="quiet">{`Asked by ${nameOf(entry.actor)}. You sign as ${signer}.`}</p>
      <ul className="cautions">{cautions.map((text) => text && <li key={text}>{text}</li>)}</ul>
      {children}
      <footer>
        <span className="hint">
          <kbd>Ctrl+Enter</kbd> signs
        </span>
        <button type="button" data-focus onClick={onClose}>
          {isSigning ? "Close" : "Cancel"}
        </button>
        <button type="button" className="approve" aria-disabled={!isReady} onClick={sign}>
          Approve
        </button>
      </footer>
    </Modal>
  );
}
