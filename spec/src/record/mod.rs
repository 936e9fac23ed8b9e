//! "The entry", as far as a rule reads it.

mod authorized_keys;
mod concerns;
mod facts;
mod fields;
mod op;
mod remade;
mod signature;
mod signed_runs;
mod tasks;
mod test_facts;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub use self::authorized_keys::{Authorization, Revocation, Role};
pub use self::concerns::Concerns;
pub use self::facts::{Delta, Facts, Merge, ProposalFacts, Target};
pub use self::op::{
    Check, Files, Grant, Integration, Item, Landing, LeaseRequest, Limits, Negotiation, Op,
    Operation, Proposal, Return, Step, Upgrade,
};
pub use self::remade::Remade;
pub use self::signature::{Cosignature, HumanKey, HumanSignature};
pub use self::signed_runs::SignedRun;
pub use self::tasks::{Ending, NewTask, TaskEnd, TaskStart, WorkerEnroll};
pub use self::test_facts::{Counts, Flake, On, TestFacts};
use crate::Disagreement;
use crate::reasons::{self, Decision};
use crate::values::{Format, Hash, WorkerId, action, check};

const FIELDS: [&str; 11] = [
    "actor", "decision", "evidence", "facts", "format", "human", "op", "prev", "request", "seq",
    "time_ms",
];

#[derive(Deserialize)]
pub struct Entry {
    pub format: Format,
    pub seq: u64,
    pub prev: Hash,
    pub time_ms: u64,
    pub request: Option<String>,
    pub actor: Actor,
    pub op: Operation,
    pub evidence: Vec<Run>,
    pub facts: Option<Facts>,
    pub decision: Decision,
    pub human: Option<HumanSignature>,
}

impl Entry {
    pub fn read(entry: &Value) -> Result<Self, Disagreement> {
        let is_unknown = |format: &&Value| Format::deserialize(*format).is_err();
        let problem = if let Some(format) = entry.get("format").filter(is_unknown) {
            format!("format {format} is unknown")
        } else if let Some(field) = FIELDS.iter().find(|field| entry.get(field).is_none()) {
            format!("it has no `{field}`")
        } else if entry.pointer("/facts/blob").is_some() {
            "it was given the hash of its facts, and not the facts".to_owned()
        } else {
            match Self::deserialize(entry) {
                Ok(read) => match read.misfit(entry.get("facts").and_then(Value::as_object)) {
                    Some(problem) => problem,
                    None => return Ok(read),
                },
                Err(error) => error.to_string(),
            }
        };
        Err(Disagreement::Unreadable(problem))
    }

    /// What keeps the entry from being one of its format, given its facts as they are written.
    fn misfit(&self, written: Option<&Map<String, Value>>) -> Option<String> {
        let format = self.format;
        let engine = written.and_then(|fields| fields.get("engine"));
        if let Some((word, _)) = self.words(written).find(|(_, since)| *since > format) {
            Some(format!("{word:?} is no word of {format}"))
        } else if self.facts.is_some() && engine.and_then(Value::as_u64) != Some(format.engine()) {
            Some(format!("the facts of {format} have the engine {}", format.engine()))
        } else {
            None
        }
    }

    /// "Words": each one that the entry uses, with the first format that has it.
    fn words<'a>(
        &'a self,
        written: Option<&'a Map<String, Value>>,
    ) -> impl Iterator<Item = (&'a str, Format)> {
        let granted = match &self.op.fields {
            Op::SessionStart(grant) | Op::CapAttenuate(grant) => grant.limits.ops.as_ref(),
            _ => None,
        };
        let actions = granted.into_iter().flatten().map(String::as_str).chain([self.op.name()]);
        let fields = written.into_iter().flat_map(Map::keys).map(String::as_str);
        let given = self.decision.reasons.iter().map(String::as_str);
        let checks = self.evidence.iter().map(|run| run.check.as_str());
        let worker = self.actor.worker().map(|_| ("worker", Format::Two));
        actions
            .map(|name| (name, action::since(name)))
            .chain(fields.map(|field| (field, facts::since(field))))
            .chain(given.map(|reason| (reason, reasons::since(reason))))
            .chain(checks.map(|name| (name, check::since(name))))
            .chain(worker)
    }
}

#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Actor {
    Human { name: String },
    Agent { name: String, session: String },
    Worker { worker: WorkerId },
    Daemon,
}

impl Actor {
    /// The name, if this is a human.
    pub fn human(&self) -> Option<&str> {
        match self {
            Self::Human { name } => Some(name),
            Self::Agent { .. } | Self::Worker { .. } | Self::Daemon => None,
        }
    }

    /// The session's id, if this is an agent.
    pub fn session(&self) -> Option<&str> {
        match self {
            Self::Agent { session, .. } => Some(session),
            Self::Human { .. } | Self::Worker { .. } | Self::Daemon => None,
        }
    }

    /// The id, if this is a worker.
    pub fn worker(&self) -> Option<WorkerId> {
        match self {
            Self::Worker { worker } => Some(*worker),
            Self::Human { .. } | Self::Agent { .. } | Self::Daemon => None,
        }
    }
}

/// One item of evidence.
#[derive(Clone, Deserialize)]
#[serde(remote = "Self")]
pub struct Run {
    /// A runner signs all of it, also the fields that no rule reads.
    #[serde(skip)]
    pub whole: Value,
    #[serde(deserialize_with = "known_check")]
    pub check: String,
    pub tree: String,
    pub command: String,
    pub exit: Option<i32>,
    pub sandbox: Sandbox,
    #[serde(default)]
    pub openings: Openings,
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let whole = Value::deserialize(from)?;
        // This is the derived reader, which `remote` makes an inherent function.
        let fields = Self::deserialize(&whole).map_err(D::Error::custom)?;
        Ok(Self { whole, ..fields })
    }
}

impl Run {
    pub fn is_of(&self, check: &str, command: &str, tree: &str) -> bool {
        self.check == check && self.command == command && self.tree == tree
    }
}

/// The names of what the policy let into a run.
#[derive(Clone, Default, Deserialize)]
pub struct Openings {
    pub env: Vec<String>,
    pub services: Vec<String>,
}

fn known_check<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    if check::BUILT_IN.contains(&name.as_str()) || check::is_named(&name) {
        Ok(name)
    } else {
        Err(D::Error::custom(format!("{name:?} is not a check")))
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    None,
    Bubblewrap,
}
