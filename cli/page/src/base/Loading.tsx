import { Prose } from "./words";

/** Stands in for an answer that has not come. */
export function Loading({ error }: { error?: string }) {
  if (!error) return <p className="placeholder">Loading…</p>;
  return (
    <p className="notice bad" role="alert">
      This could not be loaded, and the page keeps trying: <Prose>{error}</Prose>
    </p>
  );
}
