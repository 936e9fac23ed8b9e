//! The checks of `lease.*` and `negotiate`, and the freedom check.

use super::Case;
use super::sessions::check_lifetime;
use crate::holds::Hold;
use crate::reasons::Findings;
use crate::record::{LeaseRequest, Negotiation, Op, Step};
use crate::state::Interest;
use crate::values::{Relation, Symbol};

impl Case<'_> {
    pub(super) fn check_interest(&self, request: &LeaseRequest, found: &mut Findings) {
        found.deny_if(request.items.is_empty(), "empty");
        check_lifetime(request.ttl_ms, self.settings.lease_ttl_ms_max, found);
        self.check_paths(request.symbols().map(|symbol| &symbol.path), found);
        self.check_symbols(&request.symbols().collect::<Vec<_>>(), found);
        if let Some(own) = self.actor.session() {
            self.check_lease_count(own, request, found);
        }
    }

    pub(super) fn check_acquisition(&self, request: &LeaseRequest, found: &mut Findings) {
        self.check_interest(request, found);
        self.check_freedom(&request.symbols().collect::<Vec<_>>(), found);
        let due = self.state.line(self.now).filter(|interest| interest.turn_ms <= self.now);
        for ahead in due.take_while(|interest| self.actor.session() != Some(&interest.session)) {
            self.check_reserved(request, ahead, found);
        }
        self.check_yielding(request, found);
    }

    pub(super) fn check_reserved(
        &self,
        request: &LeaseRequest,
        ahead: &Interest,
        found: &mut Findings,
    ) {
        let holder = self.describe_holder(&ahead.session, &ahead.request.intent);
        for reserved in Relation::Competes.select(ahead.request.symbols(), request.symbols()) {
            let is_shared = self.state.is_shared(&reserved.path);
            found.deny_if(!is_shared, format_args!("lease_reserved:{reserved}:{holder}"));
        }
    }

    pub(super) fn check_release(&self, symbols: &[Symbol], found: &mut Findings) {
        found.deny_if(symbols.is_empty(), "empty");
        let interest = self.actor.session().and_then(|own| self.state.interest_of(own, self.now));
        let mut freeing = Relation::Covers.select(symbols, self.own_leases_near(symbols));
        freeing.extend(interest.into_iter().flat_map(|interest| interest.wanted(symbols)));
        for symbol in symbols.iter().filter(|symbol| !freeing.contains(symbol)) {
            found.deny_if(!self.state.is_shared(&symbol.path), format_args!("not_held:{symbol}"));
        }
    }

    pub(super) fn check_negotiation(&self, negotiation: &Negotiation, found: &mut Findings) {
        found.deny_if(negotiation.symbols.is_empty(), "empty");
        self.check_gift_count(negotiation, found);
        let Some(own) = self.actor.session() else { return };
        match negotiation.step {
            Step::Ask => self.check_asking(own, &negotiation.symbols, found),
            Step::Give | Step::Decline => self.check_reply(own, negotiation, found),
        }
    }

    fn check_asking(&self, own: &str, symbols: &[Symbol], found: &mut Findings) {
        self.check_paths(symbols.iter().map(|symbol| &symbol.path), found);
        self.check_symbols(&symbols.iter().collect::<Vec<_>>(), found);
        let blocked = self.state.in_the_way(own, symbols, self.now).blocked;
        for symbol in symbols {
            found.deny_if(!blocked.contains(symbol), format_args!("not_held:{symbol}"));
        }
    }

    fn check_reply(&self, own: &str, reply: &Negotiation, found: &mut Findings) {
        let symbols = &reply.symbols;
        let asker = self.state.asker(own, reply, self.now);
        let held = Relation::Competes.select(symbols, self.own_leases_near(symbols));
        let asked = asker.map(|asker| asker.wanted(symbols)).unwrap_or_default();
        for symbol in symbols {
            found.deny_if(!held.contains(symbol), format_args!("not_held:{symbol}"));
            found.deny_if(!asked.contains(symbol), format_args!("not_asked:{symbol}"));
        }
        let Some(asker) = asker.filter(|_| reply.step == Step::Give) else { return };
        let gift = asker.gift(symbols);
        for hold in self.state.in_the_way(&asker.session, gift.symbols(), self.now).holds {
            let is_given_up = hold.is_lease() && hold.session == own;
            found.deny_if(!is_given_up, self.lease_held(&hold));
        }
    }

    /// The freedom check of each.
    pub(super) fn check_freedom(&self, symbols: &[&Symbol], found: &mut Findings) {
        let Some(own) = self.actor.session() else { return };
        let heeds_leases_alone = self.is_recheck && matches!(self.op.fields, Op::ChangePropose(_));
        for hold in self.state.in_the_way(own, symbols.iter().copied(), self.now).holds {
            found.deny_if(hold.is_lease() || !heeds_leases_alone, self.lease_held(&hold));
        }
    }

    /// The symbols of the session's live leases in the files of `symbols`; for a human, of all.
    pub(super) fn own_leases_near<'s>(
        &self,
        symbols: impl IntoIterator<Item = &'s Symbol>,
    ) -> impl Iterator<Item = &Symbol> {
        self.state
            .live_leases_near(symbols, self.now)
            .filter(|(_, lease)| self.actor.session().is_none_or(|own| lease.session == own))
            .map(|(symbol, _)| symbol)
    }

    fn lease_held(&self, hold: &Hold<'_>) -> String {
        format!("lease_held:{}:{}", hold.symbol, self.describe_holder(hold.session, hold.intent))
    }

    pub(super) fn describe_holder(&self, session: &str, intent: &str) -> String {
        let is_tainted = self.state.sessions.get(session).is_some_and(|holder| holder.is_tainted());
        format!("{session}:{}", if is_tainted { "" } else { intent })
    }
}
