// Numbers, states and Lonca's own sentences, as the reader sees them.

const TONES: Record<string, string[]> = {
  good: ["allow", "landed", "passed"],
  wait: ["escalate", "pending", "held", "skipped"],
  bad: ["deny", "denied", "rejected", "revoked", "failed", "blocked"],
  busy: ["queued", "running"],
};

export function toneOf(state: string): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(state)) ?? "";
}

export function Tag({ children, tone = toneOf(children) }: { children: string; tone?: string }) {
  return <span className={`tag ${tone}`}>{children}</span>;
}

/** `PATH#<file>` is how the log names a whole file. */
export function plain(text: string): string {
  return text.replaceAll("#<file>", "");
}

/** A sentence of Lonca's, in which backticks mark code. */
export function Prose({ children }: { children: string }) {
  return plain(children)
    .split(/`([^`\n]+)`/)
    .map((part, place) =>
      // biome-ignore lint/suspicious/noArrayIndexKey: the parts have no identity but their place.
      place % 2 ? <code key={place}>{part}</code> : part,
    );
}

/** `claude` of `agent:claude/ses_1f`. */
export function nameOf(actor: string): string {
  return /^(?:agent|human):([^/]+)/.exec(actor)?.[1] ?? actor;
}

export function shortHashes(text: string): string {
  return text.replace(/\b([0-9a-f]{10})[0-9a-f]{30,}\b/g, "$1");
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function age(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function moment(ms: number): string {
  return MOMENT.format(ms);
}

export function approvals({
  approvers,
  approvals_needed,
}: {
  approvers: string[];
  approvals_needed: number;
}) {
  return `${approvers.length} of ${counted(approvals_needed, "approval")}`;
}
