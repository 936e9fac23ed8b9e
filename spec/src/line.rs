//! The terms with which format 2 says who waits for whom. Format 1 has none of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::holds::Hold;
use crate::reasons::code;
use crate::state::{Interest, Lease, Request, Stage, State};
use crate::values::{Format, Relation, Symbol};

impl State {
    /// Those of the session's symbols that a hold of the change can be in the way of.
    pub fn not_let_pass<'a>(
        &self,
        change: &Request,
        session: &str,
        symbols: &[&'a Symbol],
        now: u64,
    ) -> Vec<&'a Symbol> {
        let Some(facts) = change.change().filter(|_| self.format >= Format::Two) else {
            return symbols.to_vec();
        };
        // The change may be waiting for this session, which must not wait for it in turn.
        let leased = self.leased_near(session, change.symbols(), now);
        if Relation::Competes.any(leased, self.unshared_symbols(change)) {
            return Vec::new();
        }
        let earlier = self.interest_of(session, now).filter(|interest| {
            change.stage == Stage::Queued
                && got_in_line(change)
                && interest.since_ms <= change.since_ms
        });
        let wanted = earlier.map(|it| it.wanted(symbols.iter().copied())).unwrap_or_default();
        let passes =
            |symbol: &Symbol| wanted.contains(symbol) || self.is_shared_for(&symbol.path, facts);
        symbols.iter().copied().filter(|symbol| !passes(symbol)).collect()
    }

    /// Whether the session yields to the interest, provided that it is not stalled.
    pub fn would_yield_to(&self, session: &str, interest: &Interest, now: u64) -> bool {
        self.format >= Format::Two
            && !self.share_workspace(session, &interest.session)
            && !interest.wants_any(self.leased_near(session, interest.request.symbols(), now))
    }

    pub fn is_stalled(&self, interest: &Interest, now: u64) -> bool {
        let found = self.in_the_way(&interest.session, interest.request.symbols(), now);
        found.holds.iter().any(Hold::stalls)
    }

    /// The leases that must end before the change lands.
    pub fn leases_ahead(&self, change: &Request, now: u64) -> Vec<(&Symbol, &Lease)> {
        let Some(author) = change.actor.session().filter(|_| self.format >= Format::Two) else {
            return Vec::new();
        };
        let mut leases: Vec<_> = self
            .live_leases_near(change.symbols(), now)
            .filter(|(_, lease)| !self.share_workspace(author, &lease.session))
            .collect();
        let leased = leases.iter().map(|(leased, _)| *leased);
        let used = Relation::Competes.select(leased, self.unshared_symbols(change));
        leases.retain(|(leased, _)| used.contains(leased));
        let spent = self.spent(&leases);
        leases.retain(|(leased, _)| !spent.contains(leased));
        leases
    }

    /// The session's live leases that others wait for.
    pub fn awaited_leases(&self, session: &str, now: u64) -> Vec<&Lease> {
        let own = self.live_leases(now).filter(|(_, lease)| lease.session == session);
        let interests = self.line(now).filter(|interest| interest.session != session);
        let changes = self.requests.values().filter(|change| {
            change.actor.session().is_some_and(|author| !self.share_workspace(author, session))
        });
        let needed = interests
            .flat_map(|interest| interest.request.symbols())
            .chain(changes.flat_map(|change| self.unshared_symbols(change)));
        let awaited = Relation::Competes.select(own.map(|(leased, _)| leased), needed);
        awaited.into_iter().filter_map(|leased| self.leases.get(leased)).collect()
    }

    /// The symbols of those leases that a change of their own workspace uses.
    fn spent<'a>(&self, leases: &[(&'a Symbol, &'a Lease)]) -> BTreeSet<&'a Symbol> {
        let mut by_workspace = BTreeMap::<_, Vec<_>>::new();
        for &(leased, lease) in leases {
            by_workspace.entry(self.workspace_of(&lease.session)).or_default().push(leased);
        }
        let mut spent = BTreeSet::new();
        for (workspace, leased) in by_workspace {
            let changes = self.requests.values().filter(|change| {
                change.actor.session().is_some_and(|author| self.workspace_of(author) == workspace)
            });
            let changed = changes.flat_map(|change| self.unshared_symbols(change));
            spent.extend(Relation::Competes.select(leased, changed));
        }
        spent
    }

    /// The symbols of the session's live leases in the files of `symbols`.
    fn leased_near<'a>(
        &self,
        session: &str,
        symbols: impl IntoIterator<Item = &'a Symbol>,
        now: u64,
    ) -> Vec<&Symbol> {
        let leases = self.live_leases_near(symbols, now);
        leases.filter(|(_, lease)| lease.session == session).map(|(leased, _)| leased).collect()
    }
}

fn got_in_line(change: &Request) -> bool {
    change.reasons.iter().any(|reason| code(reason) == "in_line")
}
