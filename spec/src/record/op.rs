//! "Operations", with the fields that a rule reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::tasks::{
    TaskAdd, TaskCancel, TaskEnd, TaskRetry, TaskStart, TaskSuggest, WorkerEnroll, WorkerRetire,
};
use super::{Authorization, Cosignature, HumanKey, Revocation, fields};
use crate::values::{Format, Globs, Hash, Path, Symbol, is_name};

#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Operation {
    /// A human signs all of it, also the fields that no rule reads.
    pub whole: Value,
    pub fields: Op,
}

impl Operation {
    /// The operation's name, which is its action.
    pub fn name(&self) -> &str {
        self.whole.get("op").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        match &self.fields {
            Op::ChangePropose(proposal) | Op::ImportExternal { proposal } => Some(proposal),
            _ => None,
        }
    }
}

impl TryFrom<Value> for Operation {
    type Error = serde_json::Error;

    fn try_from(whole: Value) -> Result<Self, Self::Error> {
        Ok(Self { fields: Op::deserialize(&whole)?, whole })
    }
}

#[derive(Clone, Deserialize)]
#[serde(tag = "op")]
pub enum Op {
    #[serde(rename = "repo.init")]
    RepoInit { trunk: String, daemon_key: String, human_key: HumanKey, files: Files },
    #[serde(rename = "session.start")]
    SessionStart(Grant),
    #[serde(rename = "cap.attenuate")]
    CapAttenuate(Grant),
    #[serde(rename = "cap.revoke")]
    CapRevoke { session: String },
    #[serde(rename = "session.observe")]
    SessionObserve { session: String, seen: Vec<Path>, unseen: Vec<Path> },
    #[serde(rename = "session.isolate")]
    SessionIsolate { session: String },
    #[serde(rename = "session.taint")]
    SessionTaint { session: String, source: String },
    #[serde(rename = "session.end")]
    SessionEnd { session: String },
    #[serde(rename = "lease.acquire")]
    LeaseAcquire(LeaseRequest),
    #[serde(rename = "lease.interest")]
    LeaseInterest(LeaseRequest),
    #[serde(rename = "lease.renew")]
    LeaseRenew,
    #[serde(rename = "negotiate")]
    Negotiate(Negotiation),
    #[serde(rename = "daemon.resume")]
    DaemonResume { stopped_ms: u64 },
    #[serde(rename = "lease.release")]
    LeaseRelease { symbols: Vec<Symbol> },
    #[serde(rename = "change.propose")]
    ChangePropose(Proposal),
    #[serde(rename = "import.external")]
    ImportExternal { proposal: Proposal },
    #[serde(rename = "bridge.push")]
    BridgePush,
    #[serde(rename = "change.withdraw")]
    ChangeWithdraw { change: u64 },
    #[serde(rename = "change.retry")]
    ChangeRetry { change: u64 },
    #[serde(rename = "change.integrate")]
    ChangeIntegrate { parent: String, changes: Vec<Landing> },
    #[serde(rename = "change.check")]
    ChangeCheck(Check),
    #[serde(rename = "change.return")]
    ChangeReturn(Return),
    #[serde(rename = "change.hold")]
    ChangeHold { change: u64 },
    #[serde(rename = "change.park")]
    ChangePark { change: u64 },
    #[serde(rename = "approve")]
    Approve { request: u64, entry: Hash },
    #[serde(rename = "reject")]
    Reject { request: u64, entry: Hash, message: String },
    #[serde(rename = "policy.update")]
    PolicyUpdate { files: Files, replaces: u64, force: bool },
    #[serde(rename = "human.enroll")]
    HumanEnroll { name: String, key: HumanKey },
    #[serde(rename = "human.rotate")]
    HumanRotate { key: HumanKey },
    #[serde(rename = "human.recovery_key")]
    HumanRecoveryKey { key: HumanKey },
    #[serde(rename = "human.recover")]
    HumanRecover { key: HumanKey },
    #[serde(rename = "human.revoke")]
    HumanRevoke { name: String },
    #[serde(rename = "daemon.rotate")]
    DaemonRotate { key: String },
    #[serde(rename = "daemon.recover")]
    DaemonRecover { key: String },
    #[serde(rename = "freeze")]
    Freeze,
    #[serde(rename = "unfreeze")]
    Unfreeze,
    #[serde(rename = "ref.unmediated")]
    RefUnmediated { name: String },
    #[serde(rename = "redact")]
    Redact { entry: u64 },
    #[serde(rename = "format.upgrade")]
    FormatUpgrade(Upgrade),
    #[serde(rename = "test.quarantine")]
    TestQuarantine { test: String, lift: bool },
    #[serde(rename = "task.add")]
    TaskAdd(TaskAdd),
    #[serde(rename = "task.suggest")]
    TaskSuggest(TaskSuggest),
    #[serde(rename = "task.start")]
    TaskStart(TaskStart),
    #[serde(rename = "task.end")]
    TaskEnd(TaskEnd),
    #[serde(rename = "task.retry")]
    TaskRetry(TaskRetry),
    #[serde(rename = "task.cancel")]
    TaskCancel(TaskCancel),
    #[serde(rename = "worker.enroll")]
    WorkerEnroll(WorkerEnroll),
    #[serde(rename = "worker.retire")]
    WorkerRetire(WorkerRetire),
    #[serde(rename = "server.authorize")]
    ServerAuthorize(Authorization),
    #[serde(rename = "server.revoke")]
    ServerRevoke(Revocation),
    #[serde(rename = "unknown")]
    Unknown { name: String },
}

/// The texts of `lonca.toml` and `policy.cedar`.
#[derive(Clone, Deserialize)]
pub struct Files {
    pub config: String,
    pub policy: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upgrade {
    pub format: Format,
    pub replaces: u64,
    /// `None` keeps the policy. The attribute stops serde from taking an absent field for `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub files: Option<Files>,
    #[serde(deserialize_with = "by_name")]
    pub cosignatures: BTreeMap<String, Cosignature>,
}

fn by_name<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Cosignature>, D::Error> {
    let cosignatures = BTreeMap::<String, Cosignature>::deserialize(from)?;
    match cosignatures.keys().find(|name| !is_name(name)) {
        Some(name) => Err(D::Error::custom(format!("{name:?} is not a name"))),
        None => Ok(cosignatures),
    }
}

#[derive(Clone, Deserialize)]
pub struct Grant {
    pub session: String,
    pub agent: String,
    pub task: Option<String>,
    pub limits: Limits,
    pub ttl_ms: u64,
    pub harness: Option<String>,
    pub harness_sandbox: bool,
    pub resumes: Option<String>,
}

/// `None` is no limit.
#[derive(Clone, Deserialize)]
pub struct Limits {
    pub paths: Option<Globs>,
    pub symbols: Option<Vec<Symbol>>,
    pub ops: Option<BTreeSet<String>>,
    pub files: Option<u64>,
    pub lines: Option<u64>,
    pub rate: Option<u64>,
    pub hold: bool,
}

#[derive(Clone, Deserialize)]
pub struct LeaseRequest {
    pub items: Vec<Item>,
    pub intent: String,
    pub ttl_ms: u64,
    #[serde(default)]
    pub until_landed: bool,
}

impl LeaseRequest {
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.items.iter().map(|item| &item.symbol)
    }
}

#[derive(Clone, Deserialize)]
pub struct Item {
    pub symbol: Symbol,
}

#[derive(Clone, Deserialize)]
pub struct Negotiation {
    pub step: Step,
    pub symbols: Vec<Symbol>,
    pub to: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Ask,
    Give,
    Decline,
}

#[derive(Clone, Deserialize)]
pub struct Proposal {
    pub claim: Claim,
    pub intent: String,
    pub commit: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Claim {
    pub edits: Vec<Symbol>,
    pub adds: Vec<Symbol>,
    pub deletes: Vec<Symbol>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub integration: Integration,
    /// Why the evidence proves nothing.
    #[serde(deserialize_with = "fields::line_or_null")]
    pub caveat: Option<String>,
}

/// The `change.integrate` that a `change.check` tries out.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Integration {
    pub parent: String,
    pub changes: Vec<Landing>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Return {
    pub request: u64,
    pub entry: Hash,
    #[serde(rename = "text", deserialize_with = "fields::long_text")]
    _text: String,
}

/// An item of a `change.integrate`.
#[derive(Clone, Deserialize)]
pub struct Landing {
    pub change: u64,
    pub commit: Option<String>,
}
