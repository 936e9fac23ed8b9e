//! A task follows its change, so that it lands or comes back with no worker present.

use super::effects::{ids_where, update};
use crate::{Entry, Op, Outcome, Phase, State, Task};

/// What becomes of a task whose change has not landed and no longer waits.
#[derive(Clone, Copy)]
pub(super) enum IfBack {
    SpendAttempt,
    Fail,
}

pub(in crate::v2) fn settle_all(state: &mut State, entry: &Entry) {
    // Without a failure or a message, the agent would have nothing to go by.
    let if_back = match (&entry.op, entry.decision.outcome) {
        (Op::ChangeIntegrate(_) | Op::ChangeCheck { .. }, _)
        | (Op::Approve { .. }, Outcome::Deny) => IfBack::SpendAttempt,
        (op, _) if op.refusal().is_some_and(|message| !message.is_empty()) => IfBack::SpendAttempt,
        _ => IfBack::Fail,
    };
    let waits = |it: &Task| it.change.is_some_and(|change| state.requests.contains_key(&change));
    for id in ids_where(state, |it| it.phase == Phase::Proposed && !waits(it)) {
        update(state, id, |state, task| settle(state, task, if_back));
    }
}

pub(super) fn settle(state: &State, task: &mut Task, if_back: IfBack) {
    if let Some(change) = state.waiting_change_of(task) {
        (task.phase, task.change) = (Phase::Proposed, Some(change));
        return;
    }
    let last = state.sessions_of(task).filter_map(|session| session.proposed).max();
    task.change = last.or(task.change);
    match if_back {
        _ if last.is_some() && last == state.last_landing_of(task) => {
            (task.phase, task.landed) = (Phase::Landed, last)
        }
        IfBack::SpendAttempt => spend_attempt(task),
        IfBack::Fail => task.phase = Phase::Failed,
    }
}

pub(super) fn spend_attempt(task: &mut Task) {
    task.attempts = task.attempts.saturating_add(1);
    let has_more = task.run.as_ref().is_some_and(|run| task.attempts < run.attempts_max);
    task.phase = if has_more { Phase::Open } else { Phase::Failed };
}
