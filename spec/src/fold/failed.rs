//! `failed`: the changes that a `change.retry` can have wait again.

use super::{sessions, unchecked};
use crate::reasons::{Decision, Outcome};
use crate::record::{Entry, Landing, Op};
use crate::state::{Stage, State};
use crate::values::Format;

const FAILED_MAX: usize = 100;

/// Runs before the entry's outcome is applied, since a denial takes its changes out of the queue.
pub fn update(state: &mut State, entry: &Entry) {
    if entry.format < Format::Two {
        return;
    }
    let is_denied = entry.decision.outcome == Outcome::Deny;
    match (&entry.op.fields, entry.actor.session()) {
        (Op::ChangeIntegrate { changes, .. }, _) if is_denied && is_red(&entry.decision) => {
            remember(state, changes, Stage::Queued);
        }
        (Op::ChangeCheck(check), _) if is_denied && is_red(&entry.decision) => {
            // The one change of a check that counts is pending.
            let counts = unchecked::counted(state, &entry.actor, check).is_some();
            let stage = if counts { Stage::Pending } else { Stage::Queued };
            remember(state, &check.integration.changes, stage);
        }
        (Op::ChangePropose(_), Some(session)) if !is_denied => {
            let workspace = sessions::sharing_workspace(state, session);
            state.failed.retain(|(_, request)| {
                request.actor.session().is_none_or(|author| !workspace.contains(author))
            });
        }
        (Op::Redact { entry: named }, _) if !is_denied => {
            state.failed.retain(|(seq, _)| seq != named);
        }
        _ => {}
    }
}

fn is_red(decision: &Decision) -> bool {
    matches!(decision.reasons.as_slice(), [only] if only.starts_with("check_failed:"))
}

fn remember(state: &mut State, items: &[Landing], stage: Stage) {
    for item in items {
        let copy = state.request_at(item.change, stage).cloned();
        state.failed.extend(copy.map(|request| (item.change, request)));
    }
    while state.failed.len() > FAILED_MAX {
        state.failed.pop_front();
    }
}

/// Has `change` wait again at the stage that it had, at the request of the entry `seq`.
pub fn retry(state: &mut State, seq: u64, change: u64) {
    let Some(mut request) = state.failed_request(change).cloned() else { return };
    state.failed.retain(|(failed, _)| *failed != change);
    request.since_ms = state.time_ms;
    request.is_held = false;
    // No policy has this seq, so the request is rechecked before it lands.
    request.policy_seq = seq;
    if request.stage == Stage::Pending {
        state.unchecked.insert(change);
    }
    state.requests.insert(change, request);
}

pub fn disown(state: &mut State, name: &str) {
    state.failed.retain(|(_, request)| request.actor.human() != Some(name));
    for (_, request) in &mut state.failed {
        request.approvers.remove(name);
    }
}
