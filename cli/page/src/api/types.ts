// The parts of the answers of `lonca ui` that the page reads.

export interface Overview {
  repo: string;
  id: string;
  signer: string;
  entries: number;
  time_ms: number;
  branch: string;
  trunk: string;
  mode: string;
  frozen: string | null;
  has_key: boolean;
  pending: OpenRequest[];
  queued: OpenRequest[];
  queue: { activity: Activity | null; red_trunk: string | null; error: string | null };
  setbacks: { change: number; agent: string; intent: string; cause: string; resume: string | null }[];
  sessions: AgentSession[];
  leases: Lease[];
  tasks: Task[];
  workers: { id: number; program: string; is_gone: boolean }[];
}

export interface OpenRequest {
  seq: number;
  title: string;
  actor: { kind: string; name?: string };
  since_ms: number;
  reasons: string[];
  held: boolean;
  approvers: string[];
  approvals_needed: number;
  is_checking?: boolean;
}

export interface Activity {
  changes: number[];
  check: string;
  attempt: number;
}

export interface AgentSession {
  session: string;
  agent: string;
  task: string | null;
  observation: string;
  tainted_by: string | null;
}

export interface Lease {
  symbol: string;
  session: string;
  intent: string;
  waiting: string[];
}

export interface Task {
  id: number | string;
  state: string;
  title: string;
  detail: string | null;
  change: number | null;
}

export type Explained = [reason: string, meaning: string];

export interface Entry {
  seq: number;
  time_ms: number;
  op: string;
  actor: string;
  title: string;
  outcome: string;
  reasons: Explained[];
  details: string;
  about: number[];
  runs: Run[];
  waiting: Waiting | null;
  change: Change | null;
}

export interface Waiting {
  hash: string;
  asker: string;
  waited: string;
  reasons: Explained[];
  approvers: string[];
  approvals_needed: number;
  is_checking: boolean;
}

export interface Change {
  fate: { state: string; by?: number; reasons?: string[] };
  outcome: string;
  workspace: string | null;
  earlier: number | null;
  task: { id: string | null; title: string; body: string | null } | null;
  taint: { source: string; entry: number | null } | null;
  caveat: string | null;
  summary: string;
  evidence: string;
  tests: TestResult[];
  history: LogRow[];
}

export interface TestResult {
  name: string;
  ending: "failed" | "skipped" | "passed";
  message: string | null;
  is_new: boolean;
}

export interface Run {
  check: string;
  tree: string;
  /** What that tree is, if not the change on trunk. */
  subject?: string | null;
  command: string;
  exit: number | null;
  duration_ms: number;
  sandbox: string;
  text: string;
}

export interface ChangedFile {
  path: string;
  old_path: string | null;
  old: Side | null;
  new: Side | null;
  added: number;
  removed: number;
  is_binary: boolean;
  is_generated: boolean;
  /** Null when it is so large that it has to be asked for by its path. */
  hunks: string | null;
}

export interface Side {
  blob: string | null;
  kind: "file" | "executable" | "symlink" | "submodule";
  size: number;
  endings: "lf" | "crlf" | "mixed" | null;
}

export interface Decision {
  seq: number;
  outcome: string;
  reasons: string[];
}

export interface LogRow extends Decision {
  time_ms: number;
  op: string;
  actor: string;
  title: string;
  fate: string | null;
}

export interface Choices {
  actors: string[];
  sessions: { session: string; agent: string }[];
  ops: string[];
  outcomes: string[];
}

export interface LineComment {
  path: string;
  line: number;
  is_old: boolean;
  quote: string;
  text: string;
}
