//! What keeps a session off a symbol: leases, and the pins of waiting changes.

use crate::policy::Config;
use crate::{Line, Millis, SessionId, Stage, State, SymbolId};

/// A lease or a pin.
pub(crate) struct Obstacle<'a> {
    pub(crate) symbol: &'a SymbolId,
    pub(crate) session: SessionId,
    pub(crate) intent: &'a Line,
    pub(crate) is_lease: bool,
    /// When it ends, if no entry ends it first.
    pub(crate) until_ms: Millis,
}

/// Every hold that competes with `wanted` at `now`.
pub(crate) fn competing<'a>(
    state: &'a State,
    config: &Config,
    now: Millis,
    wanted: &'a SymbolId,
) -> impl Iterator<Item = Obstacle<'a>> + use<'a> {
    let leased =
        wanted.kin().flat_map(|kin| state.leases.range(kin)).map(|(symbol, lease)| Obstacle {
            symbol,
            session: lease.session,
            intent: &lease.intent,
            is_lease: true,
            until_ms: lease.until_ms,
        });
    let pin_time = Millis::minutes(config.leases.pin_minutes);
    let pinned = (state.requests.values())
        // The fix of a red trunk may need the very symbols of a change that waits for it.
        .filter(|request| request.held_by.is_none())
        .filter_map(|request| Some((request, request.actor.session()?, request.change()?)))
        .flat_map(move |(request, session, (proposal, facts))| {
            let until_ms = match request.stage {
                Stage::Queued => Millis::NEVER,
                Stage::Pending => request.since_ms + pin_time,
            };
            let used = facts.delta.symbols_near(wanted);
            used.map(move |symbol| Obstacle {
                symbol,
                session,
                intent: &proposal.intent,
                is_lease: false,
                until_ms,
            })
        });
    leased.chain(pinned).filter(move |hold| now < hold.until_ms && hold.symbol.competes(wanted))
}
