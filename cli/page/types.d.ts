// The parts of the answers of `src/ui/api.rs` that the page reads.

interface Waiting {
  seq: number;
  hash: string;
  title: string;
  actor: { kind: string; name?: string };
  since_ms: number;
  reasons: string[];
  held: boolean;
}

interface AgentSession {
  session: string;
  agent: string;
  task: string | null;
  observation: string;
  tainted_by: string | null;
}

interface Lease {
  symbol: string;
  session: string;
  intent: string;
  waiting: string[];
}

interface Overview {
  repo: string;
  entries: number;
  time_ms: number;
  branch: string;
  trunk: string;
  mode: string;
  frozen: string | null;
  pending: Waiting[];
  queued: Waiting[];
  queue: {
    activity: { changes: number[]; check: string } | null;
    red_trunk: string | null;
    error: string | null;
  };
  setbacks: { change: number; intent: string; cause: string; resume: string | null }[];
  sessions: AgentSession[];
  leases: Lease[];
}

interface FileDiff {
  path: string;
  change: string;
  hunks: string;
}

interface Dossier {
  seq: number;
  hash: string;
  title: string;
  asker: string;
  approvals: string;
  reasons: [reason: string, meaning: string][];
  facts: string;
  checks: string;
  diff: FileDiff[];
}

interface Decision {
  seq: number;
  outcome: string;
  reasons: string[];
}

interface LogRow extends Decision {
  time_ms: number;
  op: string;
  actor: string;
  title: string;
}
