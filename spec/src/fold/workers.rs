//! How workers are enrolled and retired.

use super::tasks;
use crate::record::{Actor, Ending, WorkerEnroll};
use crate::state::State;
use crate::tasks::{Phase, Worker};
use crate::values::WorkerId;

const WORKERS_MAX: usize = 100;

/// Adds the worker that `actor` asked for in the entry `seq`.
pub fn enroll(state: &mut State, seq: u64, actor: &Actor, enrolment: &WorkerEnroll) {
    let Some(human) = actor.human() else { return };
    let worker = Worker {
        human: human.to_owned(),
        harness: enrolment.harness.clone(),
        isolates: enrolment.isolates,
        attempts: enrolment.attempts.get(),
    };
    state.workers.insert(WorkerId(seq), worker);
    if state.workers.len() > WORKERS_MAX
        && let Some(&oldest) = state.workers.keys().next()
    {
        retire(state, oldest);
    }
}

pub fn retire(state: &mut State, id: WorkerId) {
    state.workers.remove(&id);
    for task in state.task_ids(|task| task.phase == Phase::Running && task.worker() == Some(id)) {
        tasks::end(state, task, Ending::Interrupted);
    }
}

pub fn disown(state: &mut State, name: &str) {
    let theirs = state.workers.iter().filter(|(_, worker)| worker.human == name);
    let ids: Vec<_> = theirs.map(|(id, _)| *id).collect();
    for id in ids {
        retire(state, id);
    }
}
