//! How format 2 keeps the order of the line: for a lease, for a proposal and for a landing.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::{Decision, Findings, Outcome, code, list};
use crate::record::{Landing, LeaseRequest};
use crate::state::Interest;
use crate::values::{Format, Symbol};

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
            if self.state.yields_to(own, ahead, self.now) {
                self.check_reserved(request, ahead, found);
            }
        }
    }

    /// Whether the session's place in line stands in for a lease on the symbol.
    pub(super) fn is_in_line_for(&self, symbol: &Symbol) -> bool {
        self.format >= Format::Two
            && self.own_interest().is_some_and(|Interest { request, .. }| {
                request.until_landed && request.symbols().any(|wanted| wanted.covers(symbol))
            })
    }

    /// "Naming the holders": what replaces the verdict `allow` on an agent's `change.propose`.
    pub(super) fn name_holders(&self) -> Option<Decision> {
        let own = self.actor.session().filter(|_| self.format >= Format::Two)?;
        let facts = self.proposal_facts()?;
        let mut reasons = BTreeSet::new();
        let mut name = |symbol: &Symbol, session: &str, intent: &str| {
            reasons.insert(format!("in_line:{symbol}:{}", self.describe_holder(session, intent)));
        };
        for symbol in facts.delta.footprint().into_iter().filter(|it| self.lacks_lease(it, facts)) {
            for hold in self.state.holds_in_the_way(own, symbol, self.now) {
                name(hold.symbol, hold.session, hold.intent);
            }
            for ahead in self.interests_before(own) {
                for wanted in ahead.request.symbols().filter(|wanted| wanted.competes(symbol)) {
                    name(wanted, &ahead.session, &ahead.request.intent);
                }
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
