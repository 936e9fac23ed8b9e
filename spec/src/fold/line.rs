//! What "Shared text, names and the line" adds to the folding of leases and interests.

use std::collections::BTreeSet;

use super::leases;
use crate::record::{Entry, Facts, LeaseRequest, Op};
use crate::state::{Stage, State};
use crate::values::Format;
use crate::values::time::after;

/// How a `lease.acquire` takes effect.
pub fn acquire(state: &mut State, session: &str, request: &LeaseRequest) {
    let now = state.time_ms;
    if state.format < Format::Two {
        return leases::take(state, session, request, now);
    }
    let mut request = request.clone();
    let shared = request.items.extract_if(.., |item| state.is_shared(&item.symbol.path));
    let shared: BTreeSet<_> = shared.map(|item| item.symbol).collect();
    for interest in state.interests.iter_mut().filter(|interest| interest.session == session) {
        interest.request.items.retain(|item| !shared.contains(&item.symbol));
    }
    // Whoever keeps others waiting gains no time by taking more.
    let awaited = state.awaited_leases(session, now);
    let since_ms = awaited.iter().map(|lease| lease.since_ms).fold(now, u64::min);
    leases::take(state, session, &request, since_ms);
}

/// A proposal uses up the interest that stood for it, whatever its outcome.
pub fn leave_on_proposal(state: &mut State, entry: &Entry) {
    if entry.format >= Format::Two
        && matches!(entry.op.fields, Op::ChangePropose(_))
        && let Some(session) = entry.actor.session()
        && let Some(facts) = entry.facts.as_ref().and_then(Facts::of_proposal)
    {
        state.interests.retain(|interest| {
            !(interest.session == session
                && interest.request.until_landed
                && interest.wants_any(facts.delta.symbols()))
        });
    }
}

/// A queued change limits the leases ahead of it, as an interest does those that it wants.
pub fn shorten_leases_ahead(state: &mut State) {
    let contended_ms_max = state.policy.settings.contended_ms_max;
    let changes = state.requests.values();
    let mut ends = Vec::new();
    for change in changes.filter(|change| change.stage == Stage::Queued && !change.is_held) {
        for (leased, lease) in state.leases_ahead(change, state.time_ms) {
            let contended_ms = change.since_ms.max(lease.since_ms);
            ends.push((leased.clone(), after(contended_ms, contended_ms_max)));
        }
    }
    leases::shorten(state, ends);
}
