//! A finished change that meets another session's lease is kept, and lands when the way is free.

use std::collections::BTreeMap;

use super::sharing::is_behind;
use crate::steps::{Case, Moment, holdings, verdict};
use crate::{
    Decision, Entry, Facts, Findings, Format, Holding, Integration, Lease, Millis, Op, Outcome,
    Reason, Request, Seq, Stage, State, SymbolId,
};

impl Request {
    /// Whether it was queued without all its leases.
    pub fn got_in_line(&self) -> bool {
        self.reasons.iter().any(|reason| matches!(reason, Reason::InLine(_)))
    }
}

impl State {
    /// The queued changes that must wait at `time_ms`, each with who is ahead of it: the holders of
    /// leases and, if it got in line, those who did so earlier.
    pub fn changes_in_line(&self, time_ms: Millis) -> BTreeMap<Seq, Vec<Holding>> {
        let (moment, mut line) = (self.moment(time_ms), BTreeMap::new());
        if self.format < Format::V2 || (self.leases.is_empty() && self.interests.is_empty()) {
            return line;
        }
        for (seq, change) in self.requests.iter().filter(|(_, it)| it.stage == Stage::Queued) {
            let leases = moment.leases_ahead(change).into_iter();
            let mut ahead: Vec<_> =
                leases.map(|(symbol, it)| (symbol, it.session, &it.intent)).collect();
            for interest in self.interests(time_ms).filter(|it| is_behind(change, it)) {
                let used = interest.request.symbols().find(|it| moment.uses(change, it));
                let used = used.filter(|_| !moment.is_stalled(interest));
                ahead.extend(used.map(|it| (it, interest.session, &interest.request.intent)));
            }
            for earlier in line.keys().filter(|_| change.got_in_line()) {
                let Some(earlier) = self.requests.get(earlier) else { continue };
                let Some((session, (proposal, facts))) =
                    earlier.actor.session().zip(earlier.change())
                else {
                    continue;
                };
                let used = facts.delta.symbols().find(|it| moment.uses(change, it));
                ahead.extend(used.map(|it| (it, session, &proposal.intent)));
            }
            let own = change.actor.session().unwrap_or_default();
            ahead.retain(|(_, session, _)| !self.share_workspace(*session, own));
            let holding =
                |(symbol, session, intent)| holdings::holding(self, symbol, session, intent);
            line.extend(
                (!ahead.is_empty()).then(|| (*seq, ahead.into_iter().map(holding).collect())),
            );
        }
        line
    }

    /// The queued changes that may land at `time_ms`, in the order in which they should.
    pub fn changes_due(&self, time_ms: Millis) -> Vec<(Seq, &Request)> {
        let (moment, line) = (self.moment(time_ms), self.changes_in_line(time_ms));
        let queued = self.requests.iter().filter(|(_, it)| it.stage == Stage::Queued);
        let mut due: Vec<_> = queued.map(|(seq, it)| (*seq, it)).collect();
        due.retain(|(seq, _)| !line.contains_key(seq));
        // A lease would be of no use if those who waited for it went before its holder's change.
        let leased: Vec<&Request> =
            due.iter().map(|it| it.1).filter(|it| !it.got_in_line()).collect();
        due.sort_by_cached_key(|(_, change)| {
            let holders = leased.iter().filter(|other| {
                let mut symbols = other.facts.iter().flat_map(|it| it.delta.symbols());
                change.got_in_line() && symbols.any(|it| moment.uses(change, it))
            });
            (holders.map(|it| it.since_ms).fold(change.since_ms, Millis::max), change.got_in_line())
        });
        due
    }
}

impl<'a> Moment<'a> {
    /// The leases that an agent's change waits for. One whose holder has proposed its work is spent.
    fn leases_ahead(self, change: &Request) -> BTreeMap<&'a SymbolId, &'a Lease> {
        let (state, Some(own)) = (self.state, change.actor.session()) else {
            return BTreeMap::new();
        };
        let is_spent = |symbol, lease: &Lease| {
            state.requests.values().any(|it| {
                it.actor.session().is_some_and(|it| state.share_workspace(it, lease.session))
                    && self.uses(it, symbol)
            })
        };
        let is_ahead = |(symbol, lease): &(&'a SymbolId, &'a Lease)| {
            self.uses(change, symbol)
                && !state.share_workspace(own, lease.session)
                && !is_spent(symbol, lease)
        };
        state.leases(self.now).filter(is_ahead).collect()
    }
}

/// Whether the actor is in line for `symbol`, as `propose --auto` gets when it is refused a lease.
fn awaits(case: &Case, symbol: &SymbolId) -> bool {
    let own =
        case.state.interests(case.ctx.time_ms).find(|it| Some(it.session) == case.actor.session());
    own.is_some_and(|it| {
        it.request.until_landed && it.competing(symbol).any(|it| it.covers(symbol))
    })
}

fn is_shared(case: &Case, symbol: &SymbolId) -> bool {
    let is_union = matches!(case.ctx.facts, Some(Facts::ProposalV2 { later, .. }) if later.unions.contains(symbol.path()));
    is_union || case.ctx.policy.shares(symbol.path())
}

/// Takes back what format 1 has found about a proposal's leases, where it may wait for them.
pub(super) fn excuse(case: &Case, found: &mut Findings) {
    found.denials.retain(|reason| match reason {
        Reason::LeaseMissing(symbol) => !is_shared(case, symbol) && !awaits(case, symbol),
        reason => !matches!(reason, Reason::LeaseHeld(_)),
    });
}

/// Has an allowed proposal name those who hold what it has no lease on.
pub(super) fn name_holders(case: &Case, decision: &mut Decision) {
    let (Some(own), Some(facts)) = (case.actor.session(), case.facts) else { return };
    if case.is_recheck || decision.outcome != Outcome::Allow {
        return;
    }
    let (moment, mut reasons) = (case.moment(), Vec::new());
    let mut lacking = facts.delta.footprint();
    lacking.retain(|it| !is_shared(case, it) && !crate::v1::leases::holds(case, it));
    let way = case.way();
    for wanted in &lacking {
        let holds = way.obstacles(wanted);
        let ahead = case.state.interests(moment.now).take_while(|it| it.session != own);
        let ahead = ahead.flat_map(|it| {
            it.competing(wanted).map(move |symbol| (symbol, it.session, &it.request.intent))
        });
        let holders = holds.map(|it| (it.symbol, it.session, it.intent)).chain(ahead);
        reasons.extend(holders.map(|(symbol, session, intent)| {
            Reason::InLine(holdings::holding(case.state, symbol, session, intent))
        }));
    }
    decision.reasons = verdict::listed(reasons);
}

/// No change lands on a function that another agent is still working on.
pub(super) fn check_landing(case: &Case, integration: &Integration, found: &mut Findings) {
    for change in integration.changes.iter().filter_map(|it| case.state.requests.get(&it.change)) {
        for (symbol, lease) in case.moment().leases_ahead(change) {
            let holding = holdings::holding(case.state, symbol, lease.session, &lease.intent);
            found.deny(Reason::LeaseHeld(holding));
        }
    }
}

/// A proposal takes its session's place in the line, whatever becomes of it.
pub(super) fn observe(state: &mut State, entry: &Entry) {
    let facts = entry.facts.as_ref().and_then(Facts::proposal);
    let (Op::ChangePropose(_), Some(facts)) = (&entry.op, facts) else { return };
    state.interests.retain(|it| {
        Some(it.session) != entry.actor.session()
            || !it.request.until_landed
            || !facts.delta.symbols().any(|symbol| it.wants(symbol))
    });
}

/// Shortens the leases that a change has waited for too long.
pub(super) fn bound_leases(state: &mut State) {
    let moment = state.moment(state.time_ms);
    let longest = Millis::minutes(state.policy.config().leases.contended_minutes_max);
    let mut ends = Vec::new();
    for change in
        state.requests.values().filter(|it| it.stage == Stage::Queued && it.held_by.is_none())
    {
        let end = |lease: &Lease| change.since_ms.max(lease.since_ms) + longest;
        ends.extend(
            moment.leases_ahead(change).into_iter().map(|(symbol, it)| (symbol.clone(), end(it))),
        );
    }
    for (symbol, end) in ends {
        state.leases.entry(symbol).and_modify(|lease| lease.until_ms = lease.until_ms.min(end));
    }
}
