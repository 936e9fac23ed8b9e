//! "State", less what only facts and refs depend on, and the terms that are defined on it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter;

use crate::policy::Policy;
use crate::reasons::{asks_for, may_be_omitted};
use crate::record::{
    Actor, Facts, Grant, HumanKey, LeaseRequest, Negotiation, Operation, ProposalFacts,
};
use crate::tasks::{Task, Worker};
use crate::values::time::{NEVER, after};
use crate::values::{Format, Hash, Path, Symbol, TaskId, WorkerId};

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
    pub frozen: bool,
    pub sessions: BTreeMap<String, Session>,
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
    /// Oldest first. Empty in format 1, as `quarantine` is.
    pub flaky: VecDeque<FlakyTest>,
    pub quarantine: BTreeSet<String>,
    /// Empty in format 1, as `tasks` is.
    pub workers: BTreeMap<WorkerId, Worker>,
    pub tasks: BTreeMap<TaskId, Task>,
    pub nonces: BTreeSet<(u64, String)>,
    pub answered: VecDeque<String>,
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
        self.flaky.iter().any(|flaky| flaky.test == test && flaky.is_on_trunk)
    }

    pub fn lineage(&self, id: &str) -> Vec<&Session> {
        let parent = |session: &&Session| self.sessions.get(session.parent.as_ref()?);
        // A false decision that is folded can make a session its own ancestor.
        iter::successors(self.sessions.get(id), parent).take(self.sessions.len()).collect()
    }

    pub fn descends(&self, id: &str, ancestor: &str) -> bool {
        self.lineage(id).iter().any(|session| session.id() == ancestor)
    }

    /// The sessions that descend from `id`, itself included.
    pub fn descendants(&self, id: &str) -> Vec<&Session> {
        self.sessions.values().filter(|session| self.descends(session.id(), id)).collect()
    }

    pub fn family(&self, id: &str) -> Vec<&Session> {
        self.lineage(id).last().map(|root| self.descendants(root.id())).unwrap_or_default()
    }

    pub fn workspace_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.sessions.get(id).map_or(id, |session| session.workspace.as_str())
    }

    pub fn share_workspace(&self, a: &str, b: &str) -> bool {
        self.workspace_of(a) == self.workspace_of(b)
    }

    pub fn live_leases(&self, now: u64) -> impl Iterator<Item = (&Symbol, &Lease)> {
        self.leases.iter().filter(move |(_, lease)| now < lease.until_ms)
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

    pub fn holds_in_the_way(&self, session: &str, symbol: &Symbol, now: u64) -> Vec<Hold<'_>> {
        let leases = self.leases.iter().map(|(symbol, lease)| Hold {
            symbol,
            session: &lease.session,
            intent: &lease.intent,
            end_ms: lease.until_ms,
            change: None,
        });
        let pins = self.requests.values().flat_map(|request| self.pins(request));
        leases
            .chain(pins)
            .filter(|hold| now < hold.end_ms && hold.symbol.competes(symbol))
            .filter(|hold| !self.share_workspace(hold.session, session))
            .filter(|hold| !self.lets_pass(hold, session, symbol, now))
            .collect()
    }

    /// The holds of a waiting change.
    fn pins<'a>(&self, request: &'a Request) -> Vec<Hold<'a>> {
        let (Some(session), Some(proposal), Some(facts), false) =
            (request.actor.session(), request.op.proposal(), request.change(), request.is_held)
        else {
            return Vec::new();
        };
        let end_ms = match request.stage {
            Stage::Queued => NEVER,
            Stage::Pending => after(request.since_ms, self.policy.settings.pin_ms),
        };
        let change = Some(request);
        let pin = |symbol| Hold { symbol, session, intent: &proposal.intent, end_ms, change };
        facts.delta.symbols().map(pin).collect()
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

#[derive(Clone)]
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

    pub fn wants(&self, symbol: &Symbol) -> bool {
        self.request.symbols().any(|wanted| wanted.competes(symbol))
    }

    /// Its request, cut down to the items that a `give` of `symbols` hands over.
    pub fn gift(&self, symbols: &[Symbol]) -> LeaseRequest {
        let mut gift = self.request.clone();
        gift.items.retain(|item| symbols.iter().any(|given| item.symbol.competes(given)));
        gift
    }
}

pub struct Hold<'a> {
    pub symbol: &'a Symbol,
    pub session: &'a str,
    pub intent: &'a str,
    pub end_ms: u64,
    /// `None` for a lease.
    pub change: Option<&'a Request>,
}

impl Hold<'_> {
    pub fn is_lease(&self) -> bool {
        self.change.is_none()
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
    pub test: String,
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
