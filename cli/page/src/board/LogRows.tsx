import type { LogRow } from "../api/types";
import { entryLink } from "../base/route";
import { moment, plain, shortHashes, Tag } from "../base/words";

/** Entries of the log, each a link to its page. A change shows what became of it. */
export function LogRows({ rows }: { rows: LogRow[] }) {
  return (
    <ol className="log">
      {rows.map(({ seq, time_ms, op, actor, title, outcome, reasons, fate }) => (
        <li key={seq}>
          <span className="seq">#{seq}</span>
          <div className="what">
            <a href={entryLink(seq)}>{fate ? title : shortHashes(plain(title))}</a>
            <p className="quiet">
              <code>{op}</code> by {actor}
              {reasons.length > 0 && ` · ${plain(reasons.join(", "))}`}
            </p>
          </div>
          <Tag>{fate ?? outcome}</Tag>
          <time>{moment(time_ms)}</time>
        </li>
      ))}
    </ol>
  );
}
