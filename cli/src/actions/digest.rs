//! Gathers what has happened since the user last looked.

use lonca_core::{Action, Entry, Millis, Op, Outcome, Seq, Stage};
use lonca_daemon::protocol::{Filter, GetLog, TaskState};
use serde::{Deserialize, Serialize};

use crate::actions::context::Context;
use crate::actions::task;
use crate::base::failure::{AtPath, Result};
use crate::base::json_file;
use crate::base::text::listed;
use crate::view::describe;
use crate::view::digest::Digest;
use crate::view::status::Overview;

const LANDED_SHOWN_MAX: usize = 20;
/// At a first look, a long log is not read from its start.
const FIRST_LOOK_ENTRIES: u64 = 20_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Look {
    entries: u64,
    time_ms: Millis,
}

pub fn gather(context: &mut Context, overview: &Overview) -> Result<Digest> {
    let (runs, Overview { status, tasks, .. }) = (task::runs(context)?, overview);
    // After a restore, the log may be shorter.
    let last = json_file::read::<Look>(&runs.last_look()).filter(|it| it.entries <= status.entries);
    let Look { entries, time_ms } = last.unwrap_or_default();
    let mut digest = Digest { since_ms: last.map(|it| it.time_ms), ..Digest::default() };

    for Entry { op, .. } in news(context, last, status.entries)? {
        match op {
            Op::ChangeIntegrate(it) => digest.landed.extend(it.changes.iter().map(|it| it.change)),
            Op::WorkerRetire { workers, cause } if !cause.as_str().is_empty() => {
                digest.stopped.extend(workers.into_iter().map(|worker| (worker, cause.clone())))
            }
            _ => {}
        }
    }
    for &change in digest.landed.iter().rev().take(LANDED_SHOWN_MAX).rev() {
        let task = tasks.items.iter().find(|it| it.listed.task.landed == Some(change));
        let task = task.map(|it| format!(" (task {}, {})", it.listed.id, it.effort()));
        let intent = describe::op(&context.client.record(change)?.entry().op);
        digest.last_landed.push(format!("#{change} {intent}{}", task.unwrap_or_default()));
    }
    let waiting = status
        .requests
        .iter()
        .filter(|(_, it)| it.stage == Stage::Pending && time_ms < it.since_ms);
    digest.waiting = waiting
        .map(|(seq, it)| {
            format!("#{seq} {} ({})", describe::op(&it.op), listed(it.reasons.first()))
        })
        .collect();

    let failed = tasks
        .items
        .iter()
        .filter(|it| it.listed.state == TaskState::Failed && time_ms < it.listed.task.since_ms);
    let failed = failed.map(|it| {
        format!(
            "task {} {}: {}",
            it.listed.id,
            it.listed.task.title,
            it.detail().unwrap_or_default()
        )
    });
    let changes = overview.failed_changes.iter().filter(|it| entries <= it.closed_by.get());
    let changes = changes.map(|it| format!("#{} {}: {}", it.change, it.intent, it.cause));
    let crashes = overview.failed_runs.iter().filter(|it| time_ms < it.ended_ms);
    let crashes = crashes.map(|it| format!("{}: {}", it.title(), it.cause));
    digest.failed = failed.chain(changes).chain(crashes).collect();

    for run in runs.records() {
        if let Some(ended_ms) = run.ended_ms.filter(|ended_ms| time_ms < *ended_ms) {
            digest.worked_ms =
                Some(digest.worked_ms.unwrap_or_default() + ended_ms.since(run.started_ms));
            digest.cost = digest.cost.into_iter().chain(run.cost).reduce(|a, b| a + b);
        }
    }
    Ok(digest)
}

/// Notes that the user has seen all that `overview` shows.
pub fn note_look(context: &mut Context, Overview { status, .. }: &Overview) -> Result<()> {
    let path = task::runs(context)?.last_look();
    path.parent().map(std::fs::create_dir_all).transpose().at(&path)?;
    json_file::write(&path, &Look { entries: status.entries, time_ms: status.time_ms })
}

fn news(context: &mut Context, look: Option<Look>, end: u64) -> Result<Vec<Entry>> {
    let ops = [Action::ChangeIntegrate].into_iter();
    // A daemon of the first release would not know the word.
    let has_workers = Action::WorkerRetire.since() <= context.client.format()?;
    let ops = ops.chain(has_workers.then_some(Action::WorkerRetire));
    let filter = Filter { outcome: Some(Outcome::Allow), ..Filter::ops(ops) };
    let call = GetLog {
        first: Seq::new(look.map_or(end.saturating_sub(FIRST_LOOK_ENTRIES), |it| it.entries)),
        last: Some(Seq::new(end.saturating_sub(1))),
        ..GetLog::matching(context.client.repo()?, filter)
    };
    Ok(context.client.items(&call)?.iter().map(|record| record.entry().clone()).collect())
}
