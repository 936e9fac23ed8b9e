//! What a session is told without asking.

use std::collections::BTreeSet;

use lonca_core::{Line, Millis, ObjectId, Reason, Seq, SessionId, SymbolId};
use serde::{Deserialize, Serialize};

/// Something that happened to a session, or to a human's request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its place among the repository's events, from 1.
    pub id: u64,
    /// When it happened.
    pub time_ms: Millis,
    /// Whom it is for; `None` for the humans.
    pub session: Option<SessionId>,
    /// What it is.
    #[serde(flatten)]
    pub what: Happening,
}

/// The kinds of event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/protocol.md lists the fields")]
pub enum Happening {
    /// A request waits for humans.
    Pending { request: Seq, reasons: Vec<Reason> },
    /// A request other than a change was approved, and has taken effect.
    Approved { request: Seq },
    /// A human said no.
    Rejected { request: Seq, message: Line },
    /// A change is on trunk.
    Landed { change: Seq, commit: ObjectId, checked: bool },
    /// A waiting request was denied. The end of a failing check's output is added on delivery.
    Failed { request: Seq, reasons: Vec<Reason>, blob: Option<ObjectId>, output: Option<String> },
    /// A change waits for a fix of trunk.
    Held { change: Seq },
    /// A human withdrew a change.
    Withdrawn { change: Seq },
    /// It is the session's turn for the leases that it waits for.
    LeaseFree { symbols: BTreeSet<SymbolId> },
    /// Leases ended that the session did not give up.
    LeaseLost { symbols: BTreeSet<SymbolId>, cause: Loss },
    /// Another session waits for what this one holds.
    LeaseWanted { symbols: BTreeSet<SymbolId>, by: SessionId, message: Line },
    /// Their holder handed leases over.
    LeaseGiven { symbols: BTreeSet<SymbolId>, by: SessionId, message: Line },
    /// Their holder keeps them.
    LeaseDeclined { symbols: BTreeSet<SymbolId>, by: SessionId, message: Line },
    /// A change that landed altered or deleted `changed`, and the leased `symbols` use one of those.
    SignatureChanged { change: Seq, changed: BTreeSet<SymbolId>, symbols: BTreeSet<SymbolId> },
    /// Somebody else than the daemon moved a ref.
    Unmediated { name: Line, frozen: bool },
    /// Somebody else ended the session.
    SessionEnded { revoked: bool },
}

/// Why a lease was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// Its session was silent for too long.
    Expired,
    /// Another session had waited for it as long as the policy allows.
    Contended,
    /// A human freed it.
    Released,
}

impl Happening {
    /// Whether it is worth interrupting an agent for. It learns the rest from `--wait`.
    pub fn is_news(&self) -> bool {
        !matches!(
            self,
            Self::Pending { .. }
                | Self::Landed { .. }
                | Self::Failed { .. }
                | Self::Held { .. }
                | Self::LeaseFree { .. }
        )
    }
}
