//! The checks of the operations that name a task, and of `worker.retire`.

use std::collections::BTreeSet;

use super::Case;
use super::sessions::check_within;
use crate::reasons::Findings;
use crate::record::{Ending, Grant, TaskEnd, TaskStart};
use crate::tasks::{Phase, Task};
use crate::values::{TaskId, WorkerId};

impl Case<'_> {
    pub(super) fn check_task_start(&self, start: &TaskStart, found: &mut Findings) {
        let state = self.state;
        let Some(task) = self.task_in(start.task, &[Phase::Open], found) else { return };
        self.check_start(&start.grant, found);
        let is_done = |earlier: &Task| matches!(earlier.phase, Phase::Landed | Phase::Skipped);
        for id in &task.after {
            found
                .deny_if(!state.tasks.get(id).is_none_or(is_done), format_args!("task_waits:{id}"));
        }
        for session in state.sessions_of(task).filter(|session| session.is_live(self.now)) {
            found.deny(format!("session_exists:{}", session.id()));
        }
        self.check_task_grant(task, &start.grant, found);
    }

    /// Nobody signs the grant, so it must stay within the task and the enrolment that were signed.
    fn check_task_grant(&self, task: &Task, grant: &Grant, found: &mut Findings) {
        let state = self.state;
        let worker = self.actor.worker().and_then(|id| state.workers.get(&id));
        found.deny_if(task.ttl_ms.is_some_and(|ttl_ms| grant.ttl_ms > ttl_ms), "ttl_out_of_range");
        check_within(&grant.limits, &task.limits, found);
        for (bound, is_wider) in [
            ("agent", task.agent.as_ref().is_some_and(|agent| *agent != grant.agent)),
            ("task", grant.task.as_ref() != Some(&task.title)),
            ("harness", worker.is_some_and(|worker| worker.harness != grant.harness)),
            ("resumes", grant.resumes.as_ref().is_some_and(|id| !state.is_session_of(task, id))),
        ] {
            found.deny_if(is_wider, format_args!("cap_wider:{bound}"));
        }
    }

    pub(super) fn check_task_end(&self, end: &TaskEnd, found: &mut Findings) {
        let Some(task) = self.task_in(end.task, &[Phase::Running], found) else { return };
        let session = end.session.as_str();
        found.deny_if(task.session() != Some(session), format_args!("no_such_session:{session}"));
        let is_foreign = task.worker() != self.actor.worker();
        found.deny_if(is_foreign && end.ending != Ending::Interrupted, "not_yours");
    }

    pub(super) fn check_task_retry(&self, id: TaskId, found: &mut Findings) {
        self.task_in(id, &[Phase::Failed, Phase::Cancelled, Phase::Skipped], found);
    }

    pub(super) fn check_task_cancel(&self, id: TaskId, found: &mut Findings) {
        let phases =
            [Phase::Open, Phase::Running, Phase::Proposed, Phase::Failed, Phase::Cancelled];
        self.task_in(id, &phases, found);
    }

    /// The task if it is in one of the phases. Otherwise denies.
    fn task_in(&self, id: TaskId, phases: &[Phase], found: &mut Findings) -> Option<&Task> {
        match self.state.tasks.get(&id) {
            Some(task) if phases.contains(&task.phase) => return Some(task),
            Some(task) => found.deny(format!("task_is:{}", task.phase)),
            None => found.deny(format!("no_such_task:{id}")),
        }
        None
    }

    pub(super) fn check_retirement(&self, workers: &BTreeSet<WorkerId>, found: &mut Findings) {
        found.deny_if(workers.is_empty(), "empty");
        for id in workers {
            found
                .deny_if(!self.state.workers.contains_key(id), format_args!("no_such_worker:{id}"));
            found.deny_if(self.actor.worker().is_some_and(|own| own != *id), "not_yours");
        }
    }
}
