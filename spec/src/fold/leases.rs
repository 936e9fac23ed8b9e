//! "Taking leases", and what else an entry does to a lease or an interest.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Item, LeaseRequest, Negotiation, Step};
use crate::sessions::Sessions;
use crate::state::{Interest, Lease, State};
use crate::values::time::{MINUTE, NEVER, after};
use crate::values::{Relation, Symbol};

const ASKING_TTL_MS: u64 = 10 * MINUTE;

pub fn take(state: &mut State, session: &str, request: &LeaseRequest, since_ms: u64) {
    let Some(until_ms) = expiry(state, session, request.ttl_ms) else { return };
    let symbols: Vec<_> = request.symbols().filter(|symbol| !symbol.is_imports()).collect();
    for (&symbol, since_ms) in symbols.iter().zip(since_times(state, &symbols, since_ms)) {
        let lease = Lease {
            session: session.to_owned(),
            intent: request.intent.clone(),
            since_ms,
            ttl_ms: request.ttl_ms,
            until_ms,
            until_landed: request.until_landed,
        };
        state.leases.insert(symbol.clone(), lease);
    }
    for interest in state.interests.iter_mut().filter(|interest| interest.session == session) {
        let taken = Relation::CoveredBy.select(interest.request.symbols(), request.symbols());
        let left = interest.request.items.iter().filter(|item| !taken.contains(&item.symbol));
        interest.request.items = left.cloned().collect();
    }
    state.interests.retain(|interest| !interest.request.items.is_empty());
}

/// The `since_ms` of the lease on each of `symbols`. They are set in order, so each also inherits
/// from those before it that it competes with.
fn since_times(state: &State, symbols: &[&Symbol], since_ms: u64) -> Vec<u64> {
    let taken: BTreeSet<_> = symbols.iter().copied().collect();
    let mut rivals = taken.clone();
    rivals.extend(state.leases_near(taken.iter().copied()).into_iter().map(|(leased, _)| leased));
    let blocks = Relation::Competes.blocks(taken, rivals);

    // Each block keeps the earliest time of its rivals, which its heirs read.
    let earliest = vec![Cell::new(since_ms); blocks.len()];
    let mut read_by = BTreeMap::<_, Vec<_>>::new();
    let mut lowered_by = BTreeMap::<_, Vec<_>>::new();
    for ((heirs, rivals), time) in blocks.into_iter().zip(&earliest) {
        let leases = rivals.iter().filter_map(|rival| state.leases.get(rival));
        time.set(leases.map(|lease| lease.since_ms).fold(since_ms, u64::min));
        for heir in heirs {
            read_by.entry(heir).or_default().push(time);
        }
        for rival in rivals {
            lowered_by.entry(rival).or_default().push(time);
        }
    }
    let mut times = Vec::new();
    for symbol in symbols {
        let inherited = read_by.get(symbol).into_iter().flatten().map(|time| time.get());
        let own_ms = inherited.fold(since_ms, u64::min);
        for time in lowered_by.get(symbol).into_iter().flatten() {
            time.set(time.get().min(own_ms));
        }
        times.push(own_ms);
    }
    times
}

/// Removes and returns each lease that `may_go` and is so related to one of `symbols`.
pub fn remove<'a>(
    state: &mut State,
    relation: Relation,
    symbols: impl IntoIterator<Item = &'a Symbol>,
    may_go: impl Fn(&Lease) -> bool,
) -> Vec<Lease> {
    let symbols: Vec<_> = symbols.into_iter().collect();
    let near = state.leases_near(symbols.iter().copied());
    let leased = near.into_iter().filter(|(_, lease)| may_go(lease)).map(|(leased, _)| leased);
    let going: Vec<_> = relation.select(leased, symbols).into_iter().cloned().collect();
    going.iter().filter_map(|leased| state.leases.remove(leased)).collect()
}

/// Has the lease on each symbol end by the time beside it.
pub fn shorten(state: &mut State, ends: Vec<(Symbol, u64)>) {
    for (leased, end_ms) in ends {
        if let Some(lease) = state.leases.get_mut(&leased) {
            lease.until_ms = lease.until_ms.min(end_ms);
        }
    }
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
    remove(state, Relation::CoveredBy, symbols, |it| session.is_none_or(|own| it.session == own));
    state.interests.retain(|it| session != Some(&it.session) || !it.wants_any(symbols));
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
    let Some(asker) = state.asker(session, reply, state.time_ms) else { return };
    let (asker, gift) = (asker.session.clone(), asker.gift(&reply.symbols));
    let given = remove(state, Relation::Competes, gift.symbols(), |it| it.session == session);
    let since_ms = given.iter().map(|lease| lease.since_ms).fold(state.time_ms, u64::min);
    take(state, &asker, &gift, since_ms);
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

fn expiry(state: &State, session: &str, ttl_ms: u64) -> Option<u64> {
    Some(after(state.time_ms, ttl_ms).min(state.sessions.get(session)?.until_ms))
}

fn end_of(sessions: &Sessions, id: &str) -> u64 {
    sessions.get(id).map_or(NEVER, |session| session.until_ms)
}
