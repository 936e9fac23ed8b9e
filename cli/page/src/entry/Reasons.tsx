// The reasons of a decision, each with a link to what it is about.

import type { ChangedFile, Entry, Explained } from "../api/types";
import { asSeq, entryLink } from "../base/route";
import { Prose, plain, Tag, toneOf } from "../base/words";

interface Props {
  heading: string;
  reasons: Explained[];
  entry: Entry;
  files: ChangedFile[];
}

export function Reasons({ heading, reasons, entry, files }: Props) {
  // The bar above counts the approvals.
  const shown = reasons.filter(([reason]) => !(entry.waiting && reason.startsWith("approvals=")));
  if (!shown.length) return null;
  const tone = entry.waiting ? "wait" : toneOf(entry.outcome);
  return (
    <section className={`panel ${tone}`} aria-label={heading}>
      <h2>{heading}</h2>
      <ul className="reasons">
        {shown.map(([reason, meaning]) => {
          const [code = reason, ...rest] = reason.split(":");
          const { label, link } = subject(code, rest.join(":"), entry, files);
          return (
            <li key={reason}>
              <Tag tone={tone}>{code.replaceAll("_", " ")}</Tag>{" "}
              {link ? <a href={link}>{label}</a> : label && <code>{label}</code>}
              <p className="meaning">
                <Prose>{meaning}</Prose>
              </p>
            </li>
          );
        })}
      </ul>
    </section>
  );
}

function subject(code: string, detail: string, { seq, change }: Entry, files: ChangedFile[]) {
  if (code === "tainted_session" && change?.taint) {
    const { source, entry } = change.taint;
    return { label: source, link: entry !== null && entryLink(entry) };
  }
  const other = code === "takes_back" ? asSeq(detail) : null;
  if (other !== null) return { label: `#${other}`, link: entryLink(other) };

  const label = plain(detail);
  const isNamed = (path: string | null) =>
    path !== null && (label === path || label.startsWith(`${path}#`) || label.startsWith(`${path}:`));
  const named = files.find((it) => isNamed(it.path) || isNamed(it.old_path));
  const isTest = code.startsWith("test_");
  const symbol = label.includes("#") || isTest ? lastName(label) : undefined;
  const file = named ?? (isTest && symbol ? files.find((it) => it.hunks?.includes(symbol)) : undefined);
  return { label, link: file && entryLink(seq, { file: file.path, symbol }) };
}

/** `total` of `cart.py#Cart.total` and of `cart::tests::total[empty]`. */
function lastName(symbol: string): string | undefined {
  return symbol
    .replace(/(\[.*\]|\(.*\)|~\d+)$/, "")
    .split(/[#./]|::| > /)
    .findLast(Boolean);
}
