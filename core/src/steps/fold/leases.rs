//! Leases, and the line of those who wait for them.

use std::collections::BTreeSet;

use crate::steps::limits::ASKED_LEASE_TTL;
use crate::steps::{holdings, rules_of};
use crate::{
    Interest, Lease, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Millis, Negotiation,
    SessionId, State, Step, SymbolId,
};

pub(crate) fn forget_expired(state: &mut State) {
    let now = state.time_ms;
    state.leases.retain(|_, lease| now < lease.until_ms);
    state.interests.retain(|it| now < it.until_ms.min(it.reserved_until_ms));
}

/// When something that a session takes now for `ttl_ms` ends.
fn expiry(state: &State, session: SessionId, ttl_ms: Millis) -> Millis {
    (state.time_ms + ttl_ms)
        .min(state.sessions.get(&session).map(|it| it.until_ms).unwrap_or_default())
}

pub(crate) fn acquire(
    state: &mut State,
    session: SessionId,
    request: &LeaseRequest,
    since_ms: Millis,
) {
    for LeaseItem { symbol, kind } in request.items.iter().filter(|it| !it.symbol.is_imports()) {
        // Asking again, also for more or for less, does not restart the time that others wait.
        let near = symbol.kin().flat_map(|kin| state.leases.range(kin));
        let own = near.filter(|(held, _)| held.competes(symbol));
        let lease = Lease {
            session,
            set: request.set,
            kind: *kind,
            intent: request.intent.clone(),
            since_ms: own.map(|(_, lease)| lease.since_ms).fold(since_ms, Millis::min),
            ttl_ms: request.ttl_ms,
            until_ms: expiry(state, session, request.ttl_ms),
            until_landed: request.until_landed,
        };
        state.leases.insert(symbol.clone(), lease);
    }
    for interest in state.interests.iter_mut().filter(|it| it.session == session) {
        let got = request.sorted_symbols();
        let is_got = |symbol: &SymbolId| symbol.kin_in(&got).any(|got| got.covers(symbol));
        interest.request.items.retain(|it| !is_got(&it.symbol));
    }
    state.interests.retain(|interest| !interest.request.items.is_empty());
}

/// A human, who has no session, frees anybody's.
pub(crate) fn release(state: &mut State, own: Option<SessionId>, symbols: &BTreeSet<SymbolId>) {
    state.leases.retain(|held, lease| {
        own.is_some_and(|own| own != lease.session)
            || !held.kin_in(symbols).any(|symbol| symbol.covers(held))
    });
    state.interests.retain(|it| Some(it.session) != own || !symbols.iter().any(|s| it.wants(s)));
}

pub(crate) fn renew(state: &mut State, id: SessionId) {
    state.sessions.update(id, |session| session.active_ms = state.time_ms);
    let Some(session) = state.sessions.get(&id) else { return };
    let renewed = |ttl_ms| (state.time_ms + ttl_ms).min(session.until_ms);
    for lease in state.leases.values_mut().filter(|lease| lease.session == id) {
        lease.until_ms = renewed(lease.ttl_ms);
    }
    for interest in state.interests.iter_mut().filter(|interest| interest.session == id) {
        interest.until_ms = renewed(interest.request.ttl_ms);
    }
}

/// Stops the leases' clocks for the time since `stopped_ms`, in which nobody could renew one.
pub(crate) fn make_up_for(state: &mut State, stopped_ms: Millis) {
    let lost = state.time_ms.since(stopped_ms);
    let extend = |until_ms: &mut Millis, session| {
        if let Some(session) = state.sessions.get(session).filter(|_| stopped_ms < *until_ms) {
            *until_ms = (*until_ms + lost).min(session.until_ms);
        }
    };
    for lease in state.leases.values_mut() {
        extend(&mut lease.until_ms, &lease.session);
    }
    for interest in &mut state.interests {
        extend(&mut interest.until_ms, &interest.session);
        extend(&mut interest.reserved_until_ms, &interest.session);
        interest.since_ms = interest.since_ms + lost;
        interest.turn_ms = interest.turn_ms + lost;
    }
}

/// A session that asks again for the same symbols keeps its place.
pub(crate) fn get_in_line(state: &mut State, session: SessionId, mut request: LeaseRequest) {
    request.items.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    let wanted: BTreeSet<&SymbolId> = request.symbols().collect();
    state.interests.retain(|it| {
        it.session != session || it.request.symbols().collect::<BTreeSet<_>>() == wanted
    });
    if !state.interests.iter().any(|interest| interest.session == session) {
        let (since_ms, until_ms) = (state.time_ms, expiry(state, session, request.ttl_ms));
        let (turn_ms, reserved_until_ms) = (Millis::NEVER, Millis::NEVER);
        state.interests.push(Interest {
            session,
            request,
            since_ms,
            until_ms,
            turn_ms,
            reserved_until_ms,
        });
    }
}

pub(crate) fn negotiate(state: &mut State, own: SessionId, negotiation: &Negotiation) {
    let Negotiation { step, symbols, to, message } = negotiation;
    match step {
        Step::Ask => {
            let items =
                symbols.iter().map(|it| LeaseItem { symbol: it.clone(), kind: LeaseKind::Edit });
            let request = LeaseRequest {
                set: LeaseSetId::default(),
                items: items.collect(),
                intent: message.clone(),
                ttl_ms: ASKED_LEASE_TTL,
                until_landed: true,
            };
            get_in_line(state, own, request);
        }
        Step::Give => {
            let Some(asker) = state.interests.iter().find(|it| Some(it.session) == *to) else {
                return;
            };
            let (asker, mut request) = (asker.session, asker.request.clone());
            request.items.retain(|item| item.symbol.competes_with_any(symbols));
            let wanted = request.sorted_symbols();
            let given = (state.leases)
                .extract_if(.., |held, it| it.session == own && held.competes_with_any(&wanted));
            // Two sessions that pass a lease back and forth do not keep a third waiting longer.
            let since_ms = given.map(|(_, lease)| lease.since_ms).fold(state.time_ms, Millis::min);
            acquire(state, asker, &request, since_ms);
        }
        Step::Decline => {}
    }
}

/// Shortens the leases that others have waited for too long, and works out whose turn comes when.
/// The times go in the state, since a lease that expires frees its symbol without any entry.
pub(crate) fn update_line(state: &mut State) {
    let (now, policy) = (state.time_ms, state.policy.clone());
    let settings = &policy.config().leases;
    for interest in &state.interests {
        let kin = interest.request.symbols().flat_map(|it| it.kin().map(move |kin| (it, kin)));
        for (wanted, kin) in kin {
            for (held, lease) in state.leases.range_mut(kin) {
                if lease.session != interest.session && held.competes(wanted) {
                    let contended_ms = interest.since_ms.max(lease.since_ms);
                    lease.until_ms = lease
                        .until_ms
                        .min(contended_ms + Millis::minutes(settings.contended_minutes_max));
                }
            }
        }
    }
    let (moment, rules) = (state.moment(now), rules_of(state.format));
    let mut line: Vec<Interest> = Vec::new();
    for mut interest in state.interests.iter().cloned() {
        let way = holdings::Way::of(moment, Some(interest.session));
        let holds = interest.request.symbols().flat_map(|wanted| way.obstacles(wanted));
        let mut turn_ms =
            holds.map(|hold| hold.until_ms).max().unwrap_or(interest.turn_ms.min(now));
        for ahead in line.iter().filter(|it| it.request.symbols().any(|it| interest.wants(it))) {
            let gone_ms = ahead.reserved_until_ms.min(ahead.until_ms);
            if ahead.turn_ms <= turn_ms.max(now) || rules.yields_to(moment, interest.session, ahead)
            {
                turn_ms = turn_ms.max(gone_ms);
            }
        }
        interest.turn_ms = turn_ms;
        interest.reserved_until_ms = turn_ms + Millis::seconds(settings.reservation_seconds.max(1));
        line.push(interest);
    }
    state.interests = line;
}
