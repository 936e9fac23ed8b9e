//! Tasks: a human signs one once, and an enrolled worker then starts its sessions.

mod check;
mod effects;
mod settle;

pub(super) use check::{also_asked, check};
pub(super) use effects::{disown, follow_retry, take_effect};
pub(super) use settle::settle_all;

use crate::{Action, Op, Seq, Session, State, Task};

/// How many tasks may be unfinished, and how many finished ones are remembered.
const TASKS_MAX: usize = 1000;
/// How many suggestions of one workspace may wait.
const SUGGESTIONS_MAX: usize = 20;
/// How many workers are remembered. One that is killed never retires.
const WORKERS_MAX: usize = 100;

pub(super) fn is_about_tasks(op: &Op) -> bool {
    op.action().is_ok_and(|action| (Action::TaskAdd..=Action::WorkerRetire).contains(&action))
}

impl State {
    /// The sessions of the task's workspace.
    pub fn sessions_of<'a>(&'a self, task: &Task) -> impl Iterator<Item = &'a Session> + use<'a> {
        let workspace = task.run.as_ref().map(|run| run.workspace);
        workspace.into_iter().flat_map(|workspace| self.sessions.in_workspace(workspace))
    }

    fn waiting_change_of(&self, task: &Task) -> Option<Seq> {
        let workspace = task.run.as_ref()?.workspace;
        let is_own = |session| self.workspace_of(session) == workspace;
        let mut changes = self.requests.iter().filter(|(_, request)| request.change().is_some());
        changes.find(|(_, it)| it.actor.session().is_some_and(is_own)).map(|(seq, _)| *seq)
    }

    fn last_landing_of(&self, task: &Task) -> Option<Seq> {
        self.sessions_of(task).filter_map(|session| Some(session.landed?.change)).max()
    }
}
