//! "fold". Its first step sets the state's `time_ms`, `head` and `format`, which the others read as
//! `now` and as the entry's hash and format.

mod effects;
mod failed;
mod flaky;
mod format_2;
mod leases;
mod line;
mod new_tasks;
mod requests;
mod sessions;
mod settling;
mod tasks;
mod turns;
mod unchecked;
mod workers;

use crate::reasons::Outcome;
use crate::record::{Actor, Check, Entry, Integration, Op};
use crate::state::{Stage, State};
use crate::values::time::{SIGNATURE_LIFETIME, WEEK, after};
use crate::values::{Hash, action};

const ANSWERED_MAX: usize = 10_000;

pub fn fold(state: &mut State, entry: &Entry, hash: &str) {
    let now = entry.time_ms;
    state.next_seq = entry.seq.saturating_add(1);
    state.head = Hash(hash.to_owned());
    state.time_ms = now;
    state.format = entry.format;

    state.nonces.extend(entry.human.as_ref().map(|human| (human.time_ms, human.nonce.clone())));
    state.answered.extend(entry.request.clone());
    state.answered_in_order.extend(entry.request.clone());
    if state.answered.len() > ANSWERED_MAX
        && let Some(oldest) = state.answered_in_order.pop_front()
    {
        state.answered.remove(&oldest);
    }

    if let Some(session) = entry.actor.session()
        && action::is_rated(entry.op.name())
        && !entry.decision.has("rate_limited")
    {
        sessions::count_request(state, session);
    }

    if let Op::DaemonResume { stopped_ms } = entry.op.fields
        && entry.decision.outcome == Outcome::Allow
    {
        leases::give_back_lost_time(state, stopped_ms);
    }
    state.leases.retain(|_, lease| now < lease.until_ms);
    state.interests.retain(|interest| interest.is_live(now));

    failed::update(state, entry);
    flaky::update(state, entry);
    sessions::note_proposal(state, entry);
    line::leave_on_proposal(state, entry);
    match entry.decision.outcome {
        Outcome::Allow => allow(state, entry),
        Outcome::Escalate => escalate(state, entry),
        Outcome::Deny => deny(state, entry),
    }
    unchecked::update(state, entry);
    settling::update(state, entry);
    line::shorten_leases_ahead(state);
    turns::update_line(state);

    while state
        .nonces
        .first()
        .is_some_and(|(time_ms, _)| after(*time_ms, SIGNATURE_LIFETIME) <= now)
    {
        state.nonces.pop_first();
    }
    state.reverts.retain(|(time_ms, _)| now < after(*time_ms, WEEK));
    sessions::forget_old(state);
    format_2::forget_old_changes(state);
}

fn allow(state: &mut State, entry: &Entry) {
    match &entry.op.fields {
        Op::ChangePropose(_) | Op::ImportExternal { .. } => {
            requests::wait(state, entry, Stage::Queued);
        }
        Op::RefUnmediated { .. } => state.frozen |= entry.decision.has("frozen"),
        Op::Approve { request, .. } => {
            requests::add_approver(state, *request, &entry.actor);
            if entry.decision.has("released") {
                requests::release(state, *request);
            }
        }
        op => effects::take_effect(state, entry.seq, &entry.actor, op),
    }
    if let Some(session) = entry.actor.session() {
        leases::renew(state, session);
    }
}

fn escalate(state: &mut State, entry: &Entry) {
    match &entry.op.fields {
        Op::Approve { request, .. } => {
            requests::add_approver(state, *request, &entry.actor);
            requests::wait_again(state, *request, &entry.decision);
        }
        Op::ChangeIntegrate { changes, .. }
        | Op::ChangeCheck(Check { integration: Integration { changes, .. }, .. }) => {
            for item in changes {
                requests::wait_again(state, item.change, &entry.decision);
            }
        }
        Op::ChangePark { change } => {
            requests::wait_again(state, *change, &entry.decision);
            if let Some(parked) = state.requests.get_mut(change) {
                parked.approvers.clear();
            }
        }
        _ => requests::wait(state, entry, Stage::Pending),
    }
}

fn deny(state: &mut State, entry: &Entry) {
    match (&entry.op.fields, &entry.actor) {
        (Op::Approve { request, .. }, _) if entry.decision.has("recheck_failed") => {
            state.requests.remove(request);
        }
        (Op::ChangeIntegrate { changes, .. }, Actor::Daemon) if !state.frozen => {
            for item in changes {
                if state.request_at(item.change, Stage::Queued).is_some() {
                    state.requests.remove(&item.change);
                }
            }
        }
        _ => {}
    }
}
