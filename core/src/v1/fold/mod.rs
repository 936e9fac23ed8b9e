//! What each entry does to the state. It trusts the recorded decision, and never fails.

mod leases;
mod requests;
mod sessions;

use super::limits::{
    ENDED_SESSION_MEMORY, LANDINGS_MAX, REQUEST_IDS_MAX, REVERT_MEMORY, SIGNATURE_LIFETIME,
};
use crate::{Actor, Entry, Hash, Line, Op, Outcome, Policy, Reason, Seq, Stage, State};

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
    match entry.decision.outcome {
        Outcome::Allow => allowed(&mut state, entry),
        Outcome::Escalate => requests::escalated(&mut state, entry),
        Outcome::Deny => requests::denied(&mut state, entry),
    }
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
    let old = state.sessions.iter().filter(|(_, it)| it.until_ms + ENDED_SESSION_MEMORY <= now);
    // A waiting request is judged again under the grants of its session and of those above it.
    let is_needed = |id| {
        let mut askers = state.requests.values().filter_map(|request| request.actor.session());
        askers.any(|asker| state.descends(asker, id))
    };
    for id in old.map(|(id, _)| *id).filter(|id| !is_needed(*id)).collect::<Vec<_>>() {
        state.sessions.remove(&id);
    }
}

fn allowed(state: &mut State, entry: &Entry) {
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
                take_effect(state, *request, &released.actor, &released.op);
            }
        }
        op => take_effect(state, entry.seq, &entry.actor, op),
    }
    if let Some(session) = entry.actor.session() {
        leases::renew(state, session);
    }
}

/// Does what the entry `seq` asked for: at once if it was allowed, or on its release.
fn take_effect(state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
    let own = actor.session().unwrap_or_default();
    match op {
        Op::RepoInit(genesis) => {
            state.id = state.head;
            state.daemon_key = genesis.daemon_key;
            state.branch = genesis.branch.to_string();
            state.trunk = genesis.trunk;
            state.policy = Policy::parse(&genesis.files).unwrap_or_default();
            state.humans.extend(actor.human().map(|it| (it.clone(), genesis.human_key.clone())));
        }
        Op::PolicyUpdate(update) => {
            state.policy = Policy::parse(&update.files).unwrap_or_default();
            state.policy_seq = seq;
            requests::lift_holds(state);
        }
        Op::HumanEnroll { name, key } => {
            state.humans.insert(name.clone(), key.clone());
        }
        Op::HumanRotate { key } => {
            state.humans.extend(actor.human().map(|it| (it.clone(), key.clone())))
        }
        Op::HumanRecoveryKey { key } => {
            state.recovery_keys.extend(actor.human().map(|it| (it.clone(), key.clone())))
        }
        Op::HumanRecover { key } => {
            if let Some(name) = actor.human() {
                state.humans.insert(name.clone(), key.clone());
                requests::disown(state, name, seq);
            }
        }
        Op::HumanRevoke { name } => {
            state.humans.remove(name);
            state.recovery_keys.remove(name);
            requests::disown(state, name, seq);
        }
        Op::DaemonRotate { key } | Op::DaemonRecover { key } => state.daemon_key = *key,
        Op::Freeze { message } => state.frozen = Some(message.clone()),
        Op::Unfreeze {} => (state.frozen, state.strays) = Default::default(),
        Op::SessionStart(grant) | Op::CapAttenuate(grant) => {
            sessions::start(state, grant, actor.session())
        }
        Op::SessionIsolate { session } => sessions::isolate(state, *session),
        Op::SessionObserve { session, seen, unseen } => {
            sessions::observe(state, *session, seq, seen, unseen)
        }
        Op::SessionTaint { session, source } => sessions::taint(state, *session, source),
        Op::SessionEnd { session } => sessions::end(state, *session),
        Op::CapRevoke { session } => sessions::revoke(state, *session),
        Op::LeaseAcquire(request) => leases::acquire(state, own, request, state.time_ms),
        Op::LeaseInterest(request) => leases::get_in_line(state, own, request.clone()),
        Op::LeaseRelease { symbols } => leases::release(state, actor.session(), symbols),
        Op::Negotiate(negotiation) => leases::negotiate(state, own, negotiation),
        Op::ChangeWithdraw { change: request } | Op::Reject { request, .. } => {
            state.requests.remove(request);
        }
        Op::ChangeIntegrate(integration) => requests::integrate(state, integration),
        Op::ChangeHold { change } => {
            if let Some(request) = state.requests.get_mut(change) {
                request.held_by = Some(seq);
            }
        }
        Op::ChangePropose(_)
        | Op::ChangePark { .. }
        | Op::ImportExternal { .. }
        | Op::BridgePush { .. }
        | Op::Redact { .. }
        | Op::RefUnmediated { .. }
        | Op::Approve { .. }
        | Op::LeaseRenew {}
        | Op::DaemonResume { .. }
        | Op::Unknown { .. } => {}
    }
}
