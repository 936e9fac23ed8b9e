import type { ChangedFile } from "../api/types";
import { size } from "../base/words";

const KINDS = {
  file: "a plain file",
  executable: "an executable file",
  symlink: "a symbolic link",
  submodule: "a submodule",
};
const ENDINGS = { lf: "LF", crlf: "CRLF", mixed: "a mix of LF and CRLF" };

/** What a file's lines do not show, in words. */
export function notesOn({ old, new: now, old_path, is_binary, hunks }: ChangedFile): string {
  const notes = [];
  const kind = (now ?? old)?.kind ?? "file";
  if (old && now && old.kind !== now.kind)
    notes.push(`It was ${KINDS[old.kind]}, and is now ${KINDS[kind]}.`);
  else if (kind !== "file" && !(old && now && kind === "executable")) {
    notes.push(`It ${now ? "is" : "was"} ${KINDS[kind]}.`);
  }
  if (now?.kind === "symlink") notes.push("Its line is the path that it points to.");
  if (old?.endings && now?.endings && old.endings !== now.endings) {
    notes.push(`Line endings change from ${ENDINGS[old.endings]} to ${ENDINGS[now.endings]}.`);
  }
  const sizes = [old, now].flatMap((side) => (side ? size(side.size) : []));
  if (is_binary) notes.push(`Binary, ${sizes.join(" → ")}.`);
  else if (hunks === "" && !(old && now) && kind !== "submodule") notes.push("It is empty.");
  if (old_path && old?.blob === now?.blob) notes.push("Its content is the same.");
  return notes.join(" ");
}
