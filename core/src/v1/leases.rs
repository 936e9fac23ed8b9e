//! Step 2 for leases: no two sessions ever hold or pin overlapping symbols.

use std::collections::BTreeSet;

use super::changes::check_path;
use super::{Case, sessions};
use crate::{Findings, Holding, Lease, LeaseRequest, Line, Millis, Reason, Stage, SymbolId};

pub(super) fn check_acquire(case: &Case, request: &LeaseRequest, found: &mut Findings) {
    found.deny_if(request.items.is_empty(), Reason::Empty);
    sessions::check_ttl(request.ttl_ms, case.config().leases.ttl_minutes_max, found);
    for item in &request.items {
        check_path(case, item.symbol.path(), found);
        check_free(case, &item.symbol, found);
    }
}

pub(super) fn check_release(case: &Case, symbols: &BTreeSet<SymbolId>, found: &mut Findings) {
    found.deny_if(symbols.is_empty(), Reason::Empty);
    for symbol in symbols {
        let frees_one = leases_beside(case, symbol).any(|(held, lease)| {
            symbol.covers(held) && case.actor.session().is_none_or(|own| own == lease.session)
        });
        found.deny_if(!frees_one, Reason::NotHeld(symbol.clone()));
    }
}

/// Denies for each lease or pin of another session that overlaps `wanted`.
pub(super) fn check_free(case: &Case, wanted: &SymbolId, found: &mut Findings) {
    let leased = leases_beside(case, wanted).map(|(held, it)| (held, it.session, &it.intent));
    let pin_time = Millis::minutes(case.config().leases.pin_minutes);
    let pinned = (case.state.requests.values())
        // The fix of a red trunk may need the very symbols of a change that waits for it.
        .filter(|it| it.held_by.is_none())
        .filter(|it| it.stage == Stage::Queued || case.ctx.time_ms < it.since_ms + pin_time)
        .filter_map(|request| Some((request.actor.session()?, request.change()?)))
        .flat_map(|(session, (proposal, facts))| {
            facts.delta.symbols_beside(wanted).map(move |used| (used, session, &proposal.intent))
        });

    for (symbol, session, intent) in leased.chain(pinned) {
        let is_shared = symbol.is_imports() || wanted.is_imports();
        if Some(session) != case.actor.session() && !is_shared && symbol.overlaps(wanted) {
            // A tainted agent's words could carry an outsider's orders to the next one.
            let is_tainted = case.state.is_tainted(session);
            let intent = if is_tainted { Line::flatten("") } else { intent.clone() };
            found.deny(Reason::LeaseHeld(Holding { symbol: symbol.clone(), session, intent }));
        }
    }
}

/// Whether the actor's session holds a lease on or around `symbol`.
pub(super) fn holds(case: &Case, symbol: &SymbolId) -> bool {
    leases_beside(case, symbol)
        .any(|(held, lease)| Some(lease.session) == case.actor.session() && held.covers(symbol))
}

fn leases_beside<'a>(
    case: &Case<'a>,
    symbol: &SymbolId,
) -> impl Iterator<Item = (&'a SymbolId, &'a Lease)> + use<'a> {
    let now = case.ctx.time_ms;
    case.state.leases.range(symbol.same_file()).filter(move |(_, lease)| now < lease.until_ms)
}
