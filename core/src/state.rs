//! What a log adds up to. It holds only what is live, so it does not grow with the log.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::session_table::SessionTable;
use crate::steps::Moment;
use crate::{
    Actor, AuthorizedKey, Ctx, DaemonKey, Entry, FlakyTest, Format, Hash, HumanKey, Interest,
    Lease, Line, Millis, Name, ObjectId, Op, Outcome, Policy, Proposal, ProposalFacts,
    ProposalFactsV2, Reason, RecentChange, RepoPath, Seq, Session, SessionId, SymbolId, Task,
    TaskId, Token, Worker,
};

/// The sum of a log. The default is that of the empty log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct State {
    pub(crate) next_seq: Seq,
    pub(crate) head: Hash,
    pub(crate) time_ms: Millis,
    pub(crate) format: Format,

    pub(crate) id: Hash,
    pub(crate) daemon_key: DaemonKey,
    pub(crate) branch: String,
    pub(crate) trunk: ObjectId,
    pub(crate) policy: Policy,
    pub(crate) policy_seq: Seq,
    pub(crate) humans: BTreeMap<Name, HumanKey>,

    pub(crate) recovery_keys: BTreeMap<Name, HumanKey>,
    /// Why work is stopped, if it is.
    pub(crate) frozen: Option<Line>,
    /// The refs that were left where somebody else put them.
    pub(crate) strays: BTreeMap<Line, Option<ObjectId>>,
    pub(crate) sessions: SessionTable,
    /// No two sessions' leases overlap, so a symbol has one at most.
    pub(crate) leases: BTreeMap<SymbolId, Lease>,
    /// First come, first served. A session has one at most, and its items are sorted by symbol.
    pub(crate) interests: Vec<Interest>,
    pub(crate) requests: BTreeMap<Seq, Request>,
    /// The changes that can be retried, in the order in which they failed. Only format 2 fills it.
    pub(crate) failed: VecDeque<(Seq, Request)>,
    /// Those of each session's last proposal, for its rechecks. Only format 2 fills it.
    pub(crate) later_facts: BTreeMap<SessionId, ProposalFactsV2>,
    /// The pending changes that have yet to be checked. Only format 2 fills it.
    pub(crate) unchecked: BTreeSet<Seq>,
    /// The tests that were last seen to flake, oldest first.
    pub(crate) flaky: VecDeque<FlakyTest>,
    /// The tests that need not pass.
    pub(crate) quarantine: BTreeSet<Line>,
    /// The unfinished tasks, and the last to finish.
    pub(crate) tasks: BTreeMap<TaskId, Task>,
    pub(crate) workers: BTreeMap<Seq, Worker>,
    pub(crate) authorized_keys: BTreeMap<Name, AuthorizedKey>,

    /// The last changes to land, oldest first.
    pub(crate) landings: VecDeque<Trace>,
    /// Who landed the last changes, oldest first. Only format 2 reads it.
    pub(crate) recent_changes: VecDeque<RecentChange>,
    /// When each recent revert landed, and the symbols that it touched.
    pub(crate) reverts: VecDeque<(Millis, BTreeSet<SymbolId>)>,
    /// The challenges that have been signed and have not expired.
    pub(crate) nonces: BTreeSet<(Millis, Token)>,
    pub(crate) answered: BTreeMap<Token, Seq>,
    /// The keys of `answered`, oldest first.
    pub(crate) answered_order: VecDeque<Token>,
}

impl State {
    /// Whether the log has its first entry.
    pub fn is_initialized(&self) -> bool {
        self.next_seq.get() > 0
    }

    /// The number of the next entry, which is also how many there are.
    pub fn next_seq(&self) -> Seq {
        self.next_seq
    }

    /// The hash of the last entry.
    pub fn head(&self) -> Hash {
        self.head
    }

    /// The time of the last entry.
    pub fn time_ms(&self) -> Millis {
        self.time_ms
    }

    /// The format of the last entry, which is also that of the next unless it is an upgrade.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The format of the entry that `op` would get next.
    pub fn format_for(&self, op: &Op) -> Format {
        match op {
            Op::FormatUpgrade(upgrade) => upgrade.format.max(op.since()).max(self.format),
            _ => self.format,
        }
    }

    /// The context of a request at `time_ms` that has neither facts nor evidence.
    pub fn ctx(&self, time_ms: Millis) -> Ctx<'_> {
        Ctx { format: self.format, time_ms, policy: &self.policy, facts: None, evidence: &[] }
    }

    pub(crate) fn moment(&self, now: Millis) -> Moment<'_> {
        Moment { state: self, policy: &self.policy, format: self.format, now }
    }

    /// The repository's id: the hash of entry 0.
    pub fn id(&self) -> Hash {
        self.id
    }

    /// The key that signs entries.
    pub fn daemon_key(&self) -> DaemonKey {
        self.daemon_key
    }

    /// Trunk's name, without `refs/heads/`.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// Trunk's commit.
    pub fn trunk(&self) -> ObjectId {
        self.trunk
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The entry that asked for the policy in force.
    pub fn policy_seq(&self) -> Seq {
        self.policy_seq
    }

    /// The enrolled humans.
    pub fn humans(&self) -> &BTreeMap<Name, HumanKey> {
        &self.humans
    }

    /// The recovery keys of those who have one.
    pub fn recovery_keys(&self) -> &BTreeMap<Name, HumanKey> {
        &self.recovery_keys
    }

    /// Why work is stopped, if it is.
    pub fn frozen(&self) -> Option<&Line> {
        self.frozen.as_ref()
    }

    /// The refs that were left where somebody else put them, until the repository is unfrozen.
    pub fn strays(&self) -> &BTreeMap<Line, Option<ObjectId>> {
        &self.strays
    }

    /// The operation that `entry`, coming next, lets go ahead: its own, or the one that it releases.
    pub fn goes_ahead<'a>(&'a self, entry: &'a Entry) -> Option<(&'a Actor, &'a Op)> {
        match &entry.op {
            _ if entry.decision.outcome != Outcome::Allow => None,
            Op::Approve { request, .. } => {
                let is_released = entry.decision.reasons.contains(&Reason::Released);
                self.requests.get(request).filter(|_| is_released).map(|it| (&it.actor, &it.op))
            }
            op => Some((&entry.actor, op)),
        }
    }

    /// The sessions that run, and those that ended lately.
    pub fn sessions(&self) -> &BTreeMap<SessionId, Session> {
        &self.sessions
    }

    /// The leases that have not expired at `time_ms`.
    pub fn leases(&self, time_ms: Millis) -> impl Iterator<Item = (&SymbolId, &Lease)> {
        self.leases.iter().filter(move |(_, lease)| time_ms < lease.until_ms)
    }

    /// The line for leases at `time_ms`, from its front.
    pub fn interests(&self, time_ms: Millis) -> impl Iterator<Item = &Interest> {
        self.interests.iter().filter(move |it| time_ms < it.until_ms.min(it.reserved_until_ms))
    }

    /// A session, its parent, and so on.
    pub fn lineage(&self, session: SessionId) -> impl Iterator<Item = &Session> {
        std::iter::successors(self.sessions.get(&session), |it| self.sessions.get(&it.parent?))
    }

    /// Whether `session` is `ancestor`, or was made from it.
    pub fn descends(&self, session: SessionId, ancestor: SessionId) -> bool {
        self.lineage(session).any(|it| it.grant.session == ancestor)
    }

    /// The first session of a family: the one that `session` was made from, or that one's, and so on.
    pub fn family_of(&self, session: SessionId) -> SessionId {
        self.lineage(session).last().map_or(session, |first| first.grant.session)
    }

    /// A session, and all that were made from it.
    pub fn subtree(&self, root: SessionId) -> BTreeSet<SessionId> {
        self.sessions.subtree(root)
    }

    /// Whether two sessions are one, or have worked in one workspace.
    pub fn share_workspace(&self, a: SessionId, b: SessionId) -> bool {
        self.workspace_of(a) == self.workspace_of(b)
    }

    /// The first session to work in the workspace of `session`.
    pub fn workspace_of(&self, session: SessionId) -> SessionId {
        self.sessions.get(&session).map_or(session, |it| it.workspace)
    }

    /// The requests that wait for humans or in the queue, by the entry that made each.
    pub fn requests(&self) -> &BTreeMap<Seq, Request> {
        &self.requests
    }

    /// The last changes to land, oldest first.
    pub fn landings(&self) -> &VecDeque<Trace> {
        &self.landings
    }

    /// Who landed the last changes, oldest first.
    pub fn recent_changes(&self) -> &VecDeque<RecentChange> {
        &self.recent_changes
    }

    /// The one of those that the entry `change` proposed.
    pub fn recent_change(&self, change: Seq) -> Option<&RecentChange> {
        self.recent_changes.iter().rfind(|it| it.change == change)
    }

    /// The tests that were last seen to flake, oldest first.
    pub fn flaky_tests(&self) -> &VecDeque<FlakyTest> {
        &self.flaky
    }

    /// The tests that a human has excused from passing.
    pub fn quarantine(&self) -> &BTreeSet<Line> {
        &self.quarantine
    }

    /// The unfinished tasks, and the last to finish.
    pub fn tasks(&self) -> &BTreeMap<TaskId, Task> {
        &self.tasks
    }

    /// The enrolled workers, by the entry that asked for each.
    pub fn workers(&self) -> &BTreeMap<Seq, Worker> {
        &self.workers
    }

    /// The entry that answered a recent request.
    pub fn answered(&self, request: &Token) -> Option<Seq> {
        self.answered.get(request).copied()
    }

    /// Whether content from outside has entered the session.
    pub fn is_tainted(&self, session: SessionId) -> bool {
        self.sessions.get(&session).is_some_and(|session| session.tainted_by.is_some())
    }
}

/// What it takes to notice that a later change undoes this one.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Trace {
    /// The proposal's entry.
    pub change: Seq,
    /// The commit that it became.
    pub commit: ObjectId,
    /// Trunk before that commit.
    pub parent: ObjectId,
    /// One of its symbols, which whatever undoes it must touch.
    pub witness: SymbolId,
}

/// A request that waits: any kind for humans, a change also for the queue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Request {
    /// Who asked.
    pub actor: Actor,
    /// For what.
    pub op: Op,
    /// Its facts, if it is a change.
    pub facts: Option<ProposalFacts>,
    /// What it waits for.
    pub stage: Stage,
    /// When it entered that stage.
    pub since_ms: Millis,
    /// The hash of the entry that made it, or that last escalated it. An approval names this.
    pub entry: Hash,
    /// That entry's reasons, which are what approvers saw.
    pub reasons: Vec<Reason>,
    /// Who has approved.
    pub approvers: BTreeSet<Name>,
    /// The policy under which it was last judged.
    pub policy_seq: Seq,
    /// The `change.hold` that has it wait for another trunk or policy.
    pub held_by: Option<Seq>,
}

impl Request {
    /// The proposal and its facts, if it is a change.
    pub fn change(&self) -> Option<(&Proposal, &ProposalFacts)> {
        self.op.proposal().zip(self.facts.as_ref())
    }

    /// The paths that it changes.
    pub fn paths(&self) -> Vec<&RepoPath> {
        self.facts.iter().flat_map(|facts| facts.delta.paths()).collect()
    }

    /// How many humans must approve it in all.
    pub fn approvals_needed(&self) -> u32 {
        Reason::approvals_asked(&self.reasons)
    }
}

/// What a request waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Humans.
    Pending,
    /// The merge queue.
    Queued,
}
