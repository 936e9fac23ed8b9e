//! Tasks.

use std::collections::BTreeMap;

use lonca_core::{Line, NewTask, Seq, TaskId, TaskText};
use lonca_daemon::protocol::{ListedTask, TaskState};
use serde_json::{Value, json};

use super::describe;
use crate::agent::runs::RunRecord;
use crate::base::rendered::Rendered;
use crate::base::text::{counted, dollars, indented, joined, listed, span, timestamp};
use crate::client::repo::Decided;
use crate::view::advice::Audience;

#[derive(Default)]
pub struct TaskList {
    pub items: Vec<TaskItem>,
    pub workers: Vec<WorkerItem>,
}

pub struct TaskItem {
    pub listed: ListedTask,
    /// Why it has failed, is blocked, or is to be tried again.
    pub cause: Option<String>,
}

#[derive(serde::Serialize)]
pub struct WorkerItem {
    pub id: Seq,
    pub program: Line,
    /// Whether its process has ended without retiring it.
    pub is_gone: bool,
}

pub struct ShownTask {
    pub item: TaskItem,
    pub text: TaskText,
    pub runs: Vec<RunRecord>,
}

pub struct Imported {
    /// `None` if nothing was new.
    pub decided: Option<Decided>,
    /// How many items had been added before, and how many were ticked or closed.
    pub known: usize,
    pub done: usize,
}

impl TaskItem {
    /// What there is to say beside its state.
    pub fn detail(&self) -> Option<String> {
        let ListedTask { state, ahead, task, .. } = &self.listed;
        let change = task.change.unwrap_or_default();
        let attempts = counted(task.attempts as usize, "attempt");
        match (state, &self.cause) {
            (TaskState::Failed, Some(cause)) if task.attempts > 1 => {
                Some(format!("after {attempts}, {cause}"))
            }
            (TaskState::Ready, Some(cause)) => Some(format!("to be resumed: {cause}")),
            (_, Some(cause)) => Some(cause.clone()),
            (TaskState::Waiting, _) => Some(format!("after {}", listed(ahead))),
            (TaskState::Running, _) if task.attempts > 0 => {
                Some(format!("attempt {}", task.attempts + 1))
            }
            (TaskState::Pending, _) => Some(format!("change {change} waits for a human")),
            (TaskState::Held, _) => Some(format!("change {change} waits until trunk is green")),
            (TaskState::Queued, _) => Some(format!("change {change}")),
            (TaskState::Landed, _) => Some(format!("change {}, {}", task.landed?, self.effort())),
            _ => None,
        }
    }

    /// The time that its agents took, and their cost if that is known.
    pub fn effort(&self) -> String {
        let task = &self.listed.task;
        listed([span(task.worked_ms)].into_iter().chain(task.cost.map(dollars)))
    }

    pub fn json(&self) -> Value {
        let ListedTask { id, state, task, .. } = &self.listed;
        json!({
            "id": id, "state": state, "title": task.title, "cause": self.cause, "detail": self.detail(),
            "after": task.after, "attempts": task.attempts, "since_ms": task.since_ms,
            "session": task.run.as_ref().map(|run| run.session), "change": task.change.or(task.landed),
            "source": task.source, "agent": task.agent, "limits": task.limits, "ttl_ms": task.ttl_ms,
            "worked_ms": task.worked_ms, "cost_usd": task.cost.map(|it| it.get() as f64 / 1e6),
        })
    }
}

impl TaskList {
    fn counts(&self) -> BTreeMap<TaskState, usize> {
        let mut counts = BTreeMap::new();
        self.items.iter().for_each(|it| *counts.entry(it.listed.state).or_default() += 1);
        counts
    }

    /// The counts, and whether anything will take the tasks that are ready.
    fn summary(&self) -> String {
        let (all, live) = (self.counts(), || self.workers.iter().filter(|it| !it.is_gone));
        let workers = match (live().next(), self.workers.last()) {
            (Some(_), _) => {
                listed(live().map(|it| format!("worker {} runs {}", it.id, it.program)))
            }
            (None, _) if !self.items.iter().any(|it| it.listed.task.phase.is_unfinished()) => {
                String::new()
            }
            (None, Some(last)) => {
                format!("worker {} was killed; `lonca work -- COMMAND` goes on", last.id)
            }
            (None, None) => "no worker runs; `lonca work -- COMMAND` starts one".to_owned(),
        };
        format!("{}\n{workers}", counts(&all)).trim_end().to_owned() + "\n"
    }

    /// For `lonca status`: the summary, and the tasks that need a human or have an agent.
    pub fn section(&self) -> String {
        let is_shown = |it: &&TaskItem| it.listed.state <= TaskState::Running || it.cause.is_some();
        let mut shown: Vec<&TaskItem> = self.items.iter().filter(is_shown).collect();
        shown.sort_by_key(|it| it.listed.state);
        if self.items.is_empty() && self.workers.iter().all(|it| it.is_gone) {
            return String::new();
        }
        self.summary() + &table(&shown)
    }
}

pub fn counts(counts: &BTreeMap<TaskState, usize>) -> String {
    match counts.is_empty() {
        true => "no tasks".to_owned(),
        false => listed(counts.iter().map(|(state, count)| format!("{count} {state}"))),
    }
}

fn table(items: &[&TaskItem]) -> String {
    let width = items.iter().map(|it| it.listed.id.to_string().len()).max().unwrap_or_default();
    let row = |item: &&TaskItem| {
        let ListedTask { id, state, task, .. } = &item.listed;
        let detail = item.detail().map(|it| indented(&it, width + 13)).unwrap_or_default();
        format!("{:<width$}  {state:<9}  {}\n{detail}", id.to_string(), task.title)
    };
    items.iter().map(row).collect()
}

pub fn list(list: &TaskList) -> Rendered {
    let mut text = match list.items.is_empty() {
        true => "there are no tasks; `lonca task add TEXT` or `lonca task import FILE` adds some"
            .to_owned(),
        false => table(&Vec::from_iter(&list.items)) + "\n" + &list.summary(),
    };
    if list.counts().contains_key(&TaskState::Failed) {
        text += "`lonca task retry ID` gives a failed task new attempts, and `lonca task cancel --skip ID` lets those after it go on";
    }
    Rendered::new(list.items.iter().map(TaskItem::json).collect::<Vec<_>>(), text)
}

/// One line on a task that has moved on.
pub fn news(item: &TaskItem) -> String {
    let ListedTask { id, state, task, .. } = &item.listed;
    let detail = item.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    format!("task {id} {state}: {}{detail}", task.title)
}

pub fn show(ShownTask { item, text, runs }: &ShownTask) -> Rendered {
    let (id, task) = (item.listed.id, &item.listed.task);
    let mut facts: Vec<String> = describe::limits(&task.limits).collect();
    facts.extend(task.source.as_ref().map(|source| format!("its text is from {source}")));
    facts.extend((!task.after.is_empty()).then(|| format!("comes after {}", listed(&task.after))));
    facts.extend(runs.iter().map(|run| {
        let ending = match (&run.trouble, run.ended_ms) {
            (Some(trouble), _) => trouble.summary().to_string(),
            (None, Some(_)) => "ended well".to_owned(),
            (None, None) => "has not ended".to_owned(),
        };
        format!("{} {}: {ending}", timestamp(run.started_ms), run.session)
    }));
    facts.extend(runs.last().map(|_| format!("`lonca logs {id}` shows what its agents printed")));
    let shown = format!("{}\n{}\n{text}", news(item), indented(&facts.join("\n"), 2));
    let sessions: Vec<_> = runs.iter().map(|run| run.session).collect();
    Rendered::new(joined(item.json(), json!({ "text": text, "sessions": sessions })), shown)
}

/// New tasks in full, for whoever is to approve them.
pub fn in_full(tasks: &[NewTask]) -> String {
    let one = |task: &NewTask| {
        let mut facts: Vec<String> = describe::limits(&task.limits).collect();
        facts.extend(facts.is_empty().then(|| "it may change any file".to_owned()));
        facts.extend(task.agent.as_ref().map(|agent| format!("its agent is named {agent}")));
        facts.extend(task.source.as_ref().map(|source| format!("its text is from {source}")));
        facts.extend((!task.after.is_empty()).then(|| format!("after {}", listed(&task.after))));
        format!("{} ({}):\n{}", task.title, listed(facts), indented(task.text.as_str(), 4))
    };
    tasks.iter().map(one).collect()
}

pub fn added(audience: &Audience, decided: &Decided) -> Rendered {
    let id = decided.receipt.seq;
    audience.decision(decided, json!({ "id": id }), &format!("added task {id}"))
}

pub fn imported(audience: &Audience, Imported { decided, known, done }: &Imported) -> Rendered {
    let left_out =
        [(known, "on the list already"), (done, "done already")].into_iter().filter(|it| *it.0 > 0);
    let left_out: String = left_out.map(|(count, why)| format!("; {count} {why}")).collect();
    let more = |ids: &[TaskId]| json!({ "added": ids, "known": known, "done": done });
    let Some(decided) = decided else {
        return Rendered::new(more(&[]), format!("nothing is new{left_out}"));
    };
    let tasks = decided.op.new_tasks();
    let id = |place| TaskId::new(decided.receipt.seq, place, tasks.len());
    let ids: Vec<TaskId> = (1..).zip(tasks).map(|(place, _)| id(place)).collect();
    let lines: String =
        ids.iter().zip(tasks).map(|(id, it)| format!("  {id}  {}\n", it.title)).collect();
    let mut text = format!("added {}{left_out}\n{lines}", counted(tasks.len(), "task"));
    if let Some(source) = tasks.iter().find_map(|task| task.source.as_ref()) {
        text += &format!(
            "Their text is from outside, so their changes wait for a human unless `lonca policy trust {}` has been run.",
            crate::base::text::quoted(source)
        );
    }
    audience.decision(decided, more(if decided.is_allowed() { &ids } else { &[] }), &text)
}
