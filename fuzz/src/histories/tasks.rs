//! Requests about tasks and workers.

use std::num::NonZeroU32;

use lonca_core::{
    Action, Actor, Cost, Ending, Enrolment, Hash, NewTask, Op, Phase, Task, TaskEnd, TaskId,
};

use super::requests::{Asker, Request};

const ENDINGS: &[Ending] = {
    use Ending::*;
    &[
        Proposed,
        Proposed,
        Proposed,
        Proposed,
        Clean,
        Clean,
        TurnedAway,
        Crashed,
        TimedOut,
        Silent,
        Stopped,
        Unavailable,
        SignedOut,
        Interrupted,
    ]
};

impl Asker<'_, '_> {
    pub(super) fn on_tasks(&mut self, action: Action) -> Option<Request> {
        let state = self.state;
        let has = |phase| state.tasks().values().any(|it| it.phase == phase);
        let action = match action {
            _ if self.dice.one_in(12) => action,
            Action::TaskStart | Action::TaskEnd if state.workers().is_empty() => {
                Action::WorkerEnroll
            }
            Action::TaskEnd if has(Phase::Running) => action,
            Action::TaskStart | Action::TaskEnd if has(Phase::Open) => Action::TaskStart,
            Action::TaskStart | Action::TaskEnd => Action::TaskAdd,
            action => action,
        };
        let (actor, op) = match action {
            Action::TaskAdd => {
                let count = self.dice.pick(&[1, 1, 1, 2, 2, 3, 3, 0]);
                let mut tasks: Vec<NewTask> = (0..count).map(|_| self.new_task(count)).collect();
                if self.dice.one_in(128) {
                    tasks.resize(1001, NewTask::new(self.dice.word(&["more"])));
                }
                (self.human(), Op::TaskAdd { tasks })
            }
            Action::TaskSuggest => (self.agent(), Op::TaskSuggest { task: self.new_task(0) }),
            Action::TaskStart => {
                let (task, worker, mut grant) =
                    (self.task(&[Phase::Open]), self.worker_id(), self.grant());
                if let Some(task) = state.tasks().get(&task) {
                    grant.task = Some(task.title.clone()).filter(|_| !self.dice.one_in(32));
                    grant.agent = task.agent.clone().unwrap_or(grant.agent);
                    grant.limits = task.limits.clone();
                    grant.ttl_ms =
                        task.ttl_ms.filter(|_| !self.dice.one_in(8)).unwrap_or(grant.ttl_ms);
                    grant.resumes =
                        task.run.as_ref().map(|it| it.session).filter(|_| !self.dice.one_in(6));
                }
                grant.harness =
                    state.workers().get(&worker).and_then(|it| it.enrolment.harness.clone());
                self.widen(&mut grant);
                (Actor::Worker { worker }, Op::TaskStart { task, grant })
            }
            Action::TaskEnd => {
                let task = self.task(&[Phase::Running]);
                let run = state.tasks().get(&task).and_then(|it| it.run.as_ref());
                let session =
                    self.dice.fitting(run).map_or_else(|| self.session(), |it| it.session);
                let worker = run
                    .filter(|_| !self.dice.one_in(6))
                    .map_or_else(|| self.worker_id(), |it| it.worker);
                let (ending, detail) = (self.dice.pick(ENDINGS), self.dice.line());
                let cost = self.dice.maybe(2, |_| Cost::new(1));
                (
                    Actor::Worker { worker },
                    Op::TaskEnd(TaskEnd { task, session, ending, detail, cost }),
                )
            }
            Action::TaskRetry => (
                self.human(),
                Op::TaskRetry { task: self.task(&[Phase::Failed, Phase::Cancelled]) },
            ),
            Action::TaskCancel => {
                (self.human(), Op::TaskCancel { task: self.task(&[]), skip: self.dice.one_in(2) })
            }
            Action::WorkerEnroll => {
                let enrolment = Enrolment {
                    token_hash: Hash::default(),
                    program: self.dice.line(),
                    harness: self.dice.maybe(2, |dice| dice.agent()),
                    isolates: !self.dice.one_in(3),
                    attempts: NonZeroU32::MIN.saturating_add(self.dice.up_to(2)),
                };
                (self.human(), Op::WorkerEnroll(enrolment))
            }
            Action::WorkerRetire => {
                let workers =
                    (0..self.dice.pick(&[1, 1, 1, 2, 0])).map(|_| self.worker_id()).collect();
                let actor = if self.dice.one_in(2) { self.human() } else { self.worker() };
                (actor, Op::WorkerRetire { workers, cause: self.dice.line() })
            }
            _ => return None,
        };
        Some(Request::new(actor, op))
    }

    /// Mostly one in one of `phases`. A refusal names a task's phase, which shows a wrong one.
    fn task(&mut self, phases: &[Phase]) -> TaskId {
        let tasks = self.state.tasks();
        let is_ready = |task: &Task| {
            task.after.iter().all(|it| tasks.get(it).is_none_or(|it| it.phase.is_done()))
        };
        let fitting =
            tasks.iter().filter(|(_, task)| phases.contains(&task.phase) && is_ready(task));
        (self.dice.among(fitting.map(|(id, _)| *id)).filter(|_| !self.dice.one_in(5)))
            .or_else(|| self.dice.fitting(tasks.keys().copied()))
            .unwrap_or_else(|| TaskId::new(self.dice.seq(self.state), 1, 1))
    }

    fn new_task(&mut self, siblings: u32) -> NewTask {
        let mut task = NewTask::new(self.dice.word(&["work", "# other\nwork"]));
        task.limits = self.limits();
        task.after.extend(self.dice.one_in(3).then(|| self.task(&[])));
        task.after_items.extend(self.dice.maybe(6, |dice| dice.up_to(siblings + 1)));
        task.key = self.dice.maybe(8, |dice| dice.line());
        task.source = self.dice.maybe(5, |dice| dice.line());
        task.agent = self.dice.maybe(4, |dice| dice.agent());
        task.ttl_ms = self.dice.maybe(6, |dice| dice.span());
        task
    }
}
