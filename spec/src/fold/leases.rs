//! "Taking leases", "Updating the line", and all else that changes a lease or an interest.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Item, LeaseRequest, Negotiation, Step};
use crate::state::{Interest, Lease, Session, State};
use crate::values::Symbol;
use crate::values::time::{MINUTE, NEVER, after};

const ASKING_TTL_MS: u64 = 10 * MINUTE;

pub fn take(state: &mut State, session: &str, request: &LeaseRequest, since_ms: u64) {
    let Some(until_ms) = expiry(state, session, request.ttl_ms) else { return };
    for symbol in request.symbols().filter(|symbol| !symbol.is_imports()) {
        let competing = state.leases.iter().filter(|(leased, _)| leased.competes(symbol));
        let lease = Lease {
            session: session.to_owned(),
            intent: request.intent.clone(),
            since_ms: competing.map(|(_, lease)| lease.since_ms).fold(since_ms, u64::min),
            ttl_ms: request.ttl_ms,
            until_ms,
            until_landed: request.until_landed,
        };
        state.leases.insert(symbol.clone(), lease);
    }
    for interest in state.interests.iter_mut().filter(|interest| interest.session == session) {
        let is_taken = |item: &Item| request.symbols().any(|taken| taken.covers(&item.symbol));
        interest.request.items.retain(|item| !is_taken(item));
    }
    state.interests.retain(|interest| !interest.request.items.is_empty());
}

pub fn get_in_line(state: &mut State, session: &str, request: &LeaseRequest) {
    let Some(until_ms) = expiry(state, session, request.ttl_ms) else { return };
    let symbols: BTreeSet<&Symbol> = request.symbols().collect();
    let earlier = state.interest_of(session, state.time_ms);
    if earlier.is_some_and(|earlier| symbols == earlier.request.symbols().collect()) {
        return;
    }
    state.interests.retain(|interest| interest.session != session);
    state.interests.push(Interest {
        session: session.to_owned(),
        request: request.clone(),
        since_ms: state.time_ms,
        until_ms,
        turn_ms: NEVER,
        reserved_until_ms: NEVER,
    });
}

/// A human, who has no session, frees anyone's leases.
pub fn release(state: &mut State, session: Option<&str>, symbols: &[Symbol]) {
    state.leases.retain(|leased, lease| {
        session.is_some_and(|own| lease.session != own)
            || !symbols.iter().any(|symbol| symbol.covers(leased))
    });
    state.interests.retain(|interest| {
        session != Some(&interest.session) || !symbols.iter().any(|symbol| interest.wants(symbol))
    });
}

pub fn negotiate(state: &mut State, session: &str, negotiation: &Negotiation) {
    match negotiation.step {
        Step::Ask => {
            let request = LeaseRequest {
                items: negotiation.symbols.iter().cloned().map(|symbol| Item { symbol }).collect(),
                intent: negotiation.message.clone(),
                ttl_ms: ASKING_TTL_MS,
                until_landed: true,
            };
            get_in_line(state, session, &request);
        }
        Step::Give => give(state, session, negotiation),
        Step::Decline => {}
    }
}

fn give(state: &mut State, session: &str, reply: &Negotiation) {
    let Some(asker) = state.asker(session, reply, state.time_ms).cloned() else { return };
    let gift = asker.gift(&reply.symbols);
    let given = state.leases.extract_if(.., |leased, lease| {
        lease.session == session && gift.symbols().any(|symbol| symbol.competes(leased))
    });
    let since_ms = given.map(|(_, lease)| lease.since_ms).fold(state.time_ms, u64::min);
    take(state, &asker.session, &gift, since_ms);
}

pub fn renew(state: &mut State, session: &str) {
    let (now, end_ms) = (state.time_ms, end_of(&state.sessions, session));
    for lease in state.leases.values_mut().filter(|lease| lease.session == session) {
        lease.until_ms = after(now, lease.ttl_ms).min(end_ms);
    }
    for interest in state.interests.iter_mut().filter(|interest| interest.session == session) {
        interest.until_ms = after(now, interest.request.ttl_ms).min(end_ms);
    }
}

/// Nobody could renew anything while the daemon was stopped.
pub fn give_back_lost_time(state: &mut State, stopped_ms: u64) {
    let lost_ms = state.time_ms.saturating_sub(stopped_ms);
    let extend = |until_ms: &mut u64, session: &str| {
        if *until_ms > stopped_ms {
            *until_ms = after(*until_ms, lost_ms).min(end_of(&state.sessions, session));
        }
    };
    for lease in state.leases.values_mut() {
        extend(&mut lease.until_ms, &lease.session);
    }
    for interest in &mut state.interests {
        extend(&mut interest.until_ms, &interest.session);
        extend(&mut interest.reserved_until_ms, &interest.session);
        interest.since_ms = after(interest.since_ms, lost_ms);
        interest.turn_ms = after(interest.turn_ms, lost_ms);
    }
}

pub fn update_line(state: &mut State) {
    let settings = &state.policy.settings;
    for interest in &state.interests {
        for (leased, lease) in &mut state.leases {
            if lease.session != interest.session && interest.wants(leased) {
                let contended_ms = interest.since_ms.max(lease.since_ms);
                lease.until_ms = lease.until_ms.min(after(contended_ms, settings.contended_ms_max));
            }
        }
    }
    // The state keeps the old times until the end, since they say which interests are live.
    let mut updated = Vec::new();
    for interest in &state.interests {
        let turn_ms = turn(state, interest, &updated);
        let reserved_until_ms = after(turn_ms, settings.reservation_ms);
        updated.push(Interest { turn_ms, reserved_until_ms, ..interest.clone() });
    }
    state.interests = updated;
}

/// The turn of an interest that stands behind those of `before`.
fn turn(state: &State, interest: &Interest, before: &[Interest]) -> u64 {
    let now = state.time_ms;
    let symbols = interest.request.symbols();
    let holds = symbols.flat_map(|symbol| state.holds_in_the_way(&interest.session, symbol, now));
    let mut turn_ms = holds.map(|hold| hold.end_ms).max().unwrap_or(interest.turn_ms.min(now));
    for ahead in before {
        let competes = ahead.request.symbols().any(|symbol| interest.wants(symbol));
        let comes_first = ahead.turn_ms <= turn_ms.max(now);
        if competes && (comes_first || state.yields_to(&interest.session, ahead, now)) {
            turn_ms = turn_ms.max(ahead.end_ms());
        }
    }
    turn_ms
}

fn expiry(state: &State, session: &str, ttl_ms: u64) -> Option<u64> {
    Some(after(state.time_ms, ttl_ms).min(state.sessions.get(session)?.until_ms))
}

fn end_of(sessions: &BTreeMap<String, Session>, id: &str) -> u64 {
    sessions.get(id).map_or(NEVER, |session| session.until_ms)
}
