//! The checks of `lease.*` and `negotiate`, and the freedom check.

use super::Case;
use super::sessions::check_lifetime;
use crate::reasons::Findings;
use crate::record::{LeaseRequest, Negotiation, Op, Step};
use crate::state::{Hold, Interest};
use crate::values::Symbol;

impl Case<'_> {
    pub(super) fn check_interest(&self, request: &LeaseRequest, found: &mut Findings) {
        found.deny_if(request.items.is_empty(), "empty");
        check_lifetime(request.ttl_ms, self.settings.lease_ttl_ms_max, found);
        for symbol in request.symbols() {
            self.check_path(&symbol.path, found);
            self.check_symbol(symbol, found);
        }
    }

    pub(super) fn check_acquisition(&self, request: &LeaseRequest, found: &mut Findings) {
        self.check_interest(request, found);
        for symbol in request.symbols() {
            self.check_freedom(symbol, found);
        }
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
        for reserved in ahead.request.symbols() {
            let is_contested = request.symbols().any(|symbol| symbol.competes(reserved))
                && !self.state.is_shared(&reserved.path);
            found.deny_if(is_contested, format!("lease_reserved:{reserved}:{holder}"));
        }
    }

    pub(super) fn check_release(&self, symbols: &[Symbol], found: &mut Findings) {
        found.deny_if(symbols.is_empty(), "empty");
        let interest = self.actor.session().and_then(|own| self.state.interest_of(own, self.now));
        for symbol in symbols {
            let frees_something = self.own_leases().any(|leased| symbol.covers(leased))
                || interest.is_some_and(|interest| interest.wants(symbol));
            let is_shared = self.state.is_shared(&symbol.path);
            found.deny_if(!frees_something && !is_shared, format!("not_held:{symbol}"));
        }
    }

    pub(super) fn check_negotiation(&self, negotiation: &Negotiation, found: &mut Findings) {
        found.deny_if(negotiation.symbols.is_empty(), "empty");
        let Some(own) = self.actor.session() else { return };
        match negotiation.step {
            Step::Ask => self.check_asking(own, &negotiation.symbols, found),
            Step::Give | Step::Decline => self.check_reply(own, negotiation, found),
        }
    }

    fn check_asking(&self, own: &str, symbols: &[Symbol], found: &mut Findings) {
        for symbol in symbols {
            self.check_path(&symbol.path, found);
            self.check_symbol(symbol, found);
            let is_free = self.state.holds_in_the_way(own, symbol, self.now).is_empty();
            found.deny_if(is_free, format!("not_held:{symbol}"));
        }
    }

    fn check_reply(&self, own: &str, reply: &Negotiation, found: &mut Findings) {
        let asker = self.state.asker(own, reply, self.now);
        for symbol in &reply.symbols {
            let is_held = self.own_leases().any(|leased| leased.competes(symbol));
            found.deny_if(!is_held, format!("not_held:{symbol}"));
            let is_asked = asker.is_some_and(|asker| asker.wants(symbol));
            found.deny_if(!is_asked, format!("not_asked:{symbol}"));
        }
        let Some(asker) = asker.filter(|_| reply.step == Step::Give) else { return };
        for symbol in asker.gift(&reply.symbols).symbols() {
            for hold in self.state.holds_in_the_way(&asker.session, symbol, self.now) {
                let is_given_up = hold.is_lease() && hold.session == own;
                found.deny_if(!is_given_up, self.lease_held(&hold));
            }
        }
    }

    pub(super) fn check_freedom(&self, symbol: &Symbol, found: &mut Findings) {
        let Some(own) = self.actor.session() else { return };
        let heeds_leases_alone = self.is_recheck && matches!(self.op.fields, Op::ChangePropose(_));
        for hold in self.state.holds_in_the_way(own, symbol, self.now) {
            found.deny_if(hold.is_lease() || !heeds_leases_alone, self.lease_held(&hold));
        }
    }

    /// The symbols of the session's live leases; for a human, of all live leases.
    pub(super) fn own_leases(&self) -> impl Iterator<Item = &Symbol> {
        self.state
            .live_leases(self.now)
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
