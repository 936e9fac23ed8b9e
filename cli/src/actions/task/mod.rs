//! The list of tasks: adding to it, and reading it.

pub mod import;
mod issues;
mod markdown;

use std::collections::BTreeSet;

use lonca_core::{Ending, Name, NewTask, Op, Phase, TaskId, TaskText};
use lonca_daemon::protocol::{Fate, ListedTask, TaskState, Tasks};

use crate::actions::checkout;
use crate::actions::context::Context;
use crate::actions::open_session::SessionTerms;
use crate::agent::runs::Runs;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::repo::{Decided, no_task};
use crate::view::task::{ShownTask, TaskItem, TaskList, WorkerItem};

/// What the user asks of new tasks, beside their text.
#[derive(Default)]
pub struct TaskTerms {
    pub agent: Option<Name>,
    pub after: BTreeSet<TaskId>,
    pub session: SessionTerms,
}

impl TaskTerms {
    fn new_task(&self, text: &str) -> Result<NewTask> {
        let text = text.replace("\r\n", "\n");
        if text.trim().is_empty() {
            return Err(Exit::BadInput
                .because("a task has no text")
                .hint("say what is to be done"));
        }
        let mut task = NewTask::new(text.trim().parse::<TaskText>()?);
        (task.agent, task.after) = (self.agent.clone(), self.after.clone());
        (task.limits, task.ttl_ms) = (self.session.limits()?, self.session.ttl.map(Into::into));
        Ok(task)
    }
}

/// In a workspace, it is the agent's suggestion.
pub fn add(context: &mut Context, text: &str, terms: &TaskTerms) -> Result<Decided> {
    let task = terms.new_task(text)?;
    let op = match context.workspace {
        Some(_) => Op::TaskSuggest { task },
        None => {
            checkout::require_under_gate(context).map(|()| Op::TaskAdd { tasks: vec![task] })?
        }
    };
    context.ask(&context.agent_or_human()?, op)
}

pub fn list(context: &mut Context) -> Result<TaskList> {
    context.refuse_in_workspace()?;
    let (tasks, runs) = (context.client.tasks()?, runs(context)?);
    let items = tasks.tasks.iter().map(|it| item(context, &tasks, it)).collect::<Result<_>>()?;
    let workers = tasks.workers.iter().map(|(&id, worker)| {
        let folder = runs.of_worker(id);
        let is_gone = folder.exists() && !folder.is_live();
        WorkerItem { id, program: worker.enrolment.program.clone(), is_gone }
    });
    Ok(TaskList { items, workers: workers.collect() })
}

pub fn show(context: &mut Context, id: TaskId) -> Result<ShownTask> {
    context.refuse_in_workspace()?;
    let tasks = context.client.tasks()?;
    let item = item(context, &tasks, tasks.get(id).ok_or_else(|| no_task(id))?)?;
    let mut records = runs(context)?.records();
    records.retain(|record| record.task == Some(id));
    Ok(ShownTask { item, text: context.client.task_as_asked(id)?.text, runs: records })
}

pub fn runs(context: &mut Context) -> Result<Runs> {
    let repo = context.client.repo()?;
    Ok(Runs::of(context.home(), &repo))
}

pub fn item(context: &mut Context, tasks: &Tasks, listed: &ListedTask) -> Result<TaskItem> {
    let cause = match listed.state {
        TaskState::Failed | TaskState::Ready => setback(context, listed)?,
        TaskState::Blocked => Some(blockers(tasks, listed)),
        _ => None,
    };
    Ok(TaskItem { listed: listed.clone(), cause })
}

fn blockers(tasks: &Tasks, task: &ListedTask) -> String {
    let ahead = task.ahead.iter().filter_map(|id| tasks.get(*id));
    listed(ahead.filter_map(|it| match it.state {
        TaskState::Failed => Some(format!("task {} has failed", it.id)),
        TaskState::Cancelled => Some(format!("task {} was cancelled", it.id)),
        TaskState::Blocked => Some(format!("task {} is blocked", it.id)),
        _ => None,
    }))
}

/// Why the task's last run did not land.
fn setback(context: &mut Context, ListedTask { task, .. }: &ListedTask) -> Result<Option<String>> {
    if let Some(change) = task.change {
        return Ok(Some(match context.change(change, false)?.fate {
            Fate::Denied { reasons } => format!("change {change} was denied: {}", listed(reasons)),
            Fate::Rejected { message } => format!("change {change} was rejected: {message}"),
            Fate::Revoked => format!("change {change} was dropped with its session"),
            _ => format!("change {change} was withdrawn"),
        }));
    }
    let Some((session, (ending, detail))) =
        task.run.as_ref().and_then(|run| Some((run.session, run.ending.as_ref()?)))
    else {
        return Ok(None);
    };
    let trouble = runs(context)?.of_session(session).record().and_then(|record| record.trouble);
    Ok(match (ending, trouble.filter(|it| it.ending == *ending)) {
        (Ending::Clean, _) if task.phase == Phase::Failed => Some("it changed nothing".to_owned()),
        (Ending::Clean | Ending::Proposed, _) => None,
        (Ending::Interrupted, _) => Some(format!("it was interrupted: {detail}")),
        (_, Some(trouble)) => Some(format!("its agent {}", trouble.summary())),
        (_, None) => Some(format!("its agent {detail}")),
    })
}
