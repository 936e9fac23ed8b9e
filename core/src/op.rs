//! What can be asked for.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::operations::Who;
use crate::policy::PolicyFiles;
use crate::{
    Action, DaemonKey, Enrolment, Export, Format, Grant, Hash, HumanKey, Integration, LeaseRequest,
    Line, Millis, Name, Negotiation, NewTask, ObjectId, Proposal, RepoPath, Role, Seq, SessionId,
    SymbolId, TaskEnd, TaskId, TaskText, Upgrade,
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
    /// Replaces the key of the human who asks.
    #[serde(rename = "human.rotate")]
    HumanRotate {
        /// The new key.
        key: HumanKey,
    },
    /// Removes a human.
    #[serde(rename = "human.revoke")]
    HumanRevoke {
        /// Whom.
        name: Name,
    },
    /// Sets the key with which the human who asks can replace a lost or stolen one.
    #[serde(rename = "human.recovery_key")]
    HumanRecoveryKey {
        /// That key.
        key: HumanKey,
    },
    /// Replaces a human's key, under the signature of their recovery key.
    #[serde(rename = "human.recover")]
    HumanRecover {
        /// The new key.
        key: HumanKey,
    },
    /// Has the entries after this one signed by another key.
    #[serde(rename = "daemon.rotate")]
    DaemonRotate {
        /// The new key.
        key: DaemonKey,
    },
    /// The same where the old key is lost, so the new one signs this entry too.
    #[serde(rename = "daemon.recover")]
    DaemonRecover {
        /// The new key.
        key: DaemonKey,
    },
    /// Stops all work, but for what it takes to answer an incident.
    #[serde(rename = "freeze")]
    Freeze {
        /// Why.
        message: Line,
    },
    /// Lets work go on, and has every ref put where the log says.
    #[serde(rename = "unfreeze")]
    Unfreeze {},
    /// Records that somebody else than the daemon moved a ref.
    #[serde(rename = "ref.unmediated")]
    RefUnmediated {
        /// The ref.
        name: Line,
        /// Where it was found; `None` if it was gone, or pointed at nothing.
        found: Option<ObjectId>,
    },
    /// Has the content of a closed proposal, or the output of an entry's checks, removed.
    #[serde(rename = "redact")]
    Redact {
        /// The proposal, or the entry with the evidence.
        entry: Seq,
        /// Why.
        message: Line,
    },
    /// Offers trunk the commits of a remote.
    #[serde(rename = "import.external")]
    ImportExternal {
        /// Where they come from.
        remote: Line,
        /// Trunk with them, and their tip.
        proposal: Proposal,
        /// The changes of this log that they hold, squashed or rebased. No rule reads it.
        returns: BTreeSet<Seq>,
    },
    /// Announces a push. No rule reads its fields.
    #[serde(rename = "bridge.push")]
    BridgePush {
        /// Where to.
        remote: Line,
        /// The changes that go on a branch; `None` for trunk and the log.
        branch: Option<Export>,
    },
    /// Raises the log's format. Its entry is the first of the new format.
    #[serde(rename = "format.upgrade")]
    FormatUpgrade(Upgrade),
    /// Queues a change again that has failed its checks.
    #[serde(rename = "change.retry")]
    ChangeRetry {
        /// The proposal's entry.
        change: Seq,
    },
    /// Excuses a test from passing, or ends that.
    #[serde(rename = "test.quarantine")]
    TestQuarantine {
        /// Its name, as reports give it.
        test: Line,
        /// Whether it must pass again from now on.
        lift: bool,
    },
    /// Adds tasks. Its signature is the grant for their sessions.
    #[serde(rename = "task.add")]
    TaskAdd {
        /// The tasks.
        tasks: Vec<NewTask>,
    },
    /// Asks the humans to add a task.
    #[serde(rename = "task.suggest")]
    TaskSuggest {
        /// The task.
        task: NewTask,
    },
    /// Starts a session for a task that is ready.
    #[serde(rename = "task.start")]
    TaskStart {
        /// The task.
        task: TaskId,
        /// The session, which is never wider than the task.
        grant: Grant,
    },
    /// Says how that session's agent ended, and ends the session.
    #[serde(rename = "task.end")]
    TaskEnd(TaskEnd),
    /// Gives a task that has failed, or was called off, all its attempts again.
    #[serde(rename = "task.retry")]
    TaskRetry {
        /// The task.
        task: TaskId,
    },
    /// Calls a task off, with its sessions and its waiting change.
    #[serde(rename = "task.cancel")]
    TaskCancel {
        /// The task.
        task: TaskId,
        /// Whether those after it go on without it.
        skip: bool,
    },
    /// Lets a worker start tasks' sessions. It goes by this entry's number.
    #[serde(rename = "worker.enroll")]
    WorkerEnroll(Enrolment),
    /// Ends enrolments, and interrupts those workers' tasks.
    #[serde(rename = "worker.retire")]
    WorkerRetire {
        /// The workers.
        workers: BTreeSet<Seq>,
        /// Why.
        cause: Line,
    },
    /// Records how a pending change does on today's trunk. A denial sends it back to its agent.
    #[serde(rename = "change.check")]
    ChangeCheck {
        /// The one change, as it would land.
        integration: Integration,
        /// Why the evidence proves nothing either way, if it does not.
        caveat: Option<Line>,
    },
    /// A `reject` whose message has several lines, or a long one.
    #[serde(rename = "change.return")]
    ChangeReturn {
        /// The request's entry.
        request: Seq,
        /// The hash of the entry that last escalated it.
        entry: Hash,
        /// What is to be changed, with the comments on lines.
        text: TaskText,
    },
    /// Lets a key in on the server. It replaces the key and the role that its name had.
    #[serde(rename = "server.authorize")]
    ServerAuthorize {
        /// What the log calls the key.
        name: Name,
        /// The key.
        key: HumanKey,
        /// What it is for.
        role: Role,
    },
    /// Takes a key's role away.
    #[serde(rename = "server.revoke")]
    ServerRevoke {
        /// Its name.
        name: Name,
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
    /// The names under which operations are logged: every action's that somebody can ask for, and `unknown`.
    pub fn names() -> impl Iterator<Item = String> {
        let actions = Action::iter().filter(|action| action.row().who != Who::Nobody);
        actions.map(|action| action.to_string()).chain(["unknown".to_owned()])
    }

    /// What it offers to trunk, if it offers anything.
    pub fn proposal(&self) -> Option<&Proposal> {
        match self {
            Self::ChangePropose(proposal) | Self::ImportExternal { proposal, .. } => Some(proposal),
            _ => None,
        }
    }

    /// The merges that it lands or checks.
    pub fn integration(&self) -> Option<&Integration> {
        match self {
            Self::ChangeIntegrate(integration) | Self::ChangeCheck { integration, .. } => {
                Some(integration)
            }
            _ => None,
        }
    }

    /// The pending request that it says yes or no to.
    pub fn answers(&self) -> Option<Seq> {
        match self {
            Self::Approve { request, .. }
            | Self::Reject { request, .. }
            | Self::ChangeReturn { request, .. } => Some(*request),
            _ => None,
        }
    }

    /// The earlier requests that it is about.
    pub fn concerns(&self) -> Vec<Seq> {
        match self {
            Self::ChangeHold { change }
            | Self::ChangePark { change, .. }
            | Self::ChangeRetry { change }
            | Self::ChangeWithdraw { change } => vec![*change],
            op => {
                let merged = op.integration().into_iter().flat_map(|it| &it.changes);
                merged.map(|landing| landing.change).chain(op.answers()).collect()
            }
        }
    }

    /// What it tells whoever asked, if it says no to a request.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Reject { message, .. } => Some(message.as_str()),
            Self::ChangeReturn { text, .. } => Some(text.as_str()),
            _ => None,
        }
    }

    /// The session that it asks for, if it asks for one.
    pub fn grant(&self) -> Option<&Grant> {
        match self {
            Self::SessionStart(grant)
            | Self::CapAttenuate(grant)
            | Self::TaskStart { grant, .. } => Some(grant),
            _ => None,
        }
    }

    /// The tasks that it asks for.
    pub fn new_tasks(&self) -> &[NewTask] {
        match self {
            Self::TaskAdd { tasks } => tasks,
            Self::TaskSuggest { task } => std::slice::from_ref(task),
            _ => &[],
        }
    }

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
            Self::HumanRotate { .. } => Action::HumanRotate,
            Self::HumanRevoke { .. } => Action::HumanRevoke,
            Self::HumanRecoveryKey { .. } => Action::HumanRecoveryKey,
            Self::HumanRecover { .. } => Action::HumanRecover,
            Self::DaemonRotate { .. } => Action::DaemonRotate,
            Self::DaemonRecover { .. } => Action::DaemonRecover,
            Self::Freeze { .. } => Action::Freeze,
            Self::Unfreeze {} => Action::Unfreeze,
            Self::RefUnmediated { .. } => Action::RefUnmediated,
            Self::Redact { .. } => Action::Redact,
            Self::ImportExternal { .. } => Action::ImportExternal,
            Self::BridgePush { .. } => Action::BridgePush,
            Self::FormatUpgrade(_) => Action::FormatUpgrade,
            Self::ChangeRetry { .. } => Action::ChangeRetry,
            Self::TestQuarantine { .. } => Action::TestQuarantine,
            Self::TaskAdd { .. } => Action::TaskAdd,
            Self::TaskSuggest { .. } => Action::TaskSuggest,
            Self::TaskStart { .. } => Action::TaskStart,
            Self::TaskEnd(_) => Action::TaskEnd,
            Self::TaskRetry { .. } => Action::TaskRetry,
            Self::TaskCancel { .. } => Action::TaskCancel,
            Self::WorkerEnroll(_) => Action::WorkerEnroll,
            Self::WorkerRetire { .. } => Action::WorkerRetire,
            Self::ChangeCheck { .. } => Action::ChangeCheck,
            Self::ChangeReturn { .. } => Action::ChangeReturn,
            Self::ServerAuthorize { .. } => Action::ServerAuthorize,
            Self::ServerRevoke { .. } => Action::ServerRevoke,
            Self::Unknown { name } => return Err(name),
        })
    }

    /// The earliest format that has all its words.
    ///
    /// The fields of a released operation never change, so a field is as old as its operation. New
    /// data goes in a new variant.
    pub fn since(&self) -> Format {
        let granted = self.grant().and_then(|grant| grant.limits.ops.as_ref());
        let actions = granted.into_iter().flatten().copied().chain(self.action().ok());
        actions.map(Action::since).max().unwrap_or_default()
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
