//! What workers and humans do to a task.

use super::{sessions, settling};
use crate::record::{Actor, Ending, TaskStart};
use crate::state::State;
use crate::tasks::{Phase, Start};
use crate::values::TaskId;

pub fn start(state: &mut State, actor: &Actor, start: &TaskStart) {
    let Some(worker) = actor.worker() else { return };
    let (Some(task), Some(enrolled)) = (state.tasks.get(&start.task), state.workers.get(&worker))
    else {
        return;
    };
    let (isolates, attempts_max) = (enrolled.isolates, enrolled.attempts);
    let trusted = &state.policy.settings.trusted_sources;
    let taint = task.source.clone().filter(|source| !trusted.contains(source));

    let session = start.grant.session.clone();
    sessions::start(state, &start.grant, None);
    if isolates {
        sessions::isolate(state, &session);
    }
    if let Some(source) = taint {
        sessions::taint(state, &session, &source);
    }

    let workspace = state.workspace_of(&session).to_owned();
    let Some(task) = state.tasks.get_mut(&start.task) else { return };
    task.phase = Phase::Running;
    task.last_start = Some(Start { session, workspace, worker });
    task.attempts_max = attempts_max;
    task.change = None;
}

pub fn end(state: &mut State, id: TaskId, ending: Ending) {
    let Some(task) = state.tasks.get(&id) else { return };
    let Some(session) = task.session().map(String::from) else { return };
    let has_landing = state.last_landing(task).is_some();
    let has_waiting_change = state.waiting_change(task).is_some();
    let is_revoked = state.sessions.get(&session).is_some_and(|session| session.is_revoked);
    sessions::end(state, [session.as_str()]);

    let Some(task) = state.tasks.get_mut(&id) else { return };
    task.has_landed_work |= has_landing;
    match ending {
        _ if is_revoked => task.phase = Phase::Failed,
        Ending::Proposed => settling::settle(state, id, true),
        Ending::Clean if has_waiting_change => settling::settle(state, id, true),
        Ending::Clean if task.has_landed_work => task.phase = Phase::Landed,
        Ending::Clean | Ending::Stopped => task.phase = Phase::Failed,
        Ending::TurnedAway | Ending::Crashed | Ending::TimedOut | Ending::Silent => {
            settling::spend_attempt(task);
        }
        Ending::Unavailable | Ending::SignedOut | Ending::Interrupted => task.phase = Phase::Open,
    }
}

pub fn retry(state: &mut State, actor: &Actor, id: TaskId) {
    let Some(task) = state.tasks.get_mut(&id) else { return };
    task.phase = Phase::Open;
    task.attempts = 0;
    task.signer = actor.human().map(String::from);
    task.change = None;
}

pub fn cancel(state: &mut State, id: TaskId, skip: bool) {
    let Some(task) = state.tasks.get(&id) else { return };
    let theirs = sessions::ids(state.sessions_of(task));
    sessions::revoke(state, theirs.iter().map(String::as_str));
    if let Some(task) = state.tasks.get_mut(&id) {
        task.phase = if skip { Phase::Skipped } else { Phase::Cancelled };
    }
}

/// A task does not keep who approved it, so any suggestion may be this human's doing.
pub fn disown(state: &mut State, name: &str) {
    let theirs = state.task_ids(|task| {
        task.is_unfinished() && task.signer.as_ref().is_none_or(|signer| signer == name)
    });
    for id in theirs {
        cancel(state, id, false);
    }
}
