//! One entry of the log.

use std::fmt;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{
    Ctx, Decision, Evidence, Facts, Hash, HumanSignature, Millis, Name, Op, Policy, Reason, Seq,
    SessionId, Token,
};

/// A request, all that was read to decide it, and the decision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Whose rules decided it.
    pub format: Format,
    /// Its place in the log.
    pub seq: Seq,
    /// The hash of the entry before it; zeros in entry 0.
    pub prev: Hash,
    /// The only time that the rules see.
    pub time_ms: Millis,
    /// The id that the client chose, so that a retry is not done twice.
    pub request: Option<Token>,
    /// Who asked.
    pub actor: Actor,
    /// For what.
    pub op: Op,
    /// What the checks did. It is recorded, and never computed again.
    pub evidence: Vec<Evidence>,
    /// What the Git objects show. An audit computes it again.
    pub facts: Option<Facts>,
    /// The answer.
    pub decision: Decision,
    /// The signature, when a human asked.
    pub human: Option<HumanSignature>,
}

impl Entry {
    /// The earliest format that has all its words.
    pub fn since(&self) -> Format {
        let reasons = self.decision.reasons.iter().map(Reason::since);
        let checks = self.evidence.iter().map(|run| run.check.since());
        let facts = self.facts.as_ref().map(Facts::since);
        let actor = self.actor.worker().map(|_| Format::V2);
        reasons.chain(checks).chain(facts).chain(actor).fold(self.op.since(), Format::max)
    }

    /// The context in which to decide this entry again, under `policy`.
    pub fn ctx<'a>(&'a self, policy: &'a Policy) -> Ctx<'a> {
        Ctx {
            format: self.format,
            time_ms: self.time_ms,
            policy,
            facts: self.facts.as_ref(),
            evidence: &self.evidence,
        }
    }
}

/// A version of the rules. A released one never changes its answers.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Encode,
    Decode,
)]
#[serde(try_from = "u64", into = "u64")]
pub enum Format {
    /// `spec/format-1.md`.
    #[default]
    V1,
    /// `spec/format-2.md`.
    V2,
}

impl Format {
    /// The format of new repositories. An older one keeps its own until its humans upgrade it.
    pub const LATEST: Self = Self::V2;
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "format {}", u64::from(*self))
    }
}

impl From<Format> for u64 {
    fn from(format: Format) -> Self {
        match format {
            Format::V1 => 1,
            Format::V2 => 2,
        }
    }
}

impl TryFrom<u64> for Format {
    type Error = crate::RecordError;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(crate::RecordError::UnknownFormat(number)),
        }
    }
}

/// Who asks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Encode, Decode)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Actor {
    /// A person, who signs each request.
    Human {
        /// The name under which they are enrolled.
        name: Name,
    },
    /// An agent, which showed its session's token.
    Agent {
        /// The name that its session was started for.
        name: Name,
        /// Its session.
        session: SessionId,
    },
    /// The daemon itself.
    Daemon,
    /// A worker, which showed its token.
    Worker {
        /// The entry that asked for its enrolment.
        worker: Seq,
    },
}

impl Actor {
    /// The session, if it is an agent.
    pub fn session(&self) -> Option<SessionId> {
        match self {
            Self::Agent { session, .. } => Some(*session),
            Self::Human { .. } | Self::Daemon | Self::Worker { .. } => None,
        }
    }

    /// The name, if it is a human.
    pub fn human(&self) -> Option<&Name> {
        match self {
            Self::Human { name } => Some(name),
            Self::Agent { .. } | Self::Daemon | Self::Worker { .. } => None,
        }
    }

    /// Its number, if it is a worker.
    pub fn worker(&self) -> Option<Seq> {
        match self {
            Self::Worker { worker } => Some(*worker),
            Self::Human { .. } | Self::Agent { .. } | Self::Daemon => None,
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Human { name } => f.pad(&format!("human:{name}")),
            Self::Agent { name, session } => f.pad(&format!("agent:{name}/{session}")),
            Self::Daemon => f.pad("daemon"),
            Self::Worker { worker } => f.pad(&format!("worker:{worker}")),
        }
    }
}
