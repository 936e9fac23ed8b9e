//! "Settling": how a task follows its change.

use crate::reasons::Outcome;
use crate::record::{Entry, Op};
use crate::state::State;
use crate::tasks::{Phase, Task};
use crate::values::TaskId;

/// Settles each task whose change no longer waits. A log of format 1 has no tasks.
pub fn update(state: &mut State, entry: &Entry) {
    // Only these tell the agent what to do better.
    let may_try_again = match &entry.op.fields {
        Op::ChangeIntegrate { .. } | Op::ChangeCheck(_) | Op::ChangeReturn(_) => true,
        Op::Approve { .. } => entry.decision.outcome == Outcome::Deny,
        Op::Reject { message, .. } => !message.is_empty(),
        _ => false,
    };
    let unsettled = state.task_ids(|task| {
        task.phase == Phase::Proposed
            && task.change.is_none_or(|change| !state.requests.contains_key(&change))
    });
    for id in unsettled {
        settle(state, id, may_try_again);
    }
}

/// A change that has come back spends an attempt if `may_try_again`, and otherwise fails its task.
pub fn settle(state: &mut State, id: TaskId, may_try_again: bool) {
    let Some(task) = state.tasks.get(&id) else { return };
    let waiting = state.waiting_change(task);
    let (proposal, landing) = (state.last_proposal(task), state.last_landing(task));
    let Some(task) = state.tasks.get_mut(&id) else { return };
    if waiting.is_some() {
        task.change = waiting;
        task.phase = Phase::Proposed;
    } else if landing.is_some() && landing == proposal {
        task.phase = Phase::Landed;
        task.has_landed_work = true;
    } else {
        task.change = proposal.or(task.change);
        if may_try_again {
            spend_attempt(task);
        } else {
            task.phase = Phase::Failed;
        }
    }
}

pub fn spend_attempt(task: &mut Task) {
    task.attempts = task.attempts.saturating_add(1);
    task.phase = if task.attempts < task.attempts_max { Phase::Open } else { Phase::Failed };
}

/// What a `change.retry` does to the tasks that its change came back to.
pub fn follow_again(state: &mut State, change: u64) {
    for task in state.tasks.values_mut() {
        if task.change == Some(change) && matches!(task.phase, Phase::Open | Phase::Failed) {
            task.phase = Phase::Proposed;
        }
    }
}
