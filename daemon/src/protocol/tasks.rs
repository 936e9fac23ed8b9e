//! The answer to `tasks`.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Millis, Phase, Seq, Stage, State, Task, TaskId, Worker};
use serde::{Deserialize, Serialize};
use strum::Display;

/// The tasks and the workers of a repository.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tasks {
    /// How many entries the log has.
    pub entries: u64,
    /// The daemon's time.
    pub time_ms: Millis,
    /// Whether work is stopped.
    pub is_frozen: bool,
    /// The unfinished tasks and the last to finish, in the order of their ids.
    pub tasks: Vec<ListedTask>,
    /// The enrolled workers.
    pub workers: BTreeMap<Seq, Worker>,
}

/// A task, with what follows for it from the rest of the state.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedTask {
    /// Its id.
    pub id: TaskId,
    /// What it is doing or waiting for.
    pub state: TaskState,
    /// Those of the tasks before it that are not done.
    pub ahead: BTreeSet<TaskId>,
    /// When its last session expires, or ended.
    pub until_ms: Option<Millis>,
    /// All that the rules know of it.
    pub task: Task,
}

/// What a task is doing or waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum TaskState {
    /// It goes on only if a human retries it.
    Failed,
    /// It comes after a task that has failed or was cancelled.
    Blocked,
    /// Its change waits for a human.
    Pending,
    /// Its change waits for a fix of trunk.
    Held,
    /// An agent works on it.
    Running,
    /// Its change is in the merge queue, or is being checked before a human is asked.
    Queued,
    /// A worker may start it.
    Ready,
    /// It comes after a task that is not done yet.
    Waiting,
    /// All its work is on trunk.
    Landed,
    /// A human has called it off.
    Cancelled,
    /// The same, and those after it go on.
    Skipped,
}

impl Tasks {
    pub(crate) fn of(state: &State, time_ms: Millis) -> Self {
        let mut tasks: Vec<ListedTask> =
            state.tasks().iter().map(|(id, task)| list(state, *id, task, time_ms)).collect();
        let is_stuck = |it: &&ListedTask| matches!(it.task.phase, Phase::Failed | Phase::Cancelled);
        let mut stuck: Vec<TaskId> = tasks.iter().filter(is_stuck).map(|it| it.id).collect();
        while let Some(id) = stuck.pop() {
            for later in tasks.iter_mut().filter(|it| it.state == TaskState::Waiting) {
                if later.ahead.contains(&id) {
                    later.state = TaskState::Blocked;
                    stuck.push(later.id);
                }
            }
        }
        let (entries, is_frozen) = (state.next_seq().get(), state.frozen().is_some());
        Self { entries, time_ms, is_frozen, tasks, workers: state.workers().clone() }
    }

    /// The task with this id.
    pub fn get(&self, id: TaskId) -> Option<&ListedTask> {
        self.tasks.iter().find(|it| it.id == id)
    }

    /// Those that are in `state`.
    pub fn with_state(&self, state: TaskState) -> impl Iterator<Item = &ListedTask> {
        self.tasks.iter().filter(move |it| it.state == state)
    }
}

fn list(state: &State, id: TaskId, task: &Task, time_ms: Millis) -> ListedTask {
    let is_ahead = |id: &TaskId| state.tasks().get(id).is_some_and(|it| !it.phase.is_done());
    let ahead: BTreeSet<TaskId> = task.after.iter().copied().filter(is_ahead).collect();
    let request = task.change.and_then(|change| state.requests().get(&change));
    let task_state = match task.phase {
        Phase::Open if !ahead.is_empty() => TaskState::Waiting,
        // A human has taken its workspace over.
        Phase::Open if state.sessions_of(task).any(|it| it.is_live(time_ms)) => TaskState::Running,
        Phase::Open => TaskState::Ready,
        Phase::Running => TaskState::Running,
        Phase::Proposed if task.change.is_some_and(|it| state.unchecked().contains(&it)) => {
            TaskState::Queued
        }
        Phase::Proposed if request.is_some_and(|it| it.stage == Stage::Pending) => {
            TaskState::Pending
        }
        Phase::Proposed if request.is_some_and(|it| it.held_by.is_some()) => TaskState::Held,
        Phase::Proposed => TaskState::Queued,
        Phase::Landed => TaskState::Landed,
        Phase::Failed => TaskState::Failed,
        Phase::Cancelled => TaskState::Cancelled,
        Phase::Skipped => TaskState::Skipped,
    };
    let session = task.run.as_ref().and_then(|run| state.sessions().get(&run.session));
    let until_ms = session.map(|session| session.until_ms);
    ListedTask { id, state: task_state, ahead, until_ms, task: task.clone() }
}
