//! How format 2 keeps the order of the line: for a lease, for a proposal and for a landing.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::{Decision, Findings, Outcome, code, list};
use crate::record::{Landing, LeaseRequest};
use crate::state::Interest;
use crate::values::{Format, Relation, Symbol};

impl Case<'_> {
    /// The last check of a `lease.acquire`. Nobody yields in format 1.
    pub(super) fn check_yielding(&self, request: &LeaseRequest, found: &mut Findings) {
        let Some(own) = self.actor.session() else { return };
        let is_blocked =
            found.denials.iter().any(|it| matches!(code(it), "lease_held" | "lease_reserved"));
        let is_due = self.own_interest().is_some_and(|interest| interest.turn_ms <= self.now);
        if is_blocked || is_due {
            return;
        }
        for ahead in self.interests_before(own) {
            if ahead.wants_any(request.symbols())
                && self.state.would_yield_to(own, ahead, self.now)
                && !self.state.is_stalled(ahead, self.now)
            {
                self.check_reserved(request, ahead, found);
            }
        }
    }

    /// Those of `symbols` for which the session's place in line stands in for a lease.
    pub(super) fn in_line_for<'s>(&self, symbols: &[&'s Symbol]) -> BTreeSet<&'s Symbol> {
        match self.own_interest() {
            Some(Interest { request, .. })
                if self.format >= Format::Two && request.until_landed =>
            {
                Relation::CoveredBy.select(symbols.iter().copied(), request.symbols())
            }
            _ => BTreeSet::new(),
        }
    }

    /// "Naming the holders": what replaces the verdict `allow` on an agent's `change.propose`.
    pub(super) fn name_holders(&self) -> Option<Decision> {
        let own = self.actor.session().filter(|_| self.format >= Format::Two)?;
        let facts = self.proposal_facts()?;
        let mut reasons = BTreeSet::new();
        let mut name = |symbol: &Symbol, session: &str, intent: &str| {
            reasons.insert(format!("in_line:{symbol}:{}", self.describe_holder(session, intent)));
        };
        let unleased = self.unleased(&facts.delta.footprint(), facts);
        for hold in self.state.in_the_way(own, unleased.iter().copied(), self.now).holds {
            name(hold.symbol, hold.session, hold.intent);
        }
        for Interest { session, request, .. } in self.interests_before(own) {
            for wanted in Relation::Competes.select(request.symbols(), unleased.iter().copied()) {
                name(wanted, session, &request.intent);
            }
        }
        Some(Decision { outcome: Outcome::Allow, reasons: list(&reasons) })
    }

    /// The part of a `change.integrate` before the first. No lease is ahead in format 1.
    pub(super) fn check_leases_ahead(&self, items: &[Landing], found: &mut Findings) {
        for change in items.iter().filter_map(|item| self.state.requests.get(&item.change)) {
            for (leased, lease) in self.state.leases_ahead(change, self.now) {
                let holder = self.describe_holder(&lease.session, &lease.intent);
                found.deny(format!("lease_held:{leased}:{holder}"));
            }
        }
    }

    fn own_interest(&self) -> Option<&Interest> {
        self.state.interest_of(self.actor.session()?, self.now)
    }

    /// The whole line, if the session is not in it.
    fn interests_before(&self, session: &str) -> impl Iterator<Item = &Interest> {
        self.state.line(self.now).take_while(move |interest| interest.session != session)
    }
}
