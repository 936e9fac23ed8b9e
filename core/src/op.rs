//! What can be asked for.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::policy::PolicyFiles;
use crate::{
    Action, DaemonKey, Grant, Hash, HumanKey, LeaseRequest, Line, Millis, Name, Negotiation,
    ObjectId, RepoPath, Seq, SessionId, SymbolId, Touch,
};

/// An operation, with all its arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(tag = "op", deny_unknown_fields)]
pub enum Op {
    /// Starts the log.
    #[serde(rename = "repo.init")]
    RepoInit(Genesis),
    /// Lets an agent work.
    #[serde(rename = "session.start")]
    SessionStart(Grant),
    /// A human's word that the session runs in Lonca's sandbox.
    #[serde(rename = "session.isolate")]
    SessionIsolate {
        /// The session in the sandbox.
        session: SessionId,
    },
    /// Records that a session's hook has called in, and what it knows of the workspace's files.
    #[serde(rename = "session.observe")]
    SessionObserve {
        /// The session whose hook it is.
        session: SessionId,
        /// Files that a call of the agent's wrote.
        seen: BTreeSet<RepoPath>,
        /// Files that changed between its calls.
        unseen: BTreeSet<RepoPath>,
    },
    /// Records that content from outside entered a session.
    #[serde(rename = "session.taint")]
    SessionTaint {
        /// The session that it entered.
        session: SessionId,
        /// Where it came from.
        source: Line,
    },
    /// Ends a session and frees its leases. Its waiting change stays.
    #[serde(rename = "session.end")]
    SessionEnd {
        /// The session to end.
        session: SessionId,
    },
    /// Makes a child of the agent's session, which is never wider.
    #[serde(rename = "cap.attenuate")]
    CapAttenuate(Grant),
    /// Ends a session and all that were made from it, and drops what they wait for.
    #[serde(rename = "cap.revoke")]
    CapRevoke {
        /// The session to revoke.
        session: SessionId,
    },
    /// Renews the session's leases, as any allowed entry of its own does.
    #[serde(rename = "lease.renew")]
    LeaseRenew {},
    /// Takes a place in the line for a set of leases.
    #[serde(rename = "lease.interest")]
    LeaseInterest(LeaseRequest),
    /// Asks another session for a lease, or answers it.
    #[serde(rename = "negotiate")]
    Negotiate(Negotiation),
    /// Gives the leases back the time for which no daemon ran.
    #[serde(rename = "daemon.resume")]
    DaemonResume {
        /// When the last daemon was last known to run.
        stopped_ms: Millis,
    },
    /// Takes a set of leases, whole or not at all.
    #[serde(rename = "lease.acquire")]
    LeaseAcquire(LeaseRequest),
    /// Frees leases: an agent its own, a human anybody's.
    #[serde(rename = "lease.release")]
    LeaseRelease {
        /// The leases on or inside these are freed.
        symbols: BTreeSet<SymbolId>,
    },
    /// Offers a change to trunk.
    #[serde(rename = "change.propose")]
    ChangePropose(Proposal),
    /// Takes a waiting change back.
    #[serde(rename = "change.withdraw")]
    ChangeWithdraw {
        /// The proposal's entry.
        change: Seq,
    },
    /// Moves trunk.
    #[serde(rename = "change.integrate")]
    ChangeIntegrate(Integration),
    /// Records that a queued change failed on a trunk that fails too, and is not to blame.
    #[serde(rename = "change.hold")]
    ChangeHold {
        /// The proposal's entry.
        change: Seq,
    },
    /// Hands a human a queued change whose checks could not be run.
    #[serde(rename = "change.park")]
    ChangePark {
        /// The proposal's entry.
        change: Seq,
        /// What went wrong.
        cause: Line,
    },
    /// A human's yes to a pending request.
    #[serde(rename = "approve")]
    Approve {
        /// The request's entry.
        request: Seq,
        /// The hash of the entry that last escalated it, so that the reasons are signed too.
        entry: Hash,
    },
    /// A human's no to a pending request.
    #[serde(rename = "reject")]
    Reject {
        /// The request's entry.
        request: Seq,
        /// The hash of the entry that last escalated it.
        entry: Hash,
        /// Why, for whoever asked.
        message: Line,
    },
    /// Replaces both policy files.
    #[serde(rename = "policy.update")]
    PolicyUpdate(PolicyUpdate),
    /// Adds a human.
    #[serde(rename = "human.enroll")]
    HumanEnroll {
        /// What the log calls them.
        name: Name,
        /// The key that they sign with.
        key: HumanKey,
    },
    /// Stands for an operation that the daemon did not know. It is logged under this one name so
    /// that a later format can give the other a meaning.
    #[serde(rename = "unknown")]
    Unknown {
        /// What the client called it.
        name: Line,
    },
}

impl Op {
    /// The names under which operations are logged.
    pub const NAMES: &[&str] = &[
        "repo.init",
        "session.start",
        "session.isolate",
        "session.observe",
        "session.taint",
        "cap.attenuate",
        "cap.revoke",
        "lease.renew",
        "lease.interest",
        "negotiate",
        "daemon.resume",
        "session.end",
        "lease.acquire",
        "lease.release",
        "change.propose",
        "change.withdraw",
        "change.integrate",
        "change.hold",
        "change.park",
        "approve",
        "reject",
        "policy.update",
        "human.enroll",
        "unknown",
    ];

    /// The action that it asks for, or what the client called an unknown one.
    pub fn action(&self) -> Result<Action, &Line> {
        Ok(match self {
            Self::RepoInit(_) => Action::RepoInit,
            Self::SessionStart(_) => Action::SessionStart,
            Self::SessionIsolate { .. } => Action::SessionIsolate,
            Self::SessionObserve { .. } => Action::SessionObserve,
            Self::CapAttenuate(_) => Action::CapAttenuate,
            Self::CapRevoke { .. } => Action::CapRevoke,
            Self::LeaseRenew {} => Action::LeaseRenew,
            Self::LeaseInterest(_) => Action::LeaseInterest,
            Self::Negotiate(_) => Action::Negotiate,
            Self::DaemonResume { .. } => Action::DaemonResume,
            Self::SessionTaint { .. } => Action::SessionTaint,
            Self::SessionEnd { .. } => Action::SessionEnd,
            Self::LeaseAcquire(_) => Action::LeaseAcquire,
            Self::LeaseRelease { .. } => Action::LeaseRelease,
            Self::ChangePropose(_) => Action::ChangePropose,
            Self::ChangeWithdraw { .. } => Action::ChangeWithdraw,
            Self::ChangeIntegrate(_) => Action::ChangeIntegrate,
            Self::ChangeHold { .. } => Action::ChangeHold,
            Self::ChangePark { .. } => Action::ChangePark,
            Self::Approve { .. } => Action::Approve,
            Self::Reject { .. } => Action::Reject,
            Self::PolicyUpdate(_) => Action::PolicyUpdate,
            Self::HumanEnroll { .. } => Action::HumanEnroll,
            Self::Unknown { name } => return Err(name),
        })
    }

    /// Its name in the log.
    pub fn name(&self) -> String {
        self.action().map_or_else(|_| "unknown".to_owned(), |action| action.to_string())
    }
}

/// All that a log starts from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Genesis {
    /// What the repository is called.
    pub name: Name,
    /// Trunk's name, without `refs/heads/`.
    pub branch: Line,
    /// The imported commit.
    pub trunk: ObjectId,
    /// The key that signs the entries.
    pub daemon_key: DaemonKey,
    /// The key of the first human, who is the entry's actor.
    pub human_key: HumanKey,
    /// The first policy.
    pub files: PolicyFiles,
}

/// A change, as its author describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// A commit of trunk's history.
    pub base: ObjectId,
    /// The base's tree, changed.
    pub tree: ObjectId,
    /// What the author says it touches.
    pub claim: Claim,
    /// The subject of the commit that it becomes.
    pub intent: Line,
    /// What the workspace held, if the client carried that over to a later base. No rule reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Work>,
}

/// A tree and the commit that it was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Work {
    /// The commit.
    pub base: ObjectId,
    /// The tree.
    pub tree: ObjectId,
}

/// The symbols that a proposal says it touches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(default, deny_unknown_fields)]
pub struct Claim {
    /// Those that it changes.
    pub edits: BTreeSet<SymbolId>,
    /// Those that it creates.
    pub adds: BTreeSet<SymbolId>,
    /// Those that it removes.
    pub deletes: BTreeSet<SymbolId>,
}

impl Claim {
    /// The symbols claimed as touched in one way.
    pub fn of(&self, touch: Touch) -> &BTreeSet<SymbolId> {
        match touch {
            Touch::Edits => &self.edits,
            Touch::Adds => &self.adds,
            Touch::Deletes => &self.deletes,
        }
    }
}

/// Changes that land together, each on top of the one before.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Integration {
    /// Trunk before them.
    pub parent: ObjectId,
    /// The changes, in order.
    pub changes: Vec<Landing>,
}

/// One change of an [`Integration`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Landing {
    /// The proposal's entry.
    pub change: Seq,
    /// The commit that it becomes; `None` if it does not merge.
    pub commit: Option<ObjectId>,
}

/// A new policy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct PolicyUpdate {
    /// Both texts.
    pub files: PolicyFiles,
    /// The entry that asked for the policy in force.
    pub replaces: Seq,
    /// Whether to go ahead even if no human could ever change it again.
    #[serde(default)]
    pub force: bool,
}
