import { type KeyboardEvent, type ReactNode, useId, useLayoutEffect, useRef } from "react";

interface Props {
  title: string;
  onClose: () => void;
  onKeyDown?: (event: KeyboardEvent) => void;
  children: ReactNode;
}

/** Open for as long as it is drawn. The focus starts on the child with `data-focus`. */
export function Modal({ title, onClose, onKeyDown, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();

  useLayoutEffect(() => {
    const shown = dialog.current;
    shown?.showModal();
    const first = shown?.querySelector<HTMLElement>("[data-focus]");
    first?.focus();
    if (first instanceof HTMLTextAreaElement) first.selectionStart = first.value.length;
    return () => shown?.close();
  }, []);

  const onKey = (event: KeyboardEvent) => {
    // A held key would press whichever button has the focus.
    if (event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
    else if (event.key === "Escape" && !event.nativeEvent.isComposing) {
      event.preventDefault();
      onClose();
    } else onKeyDown?.(event);
  };

  return (
    <dialog ref={dialog} aria-labelledby={heading} onCancel={onClose} onKeyDown={onKey}>
      <h2 id={heading}>{title}</h2>
      {children}
    </dialog>
  );
}
