import { type KeyboardEvent, type ReactNode, useState } from "react";
import type { Entry } from "../api/types";
import { isSubmit } from "../base/keys";
import { Modal } from "../base/Modal";
import { commentId, setComment, setMessage, useDraft } from "./draft";

interface Props {
  seq: number;
  entry?: Entry;
  draftKey: string;
  canSign: boolean;
  isSigning: boolean;
  onSign: () => void;
  onClose: () => void;
  children: ReactNode;
}

export function RefuseDialog({ seq, entry, draftKey, canSign, isSigning, onSign, onClose, children }: Props) {
  const { message, comments } = useDraft(draftKey);
  const [hasTried, setTried] = useState(false);
  const isBlank = !message.trim() && !comments.some(({ text }) => text.trim());

  const sign = () => {
    setTried(true);
    if (canSign && !isBlank) onSign();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (!isSubmit(event)) return;
    event.preventDefault();
    if (!event.repeat) sign();
  };

  return (
    <Modal title={`Request changes to #${seq}`} onClose={onClose} onKeyDown={onKeyDown}>
      <p>{entry ? <b>{entry.title}</b> : "Loading…"}</p>
      <textarea
        data-focus
        aria-label="Message"
        placeholder="What should change? The agent is told."
        rows={6}
        value={message}
        onChange={({ target }) => setMessage(draftKey, target.value)}
      />
      <ul className="drafted">
        {comments.map((comment) => (
          <li key={commentId(comment)} className="card">
            <div className="spread">
              <code>{`${comment.path}:${comment.line}${comment.is_old ? " (removed)" : ""}`}</code>
              <button type="button" onClick={() => setComment(draftKey, { ...comment, text: "" })}>
                Remove
              </button>
            </div>
            <pre className="quiet">{comment.quote.trim()}</pre>
            <p className="lines">{comment.text}</p>
          </li>
        ))}
      </ul>
      {hasTried && isBlank && (
        <p className="notice bad" role="alert">
          Write a message, or comment on a line.
        </p>
      )}
      {children}
      <footer>
        <span className="hint">
          <kbd>Ctrl+Enter</kbd> sends. Your draft is kept.
        </span>
        <button type="button" onClick={onClose}>
          {isSigning ? "Close" : "Cancel"}
        </button>
        <button type="button" className="refuse solid" aria-disabled={!canSign} onClick={sign}>
          Request changes
        </button>
      </footer>
    </Modal>
  );
}
