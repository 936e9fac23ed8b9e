//! "Waiting", and what ends it.

use std::collections::BTreeSet;

use super::{effects, failed, sessions, tasks, workers};
use crate::reasons::Decision;
use crate::record::{Actor, Entry, Facts, Op};
use crate::state::{Request, Stage, State};

pub fn wait(state: &mut State, entry: &Entry, stage: Stage) {
    if let (Op::ChangePropose(_), Some(session)) = (&entry.op.fields, entry.actor.session()) {
        let workspace = sessions::sharing_workspace(state, session);
        state.requests.retain(|_, request| {
            request.change().is_none()
                || request.actor.session().is_none_or(|author| !workspace.contains(author))
        });
    }
    let request = Request {
        actor: entry.actor.clone(),
        op: entry.op.clone(),
        facts: entry.op.proposal().and(entry.facts.as_ref()).map(Facts::kept),
        stage,
        since_ms: state.time_ms,
        entry: state.head.clone(),
        reasons: entry.decision.reasons.clone(),
        approvers: first_approvers(&entry.actor, &entry.decision),
        policy_seq: state.policy_seq,
        is_held: false,
    };
    state.requests.insert(entry.seq, request);
}

pub fn wait_again(state: &mut State, seq: u64, decision: &Decision) {
    let Some(request) = state.requests.get_mut(&seq) else { return };
    if !request.has_seen(&decision.reasons, state.format) {
        request.approvers = first_approvers(&request.actor, decision);
    }
    if request.stage == Stage::Queued {
        request.stage = Stage::Pending;
        request.since_ms = state.time_ms;
        request.is_held = false;
    }
    request.entry = state.head.clone();
    request.reasons.clone_from(&decision.reasons);
    request.policy_seq = state.policy_seq;
}

fn first_approvers(actor: &Actor, decision: &Decision) -> BTreeSet<String> {
    actor.human().filter(|_| decision.has("quorum")).map(String::from).into_iter().collect()
}

pub fn add_approver(state: &mut State, seq: u64, approver: &Actor) {
    if let Some(request) = state.requests.get_mut(&seq) {
        request.approvers.extend(approver.human().map(String::from));
    }
}

pub fn release(state: &mut State, seq: u64) {
    let Some(mut request) = state.requests.remove(&seq) else { return };
    if request.change().is_none() {
        return effects::take_effect(state, seq, &request.actor, &request.op.fields);
    }
    request.stage = Stage::Queued;
    request.since_ms = state.time_ms;
    request.policy_seq = state.policy_seq;
    state.requests.insert(seq, request);
}

pub fn stop_holding(state: &mut State) {
    for request in state.requests.values_mut() {
        request.is_held = false;
    }
}

/// Takes back all that the human has asked for or approved, at the request of the entry `seq`.
pub fn disown(state: &mut State, name: &str, seq: u64) {
    workers::disown(state, name);
    tasks::disown(state, name);
    failed::disown(state, name);
    state.requests.retain(|_, request| request.actor.human() != Some(name));
    for request in state.requests.values_mut() {
        if request.approvers.remove(name) {
            // No policy has this seq, so the request is rechecked before it lands.
            request.policy_seq = seq;
        }
    }
}
