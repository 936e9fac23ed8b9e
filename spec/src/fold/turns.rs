//! "Updating the line".

use super::leases;
use crate::holds::Hold;
use crate::state::{Interest, State};
use crate::values::time::after;

/// What step 2 finds for one interest.
struct Turn {
    turn_ms: u64,
    reserved_until_ms: u64,
    is_stalled: bool,
}

pub fn update_line(state: &mut State) {
    shorten_wanted_leases(state);
    // The state keeps the old times until the end, since they say which interests are live.
    let mut turns = Vec::new();
    for interest in &state.interests {
        turns.push(turn(state, interest, &turns));
    }
    for (interest, turn) in state.interests.iter_mut().zip(turns) {
        interest.turn_ms = turn.turn_ms;
        interest.reserved_until_ms = turn.reserved_until_ms;
    }
}

fn shorten_wanted_leases(state: &mut State) {
    let contended_ms_max = state.policy.settings.contended_ms_max;
    let mut ends = Vec::new();
    for interest in &state.interests {
        let mut others = state.leases_near(interest.request.symbols());
        others.retain(|(_, lease)| lease.session != interest.session);
        let wanted = interest.wanted(others.iter().map(|(leased, _)| *leased));
        for (leased, lease) in others.into_iter().filter(|(leased, _)| wanted.contains(leased)) {
            let contended_ms = interest.since_ms.max(lease.since_ms);
            ends.push((leased.clone(), after(contended_ms, contended_ms_max)));
        }
    }
    leases::shorten(state, ends);
}

/// The turn of an interest, given those of all the interests before it.
fn turn(state: &State, interest: &Interest, before: &[Turn]) -> Turn {
    let now = state.time_ms;
    let holds = state.in_the_way(&interest.session, interest.request.symbols(), now).holds;
    let mut turn_ms = holds.iter().map(|it| it.end_ms).max().unwrap_or(interest.turn_ms.min(now));
    for (ahead, its) in state.interests.iter().zip(before) {
        let end_ms = ahead.until_ms.min(its.reserved_until_ms);
        if turn_ms < end_ms
            && interest.wants_any(ahead.request.symbols())
            && (its.turn_ms <= turn_ms.max(now)
                || (!its.is_stalled && state.would_yield_to(&interest.session, ahead, now)))
        {
            turn_ms = end_ms;
        }
    }
    Turn {
        turn_ms,
        reserved_until_ms: after(turn_ms, state.policy.settings.reservation_ms),
        is_stalled: holds.iter().any(Hold::stalls),
    }
}
