//! "State", less what only facts and refs depend on, and the terms that are defined on it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter;

use crate::policy::Policy;
use crate::reasons::{asks_for, may_be_omitted};
use crate::record::{
    Actor, Authorization, Facts, Grant, HumanKey, LeaseRequest, Negotiation, Operation,
    ProposalFacts,
};
use crate::sessions::Sessions;
use crate::tasks::{Task, Worker};
use crate::values::{Format, Hash, Path, Relation, Symbol, TaskId, WorkerId};

#[derive(Default)]
pub struct State {
    pub next_seq: u64,
    pub head: Hash,
    pub time_ms: u64,
    pub format: Format,
    pub id: Hash,
    pub daemon_key: String,
    pub trunk: String,
    pub policy: Policy,
    pub policy_seq: u64,
    pub humans: BTreeMap<String, HumanKey>,
    pub recovery_keys: BTreeMap<String, HumanKey>,
    /// Empty in format 1.
    pub authorized_keys: BTreeMap<String, Authorization>,
    pub frozen: bool,
    pub sessions: Sessions,
    pub leases: BTreeMap<Symbol, Lease>,
    pub interests: Vec<Interest>,
    pub requests: BTreeMap<u64, Request>,
    /// Oldest first, each with its seq. Empty in format 1.
    pub failed: VecDeque<(u64, Request)>,
    /// The pending changes that await a `change.check`. Empty in format 1.
    pub unchecked: BTreeSet<u64>,
    pub reverts: Vec<(u64, Vec<Symbol>)>,
    /// Every log has them, but no rule of format 1 reads them.
    pub recent_changes: VecDeque<RecentChange>,
    /// Empty in format 1, as `quarantine` is.
    pub flaky: BTreeMap<String, FlakyTest>,
    pub quarantine: BTreeSet<String>,
    /// Empty in format 1, as `tasks` is.
    pub workers: BTreeMap<WorkerId, Worker>,
    pub tasks: BTreeMap<TaskId, Task>,
    pub nonces: BTreeSet<(u64, String)>,
    pub answered: BTreeSet<String>,
    /// The same ids, oldest first.
    pub answered_in_order: VecDeque<String>,
}

impl State {
    pub fn is_initialized(&self) -> bool {
        self.next_seq > 0
    }

    /// The most approvals that anything can ask for.
    pub fn cap(&self) -> u64 {
        self.policy.settings.cap(self.humans.len())
    }

    pub fn request_at(&self, seq: u64, stage: Stage) -> Option<&Request> {
        self.requests.get(&seq).filter(|request| request.stage == stage)
    }

    pub fn failed_request(&self, seq: u64) -> Option<&Request> {
        self.failed.iter().find(|(failed, _)| *failed == seq).map(|(_, request)| request)
    }

    pub fn is_flaky_on_trunk(&self, test: &str) -> bool {
        self.flaky.get(test).is_some_and(|flaky| flaky.is_on_trunk)
    }

    pub fn lineage(&self, id: &str) -> Vec<&Session> {
        let parent = |session: &&Session| self.sessions.get(session.parent.as_ref()?);
        // A false decision that is folded can make a session its own ancestor.
        iter::successors(self.sessions.get(id), parent).take(self.sessions.len()).collect()
    }

    pub fn descends(&self, id: &str, ancestor: &str) -> bool {
        self.lineage(id).iter().any(|session| session.id() == ancestor)
    }

    /// The sessions that descend from one of `ids`, those included.
    pub fn descendants<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Vec<&Session> {
        let mut found = BTreeMap::new();
        let mut to_visit: Vec<_> = ids.into_iter().filter_map(|id| self.sessions.get(id)).collect();
        while let Some(session) = to_visit.pop() {
            if found.insert(session.id(), session).is_none() {
                to_visit.extend(self.sessions.children(session.id()));
            }
        }
        found.into_values().collect()
    }

    pub fn family(&self, id: &str) -> Vec<&Session> {
        self.descendants(self.lineage(id).last().map(|root| root.id()))
    }

    pub fn workspace_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.sessions.get(id).map_or(id, |session| session.workspace.as_str())
    }

    pub fn share_workspace(&self, a: &str, b: &str) -> bool {
        a == b || self.workspace_of(a) == self.workspace_of(b)
    }

    pub fn live_leases(&self, now: u64) -> impl Iterator<Item = (&Symbol, &Lease)> {
        self.leases.iter().filter(move |(_, lease)| now < lease.until_ms)
    }

    /// The leases in the files of `symbols`. No other is related to any of them.
    pub fn leases_near<'a>(
        &self,
        symbols: impl IntoIterator<Item = &'a Symbol>,
    ) -> Vec<(&Symbol, &Lease)> {
        let paths: BTreeSet<_> = symbols.into_iter().map(|symbol| &symbol.path).collect();
        let mut near = Vec::new();
        for path in paths {
            let from_path = self.leases.range(Symbol::before(path)..);
            near.extend(from_path.take_while(|(leased, _)| leased.path == *path));
        }
        near
    }

    pub fn live_leases_near<'a>(
        &self,
        symbols: impl IntoIterator<Item = &'a Symbol>,
        now: u64,
    ) -> impl Iterator<Item = (&Symbol, &Lease)> {
        self.leases_near(symbols).into_iter().filter(move |(_, lease)| now < lease.until_ms)
    }

    pub fn line(&self, now: u64) -> impl Iterator<Item = &Interest> {
        self.interests.iter().filter(move |interest| interest.is_live(now))
    }

    pub fn interest_of(&self, session: &str, now: u64) -> Option<&Interest> {
        self.line(now).find(|interest| interest.session == session)
    }

    /// The interest that `session` answers with a `give` or a `decline`.
    pub fn asker(&self, session: &str, answer: &Negotiation, now: u64) -> Option<&Interest> {
        self.interest_of(answer.to.as_deref().filter(|to| *to != session)?, now)
    }
}

pub struct Session {
    pub grant: Grant,
    pub parent: Option<String>,
    pub workspace: String,
    pub until_ms: u64,
    pub is_ended: bool,
    pub is_revoked: bool,
    pub tainted_by: Option<String>,
    pub observation: Observation,
    pub has_unwatched_past: bool,
    pub writes: BTreeMap<Path, Write>,
    pub recent: Vec<u64>,
    /// The seq of its last `change.propose`, or of the last in the workspace that it resumed.
    pub last_proposal: Option<u64>,
    /// The seq of the last change of its workspace to land.
    pub last_landing: Option<u64>,
}

impl Session {
    pub fn id(&self) -> &str {
        &self.grant.session
    }

    pub fn is_tainted(&self) -> bool {
        self.tainted_by.is_some()
    }

    pub fn is_live(&self, now: u64) -> bool {
        !self.is_ended && now < self.until_ms
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Observation {
    Unobserved,
    Hooks,
    HooksSandbox,
    Isolated,
}

/// Whether a hook saw the writes to a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Seen,
    /// With the seq of the last report of a write that no hook saw.
    Unseen(u64),
}

pub struct Lease {
    pub session: String,
    pub intent: String,
    pub since_ms: u64,
    pub ttl_ms: u64,
    pub until_ms: u64,
    pub until_landed: bool,
}

pub struct Interest {
    pub session: String,
    pub request: LeaseRequest,
    pub since_ms: u64,
    pub until_ms: u64,
    pub turn_ms: u64,
    pub reserved_until_ms: u64,
}

impl Interest {
    pub fn end_ms(&self) -> u64 {
        self.until_ms.min(self.reserved_until_ms)
    }

    pub fn is_live(&self, now: u64) -> bool {
        now < self.end_ms()
    }

    /// Those of `symbols` that it wants.
    pub fn wanted<'a>(
        &self,
        symbols: impl IntoIterator<Item = &'a Symbol>,
    ) -> BTreeSet<&'a Symbol> {
        Relation::Competes.select(symbols, self.request.symbols())
    }

    pub fn wants_any<'a>(&self, symbols: impl IntoIterator<Item = &'a Symbol>) -> bool {
        Relation::Competes.any(symbols, self.request.symbols())
    }

    /// Its request, cut down to the items that a `give` of `symbols` hands over.
    pub fn gift(&self, symbols: &[Symbol]) -> LeaseRequest {
        let mut gift = self.request.clone();
        let given = Relation::Competes.select(self.request.symbols(), symbols);
        gift.items.retain(|item| given.contains(&item.symbol));
        gift
    }
}

pub struct RecentChange {
    /// That of the proposal.
    pub seq: u64,
    /// When it landed.
    pub time_ms: u64,
    /// A human's change has none.
    pub workspace: Option<String>,
}

pub struct FlakyTest {
    /// The oldest has the lowest.
    pub place: u64,
    pub is_on_trunk: bool,
}

#[derive(Clone)]
pub struct Request {
    pub actor: Actor,
    pub op: Operation,
    /// Only a proposal's are kept.
    pub facts: Option<Facts>,
    pub stage: Stage,
    pub since_ms: u64,
    pub entry: Hash,
    pub reasons: Vec<String>,
    pub approvers: BTreeSet<String>,
    pub policy_seq: u64,
    pub is_held: bool,
}

impl Request {
    /// Its facts, if it is a change.
    pub fn change(&self) -> Option<&ProposalFacts> {
        self.facts.as_ref()?.of_proposal()
    }

    /// Each symbol of its `edits`, `adds` and `deletes`, if it is a change.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.change().into_iter().flat_map(|facts| facts.delta.symbols())
    }

    pub fn has_seen(&self, reasons: &[String], format: Format) -> bool {
        let is_count =
            |reason: &str| reason.starts_with("approvals=") || reason == "approvals_capped";
        reasons.iter().all(|reason| {
            is_count(reason)
                || self.reasons.contains(reason)
                || (format >= Format::Two && may_be_omitted(reason, &self.reasons))
        })
    }

    pub fn answers(&self, reasons: &[String], approvals: u64, format: Format) -> bool {
        self.has_seen(reasons, format) && asks_for(reasons) <= approvals
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Pending,
    Queued,
}
