//! What each entry does to the state. It trusts the recorded decision, and never fails.

pub(crate) mod leases;
pub(crate) mod requests;
pub(crate) mod sessions;

use super::limits::{
    ENDED_SESSION_MEMORY, LANDINGS_MAX, REQUEST_IDS_MAX, REVERT_MEMORY, SIGNATURE_LIFETIME,
};
use super::rules_of;
use crate::{Entry, Hash, Line, Op, Outcome, Reason, Stage, State};

pub(crate) fn fold(mut state: State, entry: &Entry, hash: Hash) -> State {
    state.next_seq = entry.seq.next();
    state.head = hash;
    state.time_ms = entry.time_ms;
    state.format = entry.format;
    remember_request(&mut state, entry);
    sessions::count_request(&mut state, entry);
    if let (Op::DaemonResume { stopped_ms }, Outcome::Allow) = (&entry.op, entry.decision.outcome) {
        leases::make_up_for(&mut state, *stopped_ms);
    }
    // Before the effects, or a renewal would bring an expired lease back.
    leases::forget_expired(&mut state);
    rules_of(entry.format).observe(&mut state, entry);
    match entry.decision.outcome {
        Outcome::Allow => allowed(&mut state, entry),
        Outcome::Escalate => requests::escalated(&mut state, entry),
        Outcome::Deny => requests::denied(&mut state, entry),
    }
    rules_of(entry.format).settle(&mut state, entry);
    leases::update_line(&mut state);
    forget_expired(&mut state);
    state
}

fn remember_request(state: &mut State, entry: &Entry) {
    if let Some(signature) = &entry.human {
        state.nonces.insert((signature.time_ms, signature.nonce.clone()));
    }
    if let Some(id) = &entry.request {
        state.answered.insert(id.clone(), entry.seq);
        state.answered_order.push_back(id.clone());
    }
    if state.answered_order.len() > REQUEST_IDS_MAX
        && let Some(oldest) = state.answered_order.pop_front()
    {
        state.answered.remove(&oldest);
    }
}

fn forget_expired(state: &mut State) {
    let now = state.time_ms;
    while state.nonces.first().is_some_and(|(time, _)| *time + SIGNATURE_LIFETIME <= now) {
        state.nonces.pop_first();
    }
    while state.reverts.front().is_some_and(|(time, _)| *time + REVERT_MEMORY <= now) {
        state.reverts.pop_front();
    }
    state.landings.drain(..state.landings.len().saturating_sub(LANDINGS_MAX));
    state.recent_changes.drain(..state.recent_changes.len().saturating_sub(LANDINGS_MAX));
    let old = state.sessions.by_end().take_while(|(end, _)| *end + ENDED_SESSION_MEMORY <= now);
    // A waiting request is judged again under the grants of its session and of those above it.
    let is_needed = |id| {
        let mut askers = state.requests.values().filter_map(|request| request.actor.session());
        askers.any(|asker| state.descends(asker, id))
    };
    for id in old.map(|(_, id)| id).filter(|id| !is_needed(*id)).collect::<Vec<_>>() {
        state.sessions.remove(id);
    }
}

fn allowed(state: &mut State, entry: &Entry) {
    let rules = rules_of(entry.format);
    match &entry.op {
        Op::ChangePropose(_) | Op::ImportExternal { .. } => {
            requests::wait(state, entry, Stage::Queued)
        }
        Op::RefUnmediated { name, found } if entry.decision.reasons.contains(&Reason::Frozen) => {
            state
                .frozen
                .get_or_insert_with(|| Line::flatten(&format!("somebody else moved {name}")));
            state.strays.insert(name.clone(), *found);
        }
        Op::Approve { request, .. } => {
            if let Some(released) = requests::approve(state, entry, *request) {
                rules.take_effect(state, *request, &released.actor, &released.op);
            }
        }
        op => rules.take_effect(state, entry.seq, &entry.actor, op),
    }
    if let Some(session) = entry.actor.session() {
        leases::renew(state, session);
    }
}
