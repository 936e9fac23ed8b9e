//! Step 2 for leases: no two sessions ever hold or pin overlapping symbols.

use std::collections::BTreeSet;

use super::{scope, sessions};
use crate::steps::Case;
use crate::steps::holdings::{Way, holding};
use crate::{Findings, Interest, Lease, LeaseRequest, Negotiation, Reason, Step, SymbolId};

/// What must hold both for taking leases and for waiting for them.
pub(super) fn check_request(case: &Case, request: &LeaseRequest, found: &mut Findings) {
    found.deny_if(request.items.is_empty(), Reason::Empty);
    sessions::check_ttl(request.ttl_ms, case.config().leases.ttl_minutes_max, found);
    request.symbols().for_each(|symbol| check_scope(case, symbol, found));
}

fn check_scope(case: &Case, symbol: &SymbolId, found: &mut Findings) {
    scope::check_path(case, symbol.path(), found);
    scope::check_symbol(case, symbol, found);
}

pub(super) fn check_acquire(case: &Case, request: &LeaseRequest, found: &mut Findings) {
    check_request(case, request, found);
    let now = case.ctx.time_ms;
    // Those behind the actor in the line cannot keep it from its own turn.
    let ahead = case
        .state
        .interests(now)
        .take_while(|it| Some(it.session) != case.actor.session() || now < it.turn_ms);
    let due: Vec<&Interest> = ahead.filter(|it| it.turn_ms <= now).collect();
    let way = case.way();
    for wanted in request.symbols() {
        check_free(case, &way, wanted, found);
        for interest @ Interest { session, request, .. } in &due {
            for symbol in interest.competing(wanted) {
                found.deny(Reason::LeaseReserved(holding(
                    case.state,
                    symbol,
                    *session,
                    &request.intent,
                )));
            }
        }
    }
}

pub(super) fn check_release(case: &Case, symbols: &BTreeSet<SymbolId>, found: &mut Findings) {
    found.deny_if(symbols.is_empty(), Reason::Empty);
    let may_free = |holder| case.actor.session().is_none_or(|own| own == holder);
    for symbol in symbols {
        let frees_lease = leases_beside(case, symbol)
            .any(|(held, it)| symbol.covers(held) && may_free(it.session));
        let leaves_line = (case.state.interests(case.ctx.time_ms))
            .any(|it| Some(it.session) == case.actor.session() && it.wants(symbol));
        found.deny_if(!frees_lease && !leaves_line, Reason::NotHeld(symbol.clone()));
    }
}

pub(super) fn check_negotiation(case: &Case, negotiation: &Negotiation, found: &mut Findings) {
    let Negotiation { step, symbols, to, .. } = negotiation;
    found.deny_if(symbols.is_empty(), Reason::Empty);
    let is_actors = |session| Some(session) == case.actor.session();
    let asker = (case.state.interests(case.ctx.time_ms))
        .find(|it| Some(it.session) == *to && !is_actors(it.session));
    let way = case.way();
    for symbol in symbols {
        if *step == Step::Ask {
            check_scope(case, symbol, found);
            found.deny_if(way.obstacles(symbol).next().is_none(), Reason::NotHeld(symbol.clone()));
            continue;
        }
        let is_held = leases_beside(case, symbol)
            .any(|(held, it)| is_actors(it.session) && held.competes(symbol));
        found.deny_if(!is_held, Reason::NotHeld(symbol.clone()));
        found.deny_if(asker.is_none_or(|it| !it.wants(symbol)), Reason::NotAsked(symbol.clone()));
    }
    if let Some(asker) = asker.filter(|_| *step == Step::Give) {
        check_gift(case, asker, symbols, found);
    }
}

/// Once the giver's leases are gone, nothing may stand in the asker's way: not even the giver's pins.
fn check_gift(case: &Case, asker: &Interest, given: &BTreeSet<SymbolId>, found: &mut Findings) {
    let way = Way::of(case.moment(), Some(asker.session));
    for wanted in asker.request.symbols().filter(|it| it.competes_with_any(given)) {
        for hold in way.obstacles(wanted) {
            if hold.change.is_some() || Some(hold.session) != case.actor.session() {
                found.deny(Reason::LeaseHeld(holding(
                    case.state,
                    hold.symbol,
                    hold.session,
                    hold.intent,
                )));
            }
        }
    }
}

/// Denies for each lease or pin of another workspace that competes with `wanted`.
pub(super) fn check_free(case: &Case, way: &Way, wanted: &SymbolId, found: &mut Findings) {
    // Between two changes that both wait, it is the merge that decides.
    let heeds_pins = !(case.is_recheck && case.op.proposal().is_some());
    for hold in way.obstacles(wanted).filter(|hold| hold.change.is_none() || heeds_pins) {
        found.deny(Reason::LeaseHeld(holding(case.state, hold.symbol, hold.session, hold.intent)));
    }
}

/// Whether the actor's session holds a lease on or around `symbol`.
pub(crate) fn holds(case: &Case, symbol: &SymbolId) -> bool {
    leases_beside(case, symbol)
        .any(|(held, lease)| Some(lease.session) == case.actor.session() && held.covers(symbol))
}

fn leases_beside<'a>(
    case: &Case<'a>,
    symbol: &SymbolId,
) -> impl Iterator<Item = (&'a SymbolId, &'a Lease)> + use<'a> {
    let now = case.ctx.time_ms;
    let leases = &case.state.leases;
    symbol.kin().flat_map(|kin| leases.range(kin)).filter(move |(_, lease)| now < lease.until_ms)
}
