//! What keeps a session off a symbol: leases, and the pins of waiting changes.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::{Moment, rules_of};
use crate::{Holding, Line, Millis, Request, Seq, SessionId, Stage, State, SymbolId};

/// A lease or a pin.
pub(crate) struct Obstacle<'a> {
    pub(crate) symbol: &'a SymbolId,
    pub(crate) session: SessionId,
    pub(crate) intent: &'a Line,
    /// The change that pins it; `None` for a lease.
    pub(crate) change: Option<(Seq, &'a Request)>,
    /// When it ends, if no entry ends it first.
    pub(crate) until_ms: Millis,
}

/// The way of one asker to the symbols that it wants.
pub(crate) struct Way<'a> {
    moment: Moment<'a>,
    /// A human has no session.
    asker: Option<SessionId>,
    /// Finding these goes through every lease, so it is done once for all the symbols.
    changes_behind: OnceCell<BTreeSet<Seq>>,
}

impl<'a> Way<'a> {
    pub(crate) fn of(moment: Moment<'a>, asker: Option<SessionId>) -> Self {
        Self { moment, asker, changes_behind: OnceCell::new() }
    }

    /// Every hold that keeps the asker from `wanted`.
    pub(crate) fn obstacles(&self, wanted: &'a SymbolId) -> impl Iterator<Item = Obstacle<'a>> {
        let (moment, rules) = (self.moment, rules_of(self.moment.format));
        competing(moment, wanted).filter(move |hold| {
            self.asker.is_none_or(|asker| {
                let behind = || self.changes_behind.get_or_init(|| rules.behind(moment, asker));
                !moment.state.share_workspace(asker, hold.session)
                    && rules.is_in_the_way(moment, hold, asker, wanted)
                    && hold.change.is_none_or(|(seq, _)| !behind().contains(&seq))
            })
        })
    }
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
    let pinned = (state.requests.iter())
        // The fix of a red trunk may need the very symbols of a change that waits for it.
        .filter(|(_, request)| request.held_by.is_none())
        .filter_map(|(seq, it)| Some((*seq, it, it.actor.session()?, it.change()?)))
        .flat_map(move |(seq, request, session, (proposal, facts))| {
            let until_ms = match request.stage {
                Stage::Queued => Millis::NEVER,
                Stage::Pending => request.since_ms + pin_time,
            };
            let used = facts.delta.symbols_near(wanted);
            used.map(move |symbol| Obstacle {
                symbol,
                session,
                intent: &proposal.intent,
                change: Some((seq, request)),
                until_ms,
            })
        });
    leased.chain(pinned).filter(move |hold| now < hold.until_ms && hold.symbol.competes(wanted))
}
