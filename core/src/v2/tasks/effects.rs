//! What the operations on tasks and workers do to the state.

use std::collections::BTreeSet;

use super::settle::{IfBack, settle, spend_attempt};
use super::{TASKS_MAX, WORKERS_MAX};
use crate::steps::fold::sessions;
use crate::{
    Actor, Cost, Ending, Grant, Line, Millis, Name, NewTask, Op, Phase, Seq, State, Task, TaskId,
    TaskRun, Worker,
};

pub(in crate::v2) fn take_effect(state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
    match (op, actor) {
        (Op::TaskAdd { .. } | Op::TaskSuggest { .. }, _) => add(state, seq, actor, op.new_tasks()),
        (Op::TaskStart { task, grant }, Actor::Worker { worker }) => {
            update(state, *task, |state, task| start(state, task, grant, *worker))
        }
        (Op::TaskEnd(it), _) => {
            update(state, it.task, |state, task| end(state, task, it.ending, &it.detail, it.cost))
        }
        (Op::TaskRetry { task }, _) => update(state, *task, |_, task| {
            (task.phase, task.attempts, task.change) = (Phase::Open, 0, None);
            task.signer = actor.human().cloned();
        }),
        (Op::TaskCancel { task, skip }, _) => {
            cancel(state, *task, if *skip { Phase::Skipped } else { Phase::Cancelled })
        }
        (Op::WorkerEnroll(enrolment), Actor::Human { name }) => {
            state.workers.insert(seq, Worker { human: name.clone(), enrolment: enrolment.clone() });
            let oldest = state.workers.keys().next().filter(|_| state.workers.len() > WORKERS_MAX);
            oldest.copied().into_iter().for_each(|worker| retire(state, worker));
        }
        (Op::WorkerRetire { workers, .. }, _) => workers.iter().for_each(|it| retire(state, *it)),
        _ => {}
    }
}

/// Has a task follow its change again, which a `change.retry` has put back in the queue.
pub(in crate::v2) fn follow_retry(state: &mut State, change: Seq) {
    let came_back = |it: &Task| matches!(it.phase, Phase::Open | Phase::Failed);
    for id in ids_where(state, |it| came_back(it) && it.change == Some(change)) {
        update(state, id, |_, task| task.phase = Phase::Proposed);
    }
}

/// Voids what a key that is not trusted any more has granted. It may have approved any suggestion.
pub(in crate::v2) fn disown(state: &mut State, human: &Name) {
    let workers = state.workers.iter().filter(|(_, worker)| worker.human == *human);
    for worker in workers.map(|(id, _)| *id).collect::<Vec<_>>() {
        retire(state, worker);
    }
    let is_theirs = |it: &Task| it.signer.as_ref().is_none_or(|signer| signer == human);
    for id in ids_where(state, |it| it.phase.is_unfinished() && is_theirs(it)) {
        cancel(state, id, Phase::Cancelled);
    }
}

pub(super) fn ids_where(state: &State, is_meant: impl Fn(&Task) -> bool) -> Vec<TaskId> {
    state.tasks.iter().filter(|(_, task)| is_meant(task)).map(|(id, _)| *id).collect()
}

/// Changes a task along with the rest of the state, and keeps its clocks.
pub(super) fn update(state: &mut State, id: TaskId, change: impl FnOnce(&mut State, &mut Task)) {
    let Some(mut task) = state.tasks.remove(&id) else { return };
    let before = task.phase;
    change(state, &mut task);
    if before == Phase::Running {
        let session = task.run.as_ref().and_then(|run| state.sessions.get(&run.session));
        let ended_ms = session.map_or(task.since_ms, |session| session.until_ms);
        task.worked_ms = task.worked_ms + ended_ms.since(task.since_ms);
    }
    if before != task.phase {
        task.since_ms = state.time_ms;
    }
    state.tasks.insert(id, task);
}

fn add(state: &mut State, seq: Seq, actor: &Actor, tasks: &[NewTask]) {
    let id = |place| TaskId::new(seq, place, tasks.len());
    let taint = actor.session().and_then(|it| state.sessions.get(&it)?.tainted_by.clone());
    for (place, new) in (1..).zip(tasks) {
        let items = new.after_items.iter().copied().map(id);
        let task = Task {
            title: new.title.clone(),
            key: new.key.clone(),
            source: taint.clone().or(new.source.clone()),
            agent: new.agent.clone(),
            limits: new.limits.clone(),
            ttl_ms: new.ttl_ms,
            after: new.after.iter().copied().chain(items).collect(),
            signer: actor.human().cloned(),
            phase: Phase::Open,
            since_ms: state.time_ms,
            run: None,
            attempts: 0,
            change: None,
            landed: None,
            worked_ms: Millis::default(),
            cost: None,
        };
        state.tasks.insert(id(place), task);
    }
    forget_finished(state);
}

fn forget_finished(state: &mut State) {
    let unfinished = state.tasks.values().filter(|task| task.phase.is_unfinished());
    let needed: BTreeSet<TaskId> = unfinished.flat_map(|task| task.after.clone()).collect();
    let finished = ids_where(state, |task| !task.phase.is_unfinished());
    let surplus = finished.len().saturating_sub(TASKS_MAX);
    for id in finished.iter().filter(|id| !needed.contains(id)).take(surplus) {
        state.tasks.remove(id);
    }
}

fn start(state: &mut State, task: &mut Task, grant: &Grant, worker: Seq) {
    let Some(enrolment) = state.workers.get(&worker).map(|it| it.enrolment.clone()) else { return };
    let session = grant.session;
    sessions::start(state, grant, None);
    if enrolment.isolates {
        sessions::isolate(state, session);
    }
    let trusted = &state.policy.config().taint.trusted;
    if let Some(source) = task.source.as_ref().filter(|source| !trusted.contains(source)) {
        sessions::taint(state, session, source);
    }
    let (workspace, attempts_max) = (state.workspace_of(session), enrolment.attempts.get());
    task.run = Some(TaskRun { session, workspace, worker, attempts_max, ending: None });
    (task.phase, task.change) = (Phase::Running, None);
}

fn end(state: &mut State, task: &mut Task, ending: Ending, detail: &Line, cost: Option<Cost>) {
    let Some(run) = &mut task.run else { return };
    run.ending = Some((ending, detail.clone()));
    let session = run.session;
    sessions::end(state, session);
    task.cost = task.cost.into_iter().chain(cost).reduce(|a, b| a + b);
    task.landed = state.last_landing_of(task).or(task.landed);
    let is_revoked = state.sessions.get(&session).is_some_and(|it| it.revoked);
    match ending {
        _ if is_revoked => task.phase = Phase::Failed,
        Ending::Clean if state.waiting_change_of(task).is_none() => {
            task.phase = if task.landed.is_some() { Phase::Landed } else { Phase::Failed }
        }
        Ending::Proposed | Ending::Clean => settle(state, task, IfBack::SpendAttempt),
        Ending::TurnedAway | Ending::Crashed | Ending::TimedOut | Ending::Silent => {
            spend_attempt(task)
        }
        Ending::Unavailable | Ending::SignedOut | Ending::Interrupted => task.phase = Phase::Open,
        Ending::Stopped => task.phase = Phase::Failed,
    }
}

fn cancel(state: &mut State, id: TaskId, phase: Phase) {
    update(state, id, |state, task| {
        for session in state.sessions_of(task).map(|it| it.grant.session).collect::<Vec<_>>() {
            sessions::revoke(state, session);
        }
        task.phase = phase;
    });
}

fn retire(state: &mut State, worker: Seq) {
    state.workers.remove(&worker);
    let is_its = |it: &Task| it.run.as_ref().is_some_and(|run| run.worker == worker);
    let detail = Line::flatten("its worker was stopped");
    for id in ids_where(state, |it| it.phase == Phase::Running && is_its(it)) {
        update(state, id, |state, task| end(state, task, Ending::Interrupted, &detail, None));
    }
}
