// The one way to reach `lonca ui`. Every failure comes back in words for the reader.

export const RETRY_MS = 2000;

const STOPPED = `\`lonca ui\` has stopped, or cannot be reached. Start it with \`--port ${location.port}\` to keep your drafts, and open the link that it prints.`;
const RESTARTED = "`lonca ui` was started again, so this link has expired. Open the new one that it printed.";

/** The server is there, but the daemon did not do what was asked. */
export class Refused extends Error {}

export async function call<T>(path: string, { body, signal }: { body?: object; signal?: AbortSignal }) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  let response: Response;
  let text: string;
  try {
    response = await fetch(`api/${path}`, { ...post, signal });
    text = await response.text();
  } catch {
    throw new Error(STOPPED);
  }
  if (response.ok) return JSON.parse(text) as T;
  if (response.status === 403) throw new Error(RESTARTED);
  if (response.status !== 409) throw new Error(text || `The server answered ${response.status}.`);
  const { error, hint } = JSON.parse(text) as { error: string; hint?: string | null };
  throw new Refused(hint ? `${error}; ${hint}` : error);
}

export function cause(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The query of an address, without the values that are empty. */
export function query(values: Record<string, string | number | null | undefined>): string {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}
