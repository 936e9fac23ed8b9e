//! The terms with which format 2 says who waits for whom. Format 1 has none of them.

use crate::reasons::code;
use crate::state::{Hold, Interest, Lease, Request, Stage, State};
use crate::values::{Format, Symbol};

impl State {
    /// Whether a hold that format 1 puts in the way of the session's symbol is not in its way.
    pub fn lets_pass(&self, hold: &Hold<'_>, session: &str, symbol: &Symbol, now: u64) -> bool {
        if self.format < Format::Two {
            return false;
        }
        let Some(change) = hold.change else { return self.is_shared(&symbol.path) };
        let came_first =
            |interest: &Interest| interest.wants(symbol) && interest.since_ms <= change.since_ms;
        change.change().is_some_and(|facts| self.is_shared_for(&symbol.path, facts))
            // The change may be waiting for this session, which must not wait for it in turn.
            || self.leased_by(session, now).any(|leased| self.uses(change, leased))
            || (change.stage == Stage::Queued
                && got_in_line(change)
                && self.interest_of(session, now).is_some_and(came_first))
    }

    pub fn yields_to(&self, session: &str, interest: &Interest, now: u64) -> bool {
        self.format >= Format::Two
            && !self.share_workspace(session, &interest.session)
            && !self.leased_by(session, now).any(|leased| interest.wants(leased))
            && !self.is_stalled(interest, now)
    }

    /// The leases that must end before the change lands.
    pub fn leases_ahead(&self, change: &Request, now: u64) -> Vec<(&Symbol, &Lease)> {
        let Some(author) = change.actor.session().filter(|_| self.format >= Format::Two) else {
            return Vec::new();
        };
        self.live_leases(now)
            .filter(|(leased, _)| self.uses(change, leased))
            .filter(|(_, lease)| !self.share_workspace(author, &lease.session))
            .filter(|(leased, lease)| !self.is_spent(leased, lease))
            .collect()
    }

    pub fn is_awaited(&self, leased: &Symbol, lease: &Lease, now: u64) -> bool {
        self.line(now).any(|interest| interest.session != lease.session && interest.wants(leased))
            || self.users_of(leased).any(|author| !self.share_workspace(author, &lease.session))
    }

    fn is_spent(&self, leased: &Symbol, lease: &Lease) -> bool {
        self.users_of(leased).any(|author| self.share_workspace(author, &lease.session))
    }

    /// Whether the interest waits for a change that in turn waits for a human.
    fn is_stalled(&self, interest: &Interest, now: u64) -> bool {
        let symbols = interest.request.symbols();
        symbols
            .flat_map(|symbol| self.holds_in_the_way(&interest.session, symbol, now))
            .any(|hold| hold.change.is_some_and(|change| change.stage == Stage::Pending))
    }

    /// The session of each agent's change that uses the symbol, at either stage.
    fn users_of(&self, symbol: &Symbol) -> impl Iterator<Item = &str> {
        let changes = self.requests.values().filter(move |change| self.uses(change, symbol));
        changes.filter_map(|change| change.actor.session())
    }

    fn leased_by(&self, session: &str, now: u64) -> impl Iterator<Item = &Symbol> {
        let leases = self.live_leases(now).filter(move |(_, lease)| lease.session == session);
        leases.map(|(leased, _)| leased)
    }
}

fn got_in_line(change: &Request) -> bool {
    change.reasons.iter().any(|reason| code(reason) == "in_line")
}
