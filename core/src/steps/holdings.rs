//! What keeps a session off a symbol: leases, and the pins of waiting changes.

use super::{Moment, rules_of};
use crate::{Holding, Line, Millis, Request, SessionId, Stage, State, SymbolId};

/// A lease or a pin.
pub(crate) struct Obstacle<'a> {
    pub(crate) symbol: &'a SymbolId,
    pub(crate) session: SessionId,
    pub(crate) intent: &'a Line,
    /// The change that pins it; `None` for a lease.
    pub(crate) change: Option<&'a Request>,
    /// When it ends, if no entry ends it first.
    pub(crate) until_ms: Millis,
}

/// Every hold that keeps `asker` from `wanted`. A human has no session.
pub(crate) fn in_the_way<'a>(
    moment: Moment<'a>,
    asker: Option<SessionId>,
    wanted: &'a SymbolId,
) -> impl Iterator<Item = Obstacle<'a>> + use<'a> {
    competing(moment, wanted).filter(move |hold| {
        asker.is_none_or(|asker| {
            !moment.state.share_workspace(asker, hold.session)
                && rules_of(moment.format).is_in_the_way(moment, hold, asker, wanted)
        })
    })
}

/// Names a holder. A tainted agent's words could carry an outsider's orders to the next one.
pub(crate) fn holding(
    state: &State,
    symbol: &SymbolId,
    session: SessionId,
    intent: &Line,
) -> Holding {
    let intent = if state.is_tainted(session) { Line::default() } else { intent.clone() };
    Holding { symbol: symbol.clone(), session, intent }
}

fn competing<'a>(
    Moment { state, policy, now, .. }: Moment<'a>,
    wanted: &'a SymbolId,
) -> impl Iterator<Item = Obstacle<'a>> + use<'a> {
    let leased =
        wanted.kin().flat_map(|kin| state.leases.range(kin)).map(|(symbol, lease)| Obstacle {
            symbol,
            session: lease.session,
            intent: &lease.intent,
            change: None,
            until_ms: lease.until_ms,
        });
    let pin_time = Millis::minutes(policy.config().leases.pin_minutes);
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
                change: Some(request),
                until_ms,
            })
        });
    leased.chain(pinned).filter(move |hold| now < hold.until_ms && hold.symbol.competes(wanted))
}
