//! What the methods answer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Challenge, Check, DaemonKey, Decision, Evidence, Explanation, FlakyTest, Format, Hash,
    HumanKey, Interest, Lease, Line, Millis, Name, ObjectId, Reason, Record, Request, Seq, Session,
    SessionId, State, SymbolId, Upgrade,
};
use serde::{Deserialize, Serialize};

/// The answer to `daemon.hello`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Greeting {
    /// The daemon's version.
    pub version: String,
    /// Its process id.
    pub pid: u32,
    /// The repositories in its home.
    pub repos: Vec<Name>,
    /// That home.
    pub home: PathBuf,
    /// Whether it runs as a user of its own.
    pub is_hardened: bool,
    /// Why its checks have no sandbox, if they have none. Only `probe` asks for this.
    pub no_sandbox: Option<String>,
}

/// The answer to `challenge`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Challenged {
    /// What to sign.
    pub challenge: Challenge,
    /// The repository's daemon key, which `repo.init` names.
    pub daemon_key: DaemonKey,
}

/// The entry that a request got. It is durable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Its number.
    pub seq: Seq,
    /// Its hash.
    pub hash: Hash,
    /// Its outcome and reasons.
    #[serde(flatten)]
    pub decision: Decision,
}

impl From<&Record> for Receipt {
    fn from(record: &Record) -> Self {
        let entry = record.entry();
        Self { seq: entry.seq, hash: record.hash(), decision: entry.decision.clone() }
    }
}

/// The answer to `status`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    /// The repository's id.
    pub id: Hash,
    /// How many entries the log has.
    pub entries: u64,
    /// The daemon's time.
    pub time_ms: Millis,
    /// Trunk's name.
    pub branch: String,
    /// Trunk's commit.
    pub trunk: ObjectId,
    /// The commands that a tree must pass to land.
    pub checks: Vec<String>,
    /// The enrolled humans.
    pub humans: BTreeMap<Name, HumanKey>,
    /// The recovery keys of those who have one.
    pub recovery_keys: BTreeMap<Name, HumanKey>,
    /// Why work is stopped, if it is.
    pub frozen: Option<Line>,
    /// Whether the daemon has the key that signs the log.
    pub has_key: bool,
    /// The sessions that run, and those that ended lately.
    pub sessions: BTreeMap<SessionId, Session>,
    /// The leases that have not expired.
    pub leases: BTreeMap<SymbolId, Lease>,
    /// The line for leases, from its front.
    pub interests: Vec<Interest>,
    /// What waits for humans or in the queue.
    pub requests: BTreeMap<Seq, Request>,
    /// What the merge queue is doing.
    pub queue: QueueStatus,
}

/// What the merge queue is doing. None of it is in the log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStatus {
    /// The command that is running.
    pub activity: Option<Activity>,
    /// Trunk's commit, if it failed the checks by itself.
    pub red_trunk: Option<ObjectId>,
    /// Why the last checks could not be run.
    pub error: Option<String>,
}

/// A command that is running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// The changes that its tree adds to trunk.
    pub changes: Vec<Seq>,
    /// Which command it is.
    pub check: Check,
    /// Which attempt, from 1.
    pub attempt: u32,
    /// When it started.
    pub since_ms: Millis,
}

/// A run of a check, with what it printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// What is recorded of it.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// Its output.
    pub text: String,
}

impl Run {
    /// The last run of each check, if that one failed.
    pub fn failures(runs: &[Self]) -> Vec<&Self> {
        let last: BTreeMap<Check, &Self> = runs.iter().map(|it| (it.evidence.check, it)).collect();
        last.into_values().filter(|run| !run.evidence.passed()).collect()
    }

    pub(crate) fn new(evidence: Evidence, output: &[u8]) -> Self {
        Self { evidence, text: String::from_utf8_lossy(output).into_owned() }
    }
}

/// The answer to `policy`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PolicyInForce {
    /// The entry that asked for it.
    pub seq: Seq,
    /// Its texts.
    pub files: PolicyFiles,
}

impl PolicyInForce {
    pub(crate) fn of(state: &State) -> Self {
        Self { seq: state.policy_seq(), files: state.policy().files().clone() }
    }
}

/// The answer to `format`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Formats {
    /// The format of the log's next entry.
    pub log: Format,
    /// The format under which the policy in force was set.
    pub policy: Format,
    /// The upgrade that some humans have signed so far. A session is never shown one.
    pub draft: Option<Upgrade>,
}

/// The answer to `tests`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tests {
    /// The tests that were last seen to flake, oldest first.
    pub flaky: Vec<FlakyTest>,
    /// The tests that need not pass.
    pub quarantine: BTreeSet<Line>,
    /// How many tests each check reported when this daemon last ran trunk by itself.
    pub reported: BTreeMap<Check, u64>,
}

/// Where else the store has one file of a proposal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Copies {
    /// Whether trunk's history holds it.
    pub on_trunk: bool,
    /// The other proposals that have it at the same path.
    pub proposals: BTreeSet<Seq>,
}

/// The answer to `explain`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explained {
    /// The entry.
    pub record: Record,
    /// What each step found.
    pub steps: Explanation,
    /// The policy that it was decided under.
    pub policy: PolicyInForce,
}

/// The answer to `change`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Where it stands.
    pub fate: Fate,
    /// The proposal.
    pub proposal: Record,
    /// The later entries that concern it.
    pub history: Vec<Record>,
    /// The runs of the last of those that has any.
    pub runs: Vec<Run>,
}

/// Where a proposal stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Fate {
    /// It waits for humans.
    Pending {
        /// Why.
        reasons: Vec<Reason>,
    },
    /// It waits for the queue.
    Queued,
    /// It waits for a fix, since trunk fails the checks without it too.
    Held,
    /// It is on trunk.
    Landed {
        /// As this commit.
        commit: ObjectId,
        /// Whether checks ran and passed. Without any, a change is never called green.
        checked: bool,
    },
    /// It was denied: at once, on its last approval, or in the queue.
    Denied {
        /// Why.
        reasons: Vec<Reason>,
    },
    /// A human said no.
    Rejected {
        /// Why.
        message: Line,
    },
    /// It was taken back.
    Withdrawn,
    /// Its session was revoked.
    Revoked,
    /// Its workspace proposed again.
    Replaced {
        /// The later proposal.
        by: Seq,
    },
}
