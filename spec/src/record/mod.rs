//! "The entry", as far as a rule reads it.

mod facts;
mod op;
mod signature;

use serde::Deserialize;
use serde_json::Value;

pub use self::facts::{Delta, Facts, Merge, ProposalFacts, Target};
pub use self::op::{
    Files, Grant, Item, Landing, LeaseRequest, Limits, Negotiation, Op, Operation, Proposal, Step,
};
pub use self::signature::{HumanKey, HumanSignature};
use crate::Disagreement;
use crate::reasons::Decision;
use crate::values::Hash;

const FIELDS: [&str; 11] = [
    "actor", "decision", "evidence", "facts", "format", "human", "op", "prev", "request", "seq",
    "time_ms",
];

#[derive(Deserialize)]
pub struct Entry {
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
        let problem = if let Some(format) = entry.get("format").filter(|format| **format != 1) {
            format!("format {format} is unknown")
        } else if let Some(field) = FIELDS.iter().find(|field| entry.get(field).is_none()) {
            format!("it has no `{field}`")
        } else if entry.pointer("/facts/blob").is_some() {
            "it was given the hash of its facts, and not the facts".to_owned()
        } else {
            match Self::deserialize(entry) {
                Ok(entry) => return Ok(entry),
                Err(error) => error.to_string(),
            }
        };
        Err(Disagreement::Unreadable(problem))
    }
}

#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Actor {
    Human { name: String },
    Agent { name: String, session: String },
    Daemon,
}

impl Actor {
    /// The name, if this is a human.
    pub fn human(&self) -> Option<&str> {
        match self {
            Self::Human { name } => Some(name),
            Self::Agent { .. } | Self::Daemon => None,
        }
    }

    /// The session's id, if this is an agent.
    pub fn session(&self) -> Option<&str> {
        match self {
            Self::Agent { session, .. } => Some(session),
            Self::Human { .. } | Self::Daemon => None,
        }
    }
}

/// One item of evidence.
#[derive(Deserialize)]
pub struct Run {
    pub check: String,
    pub tree: String,
    pub command: String,
    pub exit: Option<i32>,
    pub sandbox: Sandbox,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    None,
    Bubblewrap,
}
