//! "The state of tasks", and the terms that are defined on it.

use std::collections::BTreeSet;
use std::fmt;

use crate::record::Limits;
use crate::state::{Session, State};
use crate::values::{TaskId, WorkerId};

pub struct Worker {
    /// Who enrolled it.
    pub human: String,
    pub harness: Option<String>,
    pub isolates: bool,
    pub attempts: u32,
}

pub struct Task {
    pub title: String,
    pub key: Option<String>,
    pub source: Option<String>,
    pub agent: Option<String>,
    pub limits: Limits,
    pub ttl_ms: Option<u64>,
    pub after: BTreeSet<TaskId>,
    /// A suggestion has none.
    pub signer: Option<String>,
    pub phase: Phase,
    pub last_start: Option<Start>,
    pub attempts: u32,
    pub attempts_max: u32,
    /// The proposal that it follows, or that last came back to it.
    pub change: Option<u64>,
    pub has_landed_work: bool,
}

/// A task's `session`, `workspace` and `worker`, which are only ever set together.
pub struct Start {
    pub session: String,
    pub workspace: String,
    pub worker: WorkerId,
}

impl Task {
    pub fn is_unfinished(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Running | Phase::Proposed)
    }

    pub fn session(&self) -> Option<&str> {
        self.last_start.as_ref().map(|start| start.session.as_str())
    }

    pub fn worker(&self) -> Option<WorkerId> {
        self.last_start.as_ref().map(|start| start.worker)
    }

    fn owns(&self, session: &Session) -> bool {
        self.last_start.as_ref().is_some_and(|start| start.workspace == session.workspace)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Open,
    Running,
    Proposed,
    Landed,
    Failed,
    Cancelled,
    Skipped,
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Open => "open",
            Self::Running => "running",
            Self::Proposed => "proposed",
            Self::Landed => "landed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        })
    }
}

impl State {
    pub fn task_ids(&self, is_wanted: impl Fn(&Task) -> bool) -> Vec<TaskId> {
        self.tasks.iter().filter(|(_, task)| is_wanted(task)).map(|(id, _)| *id).collect()
    }

    pub fn unfinished_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(|task| task.is_unfinished())
    }

    pub fn sessions_of(&self, task: &Task) -> impl Iterator<Item = &Session> {
        task.last_start.iter().flat_map(|start| self.sessions.of_workspace(&start.workspace))
    }

    pub fn is_session_of(&self, task: &Task, id: &str) -> bool {
        self.sessions.get(id).is_some_and(|session| task.owns(session))
    }

    /// Whether a session or a task has this workspace, whose first session may be forgotten.
    pub fn has_workspace(&self, workspace: &str) -> bool {
        let mut starts = self.tasks.values().filter_map(|task| task.last_start.as_ref());
        self.sessions.of_workspace(workspace).next().is_some()
            || starts.any(|start| start.workspace == workspace)
    }

    pub fn waiting_change(&self, task: &Task) -> Option<u64> {
        let mut changes = self.requests.iter().filter(|(_, request)| request.change().is_some());
        changes
            .find(|(_, change)| {
                change.actor.session().is_some_and(|id| self.is_session_of(task, id))
            })
            .map(|(seq, _)| *seq)
    }

    pub fn last_proposal(&self, task: &Task) -> Option<u64> {
        self.sessions_of(task).filter_map(|session| session.last_proposal).max()
    }

    /// The sessions of a workspace all have the same one.
    pub fn last_landing(&self, task: &Task) -> Option<u64> {
        self.sessions_of(task).find_map(|session| session.last_landing)
    }
}
