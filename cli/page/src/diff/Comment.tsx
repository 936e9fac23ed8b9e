import { useLayoutEffect, useRef } from "react";
import { setComment } from "../answer/draft";
import type { LineComment } from "../api/types";
import { isSubmit } from "../base/keys";

interface Props {
  comment: LineComment;
  draftKey: string;
  isEditing: boolean;
  onEdit: (isEditing: boolean) => void;
}

/** A comment under its line. Every key that is typed into it goes into the draft. */
export function Comment({ comment, draftKey, isEditing, onEdit }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const field = useRef<HTMLTextAreaElement>(null);

  useLayoutEffect(() => {
    if (!isEditing || !field.current) return;
    field.current.focus();
    field.current.selectionStart = field.current.value.length;
  }, [isEditing]);

  const finish = (text: string) => {
    const numbers = box.current
      ?.closest("tr")
      ?.previousElementSibling?.querySelectorAll<HTMLElement>(".number");
    [...(numbers ?? [])].at(comment.is_old ? 0 : -1)?.focus();
    setComment(draftKey, { ...comment, text: text.trim() && text });
    onEdit(false);
  };

  return (
    <div className="comment" ref={box}>
      {isEditing ? (
        <textarea
          ref={field}
          aria-label="Comment"
          rows={3}
          value={comment.text}
          onChange={({ target }) => setComment(draftKey, { ...comment, text: target.value })}
          onKeyDown={(event) => {
            if (event.key !== "Escape" && !isSubmit(event)) return;
            event.preventDefault();
            finish(comment.text);
          }}
        />
      ) : (
        <p className="lines">{comment.text}</p>
      )}
      <footer>
        <span className="hint">Draft. It goes to the agent with “Request changes”.</span>
        <button type="button" onClick={() => finish("")}>
          Remove
        </button>
        <button type="button" onClick={() => (isEditing ? finish(comment.text) : onEdit(true))}>
          {isEditing ? "Done" : "Edit"}
        </button>
      </footer>
    </div>
  );
}
