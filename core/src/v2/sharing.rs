//! What format 2 changes about leases: shared text needs none, a name can have one, and the line for
//! them is first come, first served.

use std::collections::BTreeSet;

use crate::steps::holdings::{self, Obstacle, Way};
use crate::steps::{Case, Moment, fold};
use crate::{
    Findings, Interest, Lease, LeaseRequest, Millis, Op, Policy, Reason, RepoPath, Request, Seq,
    SessionId, Stage, State, SymbolId,
};

impl Policy {
    /// Whether everybody may add to the file at `path` without a lease, in a log of format 2.
    pub fn shares(&self, path: &RepoPath) -> bool {
        self.config_v2().sharing.paths.guards(path)
    }
}

impl<'a> Moment<'a> {
    /// Whether the file is shared text for a change that waits.
    pub(super) fn is_shared(self, request: &Request, path: &RepoPath) -> bool {
        let later = request.actor.session().and_then(|it| self.state.later_facts.get(&it));
        self.policy.shares(path) || later.is_some_and(|it| it.unions.contains(path))
    }

    /// Whether a waiting change pins something that competes with `symbol`.
    pub(super) fn uses(self, request: &Request, symbol: &SymbolId) -> bool {
        let mut used = request.facts.iter().flat_map(|facts| facts.delta.symbols_near(symbol));
        used.any(|it| it.competes(symbol)) && !self.is_shared(request, symbol.path())
    }

    fn leases_of(self, session: SessionId) -> impl Iterator<Item = (&'a SymbolId, &'a Lease)> {
        self.state.leases(self.now).filter(move |(_, lease)| lease.session == session)
    }

    /// Whether `hold`, which is another workspace's, keeps `asker` from `wanted`.
    pub(super) fn is_in_the_way(
        self,
        hold: &Obstacle,
        asker: SessionId,
        wanted: &SymbolId,
    ) -> bool {
        let Some((_, change)) = hold.change else { return !self.policy.shares(wanted.path()) };
        let was_first = || {
            (self.state.interests(self.now))
                .any(|it| it.session == asker && it.wants(wanted) && is_behind(change, it))
        };
        !self.is_shared(change, wanted.path()) && !was_first()
    }

    /// The changes that wait for a lease of `holder`, who was there first and must be able to finish.
    pub(super) fn changes_behind(self, holder: SessionId) -> BTreeSet<Seq> {
        let held: Vec<_> = self.leases_of(holder).map(|(symbol, _)| symbol).collect();
        let waits = |change| held.iter().any(|symbol| self.uses(change, symbol));
        self.state.requests.iter().filter(|(_, it)| waits(it)).map(|(seq, _)| *seq).collect()
    }

    /// Whether it waits for a change that waits for a human. That may take all night, so others go past it.
    pub(super) fn is_stalled(self, interest: &Interest) -> bool {
        let way = Way::of(self, Some(interest.session));
        let mut holds = interest.request.symbols().flat_map(|wanted| way.obstacles(wanted));
        holds.any(|hold| hold.change.is_some_and(|(_, it)| it.stage == Stage::Pending))
    }

    /// Whether `session` must let `interest` go first, though its turn has not come.
    pub(super) fn yields_to(self, session: SessionId, interest: &Interest) -> bool {
        !self.state.share_workspace(session, interest.session)
            && !self.leases_of(session).any(|(symbol, _)| interest.wants(symbol))
            && !self.is_stalled(interest)
    }
}

/// Whether a queued change got in line no earlier than `interest` did.
pub(super) fn is_behind(change: &Request, interest: &Interest) -> bool {
    change.stage == Stage::Queued && change.got_in_line() && interest.since_ms <= change.since_ms
}

/// Takes back what format 1 has found against shared text and names.
pub(super) fn excuse(case: &Case, found: &mut Findings) {
    let symbols: Vec<&SymbolId> = match case.op {
        Op::LeaseAcquire(it) | Op::LeaseInterest(it) => it.symbols().collect(),
        Op::Negotiate(it) => it.symbols.iter().collect(),
        _ => Vec::new(),
    };
    let files: BTreeSet<_> =
        symbols.iter().filter(|it| !it.is_name()).map(|it| it.path()).collect();
    let is_release = matches!(case.op, Op::LeaseRelease { .. });
    found.denials.retain(|reason| match reason {
        Reason::ScopePath(path) => files.contains(path),
        Reason::ScopeSymbol(symbol) => !symbol.is_name(),
        Reason::NotHeld(symbol) => !(is_release && case.ctx.policy.shares(symbol.path())),
        Reason::LeaseReserved(holding) => !case.ctx.policy.shares(holding.symbol.path()),
        _ => true,
    });
}

/// Denies what somebody further ahead in the line waits for.
pub(super) fn check_turn(case: &Case, request: &LeaseRequest, found: &mut Findings) {
    let (Some(own), moment) = (case.actor.session(), case.moment()) else { return };
    let line = || case.state.interests(moment.now);
    let is_refused = found.denials.iter().any(|reason| reason.holder().is_some());
    if is_refused || line().any(|it| it.session == own && it.turn_ms <= moment.now) {
        return;
    }
    for ahead in line().take_while(|it| it.session != own) {
        let wanted = request.symbols().flat_map(|it| ahead.competing(it));
        let mut wanted = wanted.filter(|it| !moment.policy.shares(it.path())).peekable();
        if wanted.peek().is_some() && moment.yields_to(own, ahead) {
            let holding =
                |it| holdings::holding(case.state, it, ahead.session, &ahead.request.intent);
            found.denials.extend(wanted.map(holding).map(Reason::LeaseReserved));
        }
    }
}

pub(super) fn acquire(state: &mut State, own: SessionId, request: &LeaseRequest) {
    let (moment, mut request) = (state.moment(state.time_ms), request.clone());
    // Going from one lease to the next does not restart the time that others wait.
    let is_awaited = |symbol| {
        state.interests.iter().any(|it| it.session != own && it.wants(symbol))
            || state.requests.values().any(|it| {
                it.actor.session().is_some_and(|it| !state.share_workspace(it, own))
                    && moment.uses(it, symbol)
            })
    };
    let awaited = moment.leases_of(own).filter(|(symbol, _)| is_awaited(symbol));
    let since_ms = awaited.map(|(_, lease)| lease.since_ms).fold(state.time_ms, Millis::min);
    let shared: BTreeSet<_> =
        request.symbols().filter(|it| state.policy.shares(it.path())).cloned().collect();
    request.items.retain(|item| !shared.contains(&item.symbol));
    for interest in state.interests.iter_mut().filter(|it| it.session == own) {
        interest.request.items.retain(|item| !shared.contains(&item.symbol));
    }
    fold::leases::acquire(state, own, &request, since_ms);
}
