// The whole log, a page at a time. The filters are in the address.

import { query } from "../api/call";
import type { Choices, LogRow } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { Loading } from "../base/Loading";
import { go } from "../base/route";
import { LogRows } from "./LogRows";

const FILTERS = ["actor", "session", "op", "outcome", "path"];
/** As many as the server sends at once. */
const PAGE_ROWS = 200;

export function Timeline({ params, entries }: { params: URLSearchParams; entries: number }) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, params.get(name) ?? ""]));
  const before = params.get("before");
  const { value: rows, error } = useAnswer<LogRow[]>(`log${query({ ...filters, before })}`, entries);
  const choices = useAnswer<Choices>("choices", entries).value;
  const link = (changed: Record<string, string | number>) => `#/timeline${query({ ...filters, ...changed })}`;
  const oldest = rows?.length === PAGE_ROWS ? rows.at(-1)?.seq : undefined;

  const select = (label: string, name: string, values: string[] = [], show = (it: string) => it) => (
    <div>
      <label htmlFor={name}>{label}</label>
      <select
        id={name}
        value={filters[name]}
        onChange={({ target }) => go(link({ [name]: target.value }), "replace")}
      >
        {[...new Set(["", ...values, filters[name] ?? ""])].map((value) => (
          <option key={value} value={value}>
            {value ? show(value) : "any"}
          </option>
        ))}
      </select>
    </div>
  );
  const agents = new Map(choices?.sessions.map(({ session, agent }) => [session, agent]));

  return (
    <>
      <search className="filters">
        {select("Actor", "actor", choices?.actors)}
        {select("Session", "session", [...agents.keys()], (id) => `${agents.get(id) ?? "?"}/${id}`)}
        {select("Operation", "op", choices?.ops)}
        {select("Outcome", "outcome", choices?.outcomes)}
        <div>
          <label htmlFor="path">Path</label>
          <input
            id="path"
            placeholder="src/**"
            value={filters.path}
            onChange={({ target }) => go(link({ path: target.value }), "replace")}
          />
        </div>
      </search>
      {error || !rows ? <Loading error={error} /> : <LogRows rows={rows} />}
      {rows?.length === 0 && <p className="placeholder">No entry matches.</p>}
      <p className="pager">
        {before && <a href={link({})}>Newest entries</a>}
        {oldest ? (
          <a href={link({ before: oldest })} onClick={() => scrollTo(0, 0)}>
            Older entries
          </a>
        ) : null}
      </p>
    </>
  );
}
