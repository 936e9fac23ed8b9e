import { Fragment } from "react";
import { Modal } from "./base/Modal";

const KEYS: [keys: string[], meaning: string][] = [
  [["j", "k"], "Open the next or the previous request that waits"],
  [["n", "p"], "Go to the next or the previous file"],
  [["o"], "Fold or unfold this file"],
  [["v"], "Mark this file as seen"],
  [["s"], "Switch between unified and side by side"],
  [["c"], "Pick a line with the arrows, and comment on it with Enter"],
  [["r"], "Request changes"],
  [["a"], "Approve, after a confirmation"],
  [["Ctrl+Enter"], "Sign in a dialog, or finish a comment"],
  [["Esc"], "Leave a dialog or a field; what you typed is kept"],
  [["u"], "Go up to the list of requests"],
  [["t"], "Show the timeline"],
];

export function Help({ onClose }: { onClose: () => void }) {
  return (
    <Modal title="Keys" onClose={onClose}>
      <dl className="keys">
        {KEYS.map(([keys, meaning]) => (
          <Fragment key={meaning}>
            <dt>
              {keys.map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{meaning}</dd>
          </Fragment>
        ))}
      </dl>
      <footer>
        <button type="button" data-focus onClick={onClose}>
          Close
        </button>
      </footer>
    </Modal>
  );
}
