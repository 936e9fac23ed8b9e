//! The holds, and which of them are in a session's way.

use std::collections::BTreeSet;

use crate::state::{Request, Stage, State};
use crate::values::time::{NEVER, after};
use crate::values::{Relation, Symbol};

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

    /// Whether an interest that waits for it waits for a human.
    pub fn stalls(&self) -> bool {
        self.change.is_some_and(|change| change.stage == Stage::Pending)
    }
}

/// What keeps a session from having some symbols.
#[derive(Default)]
pub struct InTheWay<'a> {
    /// Each hold that is in the way of one of the symbols.
    pub holds: Vec<Hold<'a>>,
    /// Each of the symbols that has a hold in its way.
    pub blocked: BTreeSet<&'a Symbol>,
}

impl<'a> InTheWay<'a> {
    /// Adds holds that are in the way of whichever of `symbols` they compete with.
    fn add(&mut self, mut holds: Vec<Hold<'a>>, symbols: impl IntoIterator<Item = &'a Symbol>) {
        let mut contested = BTreeSet::new();
        for (held, blocked) in Relation::Competes.blocks(holds.iter().map(|it| it.symbol), symbols)
        {
            contested.extend(held);
            self.blocked.extend(blocked);
        }
        holds.retain(|hold| contested.contains(hold.symbol));
        self.holds.append(&mut holds);
    }
}

impl State {
    pub fn in_the_way<'a>(
        &'a self,
        session: &str,
        symbols: impl IntoIterator<Item = &'a Symbol>,
        now: u64,
    ) -> InTheWay<'a> {
        let symbols: Vec<_> = symbols.into_iter().collect();
        let mut found = InTheWay::default();
        let leases = self
            .live_leases_near(symbols.iter().copied(), now)
            .filter(|(_, lease)| !self.share_workspace(&lease.session, session))
            .map(|(symbol, lease)| Hold {
                symbol,
                session: &lease.session,
                intent: &lease.intent,
                end_ms: lease.until_ms,
                change: None,
            });
        found.add(leases.collect(), symbols.iter().copied().filter(|it| !self.is_shared(&it.path)));

        let paths: BTreeSet<_> = symbols.iter().map(|symbol| &symbol.path).collect();
        for change in self.requests.values() {
            let mut pins = self.pins_against(session, change, now);
            pins.retain(|pin| paths.contains(&pin.symbol.path));
            if !pins.is_empty() {
                found.add(pins, self.not_let_pass(change, session, &symbols, now));
            }
        }
        found
    }

    /// The holds of a waiting change, unless it is of the session's own workspace.
    fn pins_against<'a>(&self, other: &str, request: &'a Request, now: u64) -> Vec<Hold<'a>> {
        let (Some(session), Some(proposal), Some(facts), false) =
            (request.actor.session(), request.op.proposal(), request.change(), request.is_held)
        else {
            return Vec::new();
        };
        let end_ms = match request.stage {
            Stage::Queued => NEVER,
            Stage::Pending => after(request.since_ms, self.policy.settings.pin_ms),
        };
        if end_ms <= now || self.share_workspace(session, other) {
            return Vec::new();
        }
        let change = Some(request);
        let pin = |symbol| Hold { symbol, session, intent: &proposal.intent, end_ms, change };
        facts.delta.symbols().map(pin).collect()
    }
}
