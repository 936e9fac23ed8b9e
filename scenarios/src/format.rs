//! A scenario file. `docs/scenarios.md` explains each key.

#![expect(missing_docs, reason = "the fields are the keys that docs/scenarios.md explains")]

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lonca_core::policy::Profile;
use lonca_core::{
    Action, Check, Ending, Line, Name, Outcome, PathSet, RepoPath, Role, Sandbox, SymbolId,
    TaskText, TestedTree,
};
use serde::Deserialize;
use strum::Display;

use crate::{NewWorker, WantedTask};

/// A repository, a policy, and what is expected to happen there.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub profile: Profile,
    pub config: Option<String>,
    pub policy: Option<String>,
    #[serde(default = "one_human")]
    pub humans: Vec<Name>,
    #[serde(default)]
    pub agents: Vec<Name>,
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    #[serde(default, rename = "step")]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub trunk: BTreeMap<String, String>,
}

fn one_human() -> Vec<Name> {
    "ayse".parse().into_iter().collect()
}

/// One request and its expected answer.
#[derive(Debug, Clone, Deserialize)]
pub struct Step {
    pub who: Name,
    pub name: Option<String>,
    #[serde(default, with = "humantime_serde")]
    pub after: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    pub clock_ahead: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    pub clock_back: Option<Duration>,
    #[serde(default)]
    pub restart: bool,
    #[serde(default, with = "humantime_serde")]
    pub down: Option<Duration>,
    pub forge: Option<Forgery>,
    pub signs_with: Option<Name>,
    #[serde(default)]
    pub outcome: Expected,
    #[serde(default)]
    pub reasons: Vec<String>,
    #[serde(flatten)]
    pub act: Act,
}

impl Step {
    /// A plain step that is expected to be allowed.
    pub fn new(who: Name, act: Act) -> Self {
        Self {
            who,
            name: None,
            after: None,
            clock_ahead: None,
            clock_back: None,
            restart: false,
            down: None,
            forge: None,
            signs_with: None,
            outcome: Expected::default(),
            reasons: Vec::new(),
            act,
        }
    }
}

/// An outcome, or one of the two ways to get no entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "outcome must be allow, escalate, deny, refused or idle"
)]
#[strum(serialize_all = "lowercase")]
pub enum Expected {
    /// The request showed no credential, or was an upgrade that the rules denied.
    Refused,
    /// The queue had nothing to do, or a report told nothing new.
    Idle,
    #[serde(untagged)]
    #[strum(transparent)]
    Decided(Outcome),
}

impl Default for Expected {
    fn default() -> Self {
        Self::Decided(Outcome::Allow)
    }
}

/// What an honest client or daemon would not do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Forgery {
    /// A wrong token, or a signature by a wrong key.
    Credential,
    /// A security key signs without being touched.
    Untouched,
    /// The signature is sent eleven minutes after its challenge.
    Delay,
    /// The request is sent twice, under two ids. The second answer counts.
    Replay,
    /// The entry, base, parent, new daemon key or replaced policy that the operation names is another.
    Reference,
    /// An integration lists another commit than the merge gives.
    Commit,
}

/// What is asked for.
#[derive(Debug, Clone, Display, Deserialize)]
#[serde(tag = "op", deny_unknown_fields)]
pub enum Act {
    #[serde(rename = "repo.init")]
    #[strum(to_string = "repo.init")]
    RepoInit {},
    #[serde(rename = "session.start")]
    #[strum(to_string = "session.start")]
    SessionStart(Box<NewSession>),
    #[serde(rename = "cap.attenuate")]
    #[strum(to_string = "cap.attenuate")]
    CapAttenuate(Box<NewSession>),
    #[serde(rename = "cap.revoke")]
    #[strum(to_string = "cap.revoke")]
    CapRevoke { session: Name },
    #[serde(rename = "session.observe")]
    #[strum(to_string = "session.observe")]
    SessionObserve {
        #[serde(default)]
        seen: BTreeSet<RepoPath>,
        #[serde(default)]
        unseen: BTreeSet<RepoPath>,
    },
    #[serde(rename = "session.isolate")]
    #[strum(to_string = "session.isolate")]
    SessionIsolate { session: Name },
    #[serde(rename = "session.taint")]
    #[strum(to_string = "session.taint")]
    SessionTaint { source: Line },
    #[serde(rename = "session.end")]
    #[strum(to_string = "session.end")]
    SessionEnd { session: Option<Name> },
    #[serde(rename = "lease.acquire")]
    #[strum(to_string = "lease.acquire")]
    LeaseAcquire(Leases),
    #[serde(rename = "lease.interest")]
    #[strum(to_string = "lease.interest")]
    LeaseInterest(Leases),
    #[serde(rename = "lease.renew")]
    #[strum(to_string = "lease.renew")]
    LeaseRenew {},
    #[serde(rename = "negotiate")]
    #[strum(to_string = "negotiate")]
    Negotiate {
        step: lonca_core::Step,
        symbols: BTreeSet<SymbolId>,
        to: Option<Name>,
        message: Option<Line>,
    },
    #[serde(rename = "lease.release")]
    #[strum(to_string = "lease.release")]
    LeaseRelease { symbols: BTreeSet<SymbolId> },
    #[serde(rename = "change.propose")]
    #[strum(to_string = "change.propose")]
    ChangePropose(Box<Edit>),
    #[serde(rename = "change.withdraw")]
    #[strum(to_string = "change.withdraw")]
    ChangeWithdraw { change: String },
    #[serde(rename = "change.retry")]
    #[strum(to_string = "change.retry")]
    ChangeRetry { change: String },
    #[serde(rename = "change.integrate")]
    #[strum(to_string = "change.integrate")]
    ChangeIntegrate {
        changes: Option<Vec<String>>,
        #[serde(default)]
        evidence: Vec<Run>,
    },
    #[serde(rename = "change.hold")]
    #[strum(to_string = "change.hold")]
    ChangeHold {
        change: String,
        #[serde(default)]
        evidence: Vec<Run>,
    },
    #[serde(rename = "change.check")]
    #[strum(to_string = "change.check")]
    ChangeCheck(Box<EarlyCheck>),
    #[serde(rename = "change.return")]
    #[strum(to_string = "change.return")]
    ChangeReturn { request: String, text: TaskText },
    #[serde(rename = "change.park")]
    #[strum(to_string = "change.park")]
    ChangePark { change: String },
    #[serde(rename = "approve")]
    #[strum(to_string = "approve")]
    Approve { request: String },
    #[serde(rename = "reject")]
    #[strum(to_string = "reject")]
    Reject { request: String, message: Option<Line> },
    #[serde(rename = "policy.update")]
    #[strum(to_string = "policy.update")]
    PolicyUpdate {
        config: Option<String>,
        policy: Option<String>,
        #[serde(default)]
        force: bool,
    },
    #[serde(rename = "human.enroll")]
    #[strum(to_string = "human.enroll")]
    HumanEnroll { human: Name, key: Option<Name> },
    #[serde(rename = "human.rotate")]
    #[strum(to_string = "human.rotate")]
    HumanRotate { key: Name },
    #[serde(rename = "human.revoke")]
    #[strum(to_string = "human.revoke")]
    HumanRevoke { human: Name },
    #[serde(rename = "human.recovery_key")]
    #[strum(to_string = "human.recovery_key")]
    HumanRecoveryKey { key: Name },
    #[serde(rename = "human.recover")]
    #[strum(to_string = "human.recover")]
    HumanRecover { key: Name },
    #[serde(rename = "daemon.rotate")]
    #[strum(to_string = "daemon.rotate")]
    DaemonRotate {},
    #[serde(rename = "daemon.recover")]
    #[strum(to_string = "daemon.recover")]
    DaemonRecover {
        #[serde(default)]
        lost: bool,
    },
    #[serde(rename = "freeze")]
    #[strum(to_string = "freeze")]
    Freeze {},
    #[serde(rename = "unfreeze")]
    #[strum(to_string = "unfreeze")]
    Unfreeze {},
    #[serde(rename = "ref.unmediated")]
    #[strum(to_string = "ref.unmediated")]
    RefUnmediated { moves: String },
    #[serde(rename = "redact")]
    #[strum(to_string = "redact")]
    Redact { entry: String },
    #[serde(rename = "import.external")]
    #[strum(to_string = "import.external")]
    ImportExternal(Box<Edit>),
    #[serde(rename = "bridge.push")]
    #[strum(to_string = "bridge.push")]
    BridgePush {},
    #[serde(rename = "unknown")]
    #[strum(to_string = "an unknown operation")]
    Unknown { called: Line },
    #[serde(rename = "test.quarantine")]
    #[strum(to_string = "test.quarantine")]
    TestQuarantine {
        test: Line,
        #[serde(default)]
        lift: bool,
    },
    #[serde(rename = "format.upgrade")]
    #[strum(to_string = "format.upgrade")]
    FormatUpgrade {
        #[serde(default)]
        cosigners: Vec<Name>,
        config: Option<String>,
    },
    #[serde(rename = "task.add")]
    #[strum(to_string = "task.add")]
    TaskAdd { tasks: Vec<WantedTask> },
    #[serde(rename = "task.suggest")]
    #[strum(to_string = "task.suggest")]
    TaskSuggest { task: Box<WantedTask> },
    #[serde(rename = "task.start")]
    #[strum(to_string = "task.start")]
    TaskStart { task: String, grant: Box<NewSession> },
    #[serde(rename = "task.end")]
    #[strum(to_string = "task.end")]
    TaskEnd { task: String, session: Name, ending: Ending },
    #[serde(rename = "task.retry")]
    #[strum(to_string = "task.retry")]
    TaskRetry { task: String },
    #[serde(rename = "task.cancel")]
    #[strum(to_string = "task.cancel")]
    TaskCancel {
        task: String,
        #[serde(default)]
        skip: bool,
    },
    #[serde(rename = "worker.enroll")]
    #[strum(to_string = "worker.enroll")]
    WorkerEnroll(NewWorker),
    #[serde(rename = "worker.retire")]
    #[strum(to_string = "worker.retire")]
    WorkerRetire { workers: Vec<Name> },
    /// An integration whose reports and lockfiles the scenario makes up.
    #[serde(rename = "change.land")]
    #[strum(to_string = "change.land")]
    ChangeLand {
        changes: Vec<String>,
        #[serde(default)]
        runs: Vec<ReportedRun>,
        #[serde(default)]
        remade: BTreeMap<RepoPath, String>,
        runner: Option<Name>,
    },
    #[serde(rename = "server.authorize")]
    #[strum(to_string = "server.authorize")]
    ServerAuthorize { holder: Name, key: Option<Name>, role: Role },
    #[serde(rename = "server.revoke")]
    #[strum(to_string = "server.revoke")]
    ServerRevoke { holder: Name },
}

impl Act {
    /// A session without limits, which goes by its agent's name.
    pub fn start_session(agent: Name) -> Self {
        Self::SessionStart(Box::new(NewSession { agent: Some(agent), ..NewSession::default() }))
    }
}

/// A session to start. A child has its parent's agent, and its limits where it names none.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewSession {
    pub agent: Option<Name>,
    pub session: Option<Name>,
    pub task: Option<Line>,
    pub paths: Option<PathSet>,
    pub symbols: Option<BTreeSet<SymbolId>>,
    pub ops: Option<BTreeSet<Action>>,
    pub files: Option<u32>,
    pub lines: Option<u32>,
    pub rate: Option<u32>,
    pub hold: bool,
    #[serde(with = "humantime_serde")]
    pub ttl: Option<Duration>,
    pub harness: Option<Name>,
    pub harness_sandbox: bool,
    pub resumes: Option<Name>,
}

/// Leases to take, or to wait for.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leases {
    pub symbols: Vec<SymbolId>,
    pub intent: Option<Line>,
    #[serde(default, with = "humantime_serde")]
    pub ttl: Option<Duration>,
}

/// A proposal, as edits to its base.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    pub intent: Option<Line>,
    pub write: BTreeMap<String, String>,
    pub replace: BTreeMap<String, (String, String)>,
    pub remove: Vec<String>,
    pub make_executable: Vec<String>,
    /// Whether the base is the imported commit, and not trunk as it is now.
    pub from_start: bool,
    /// Whether it undoes trunk's last commit.
    pub revert: bool,
    /// Whether an agent does without the leases that it lacks.
    pub without_leases: bool,
    /// Whether it comes as a commit of its own.
    pub as_commit: bool,
    pub claim: Option<lonca_core::Claim>,
}

/// A made-up run of a check, for an integration that the scenario writes itself.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub check: Check,
    pub command: String,
    pub exit: Option<i32>,
    pub sandbox: Sandbox,
    /// Whether it ran on trunk's tree, and not on the merged one.
    #[serde(default)]
    pub on_trunk: bool,
}

/// A made-up run of the policy's `test` command. One that names no test has no report.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ReportedRun {
    pub on: TestedTree,
    #[serde(default)]
    pub pass: Vec<Line>,
    #[serde(default)]
    pub fail: Vec<Line>,
    #[serde(default)]
    pub skip: Vec<Line>,
    /// Without it, the run exits with 1 if a test fails and with 0 otherwise.
    pub exit: Option<i32>,
    /// Whether the step's runner has seen another report, or on `trunk_tests` another ending.
    #[serde(default)]
    pub made_up: bool,
}

/// The check of a pending change. `test` ends as its last run on the merged tree does, and every
/// other command passes.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EarlyCheck {
    /// The change.
    pub change: String,
    /// What the tests reported.
    pub runs: Vec<ReportedRun>,
    /// Why that proves nothing.
    pub caveat: Option<Line>,
    /// Whether the commands ran without a sandbox.
    pub unconfined: bool,
    /// The variables that they were given.
    pub env: BTreeSet<String>,
}
