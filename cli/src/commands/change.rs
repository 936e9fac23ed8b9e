//! `lonca change` and `lonca withdraw`, and what `--wait` does.

use lonca_core::{Facts, Op, Outcome, Reason, Seq};
use lonca_daemon::protocol::{Change, Fate, GetChange, GetDiff, Receipt, Run};
use lonca_store::FileDiff;
use serde_json::json;

use super::{check, describe, log};
use crate::app::App;
use crate::failure::{Exit, Failure, Result};
use crate::output::indented;

pub fn show(app: &mut App, id: Seq, wait: bool) -> Result {
    let (change, diff) = (fetch(app, id, wait)?, diff(app, id)?);
    let entry = change.proposal.entry();
    let facts = entry.facts.as_ref().and_then(Facts::proposal);
    let entries = || [entry].into_iter().chain(change.history.iter().map(|it| it.entry()));
    let mut text =
        format!("#{id} by {}: {}\n{}\n", entry.actor, describe::op(&entry.op), fate(app, &change));
    text += &facts.map(|facts| describe::delta(&facts.delta)).unwrap_or_default();
    if !change.runs.is_empty() {
        text += &format!("\nchecks:\n{}", indented(&check::describe(&change.runs, usize::MAX), 2));
    }
    text += "\nentries:\n";
    text.extend(entries().map(|entry| indented(&log::line(entry), 2)));
    text += &describe::patch(&diff);

    let value = json!({
        "change": id,
        "actor": entry.actor,
        "op": entry.op,
        "fate": change.fate,
        "facts": facts,
        "entries": entries().map(|entry| entry.seq).collect::<Vec<_>>(),
        "evidence": entries().flat_map(|entry| &entry.evidence).collect::<Vec<_>>(),
        "runs": change.runs,
        "diff": diff,
    });
    app.output.result_with_diff(value, &text)?;
    Ok(if wait { exit(&change.fate) } else { Exit::Done })
}

pub fn diff(app: &mut App, change: Seq) -> Result<Vec<FileDiff>> {
    let (call, mut diff) = (GetDiff { repo: app.repo()?, change }, Vec::new());
    app.link.client()?.stream::<_, Failure>(&call, |file| {
        diff.push(file);
        Ok(())
    })?;
    Ok(diff)
}

/// A change's fate and what failed, without its diff.
pub fn summarize(app: &mut App, id: Seq, wait: bool) -> Result {
    let change = fetch(app, id, wait)?;
    let failure = check::describe(failed_runs(&change), 5 * check::EXCERPT_LINES);
    app.output.result(
        json!({ "change": id, "fate": change.fate }),
        format!("change {id}: {}{failure}", fate(app, &change)),
    )
}

/// What became of a change. With `wait`, first shows the queue's progress until it is done with it.
pub fn fetch(app: &mut App, change: Seq, wait: bool) -> Result<Change> {
    let call =
        GetChange { repo: app.repo()?, change, wait, timeout_ms: app.patience.map(Into::into) };
    let progress = app.output.progress();
    if wait {
        app.stay_present();
    }
    app.link.retrying(|client| {
        client.stream(&call, |queue| {
            describe::queue(&queue).lines().take(1).for_each(|step| progress.say(step));
            Ok(())
        })
    })
}

pub fn withdraw(app: &mut App, change: Option<Seq>) -> Result {
    let (own, status) = (app.workspace.as_ref().map(|it| it.marker.session), app.status()?);
    let change = change.or_else(|| describe::waiting_change(&status, own?)).ok_or_else(|| {
        Exit::Usage
            .because("no change of this workspace is waiting")
            .hint("name one; `lonca status` lists them")
    })?;
    app.ask(
        &app.agent_or_human()?,
        &Op::ChangeWithdraw { change },
        &format!("withdrew change {change}"),
    )
}

/// Prints the decision of an entry that may have put `change` in the queue, and with `wait` also
/// what came of that.
pub fn report_queued(app: &mut App, op: &Op, receipt: &Receipt, change: Seq, wait: bool) -> Result {
    if !wait || receipt.decision.outcome != Outcome::Allow {
        let done = format!("change {change} is queued; `lonca change {change} --wait` follows it");
        return app.report(op, receipt, json!({ "change": change }), &done);
    }
    let outcome = fetch(app, change, wait)?;
    let mut done = format!("change {change}: {}", fate(app, &outcome));
    let failed = failed_runs(&outcome);
    done += &check::describe(failed, check::EXCERPT_LINES);
    app.report(
        op,
        receipt,
        json!({ "change": change, "fate": outcome.fate, "failed": failed }),
        &done,
    )?;
    Ok(exit(&outcome.fate))
}

/// The run that kept a change from landing, if one did. Of a held change that is trunk's own.
pub fn failed_runs(change: &Change) -> &[Run] {
    let last = change.runs.last().filter(|run| !run.evidence.passed());
    last.map(std::slice::from_ref).unwrap_or_default()
}

pub fn exit(fate: &Fate) -> Exit {
    match fate {
        Fate::Pending { .. } | Fate::Queued | Fate::Held | Fate::Landed { .. } => Exit::Done,
        Fate::Denied { .. }
        | Fate::Rejected { .. }
        | Fate::Withdrawn
        | Fate::Revoked
        | Fate::Replaced { .. } => Exit::Denied,
    }
}

pub fn fate(app: &App, change: &Change) -> String {
    let entry = change.proposal.entry();
    let adviser = app.adviser(entry.seq, &entry.op);
    match &change.fate {
        Fate::Pending { reasons } => {
            let parked = change.history.iter().rev().find_map(|record| match &record.entry().op {
                Op::ChangePark { cause, .. } if reasons.contains(&Reason::Parked) => Some(format!(": {cause}")),
                _ => None,
            });
            format!("waits for a human{}\n{}", parked.unwrap_or_default(), adviser.explain(reasons))
        }
        Fate::Held => "held, since trunk fails the checks without it too; it goes on once a change fixes trunk\n".to_owned(),
        Fate::Queued => format!("queued; `lonca change {} --wait` follows it\n", entry.seq),
        Fate::Landed { commit, checked: true } => format!("landed as {commit}, green\n"),
        Fate::Landed { commit, checked: false } => format!("landed as {commit}, unchecked\n"),
        Fate::Denied { reasons } => format!("denied\n{}", adviser.explain(reasons)),
        Fate::Rejected { message } => format!("rejected: {message}\n"),
        Fate::Withdrawn => "withdrawn\n".to_owned(),
        Fate::Revoked => "dropped, since its session was revoked\n".to_owned(),
        Fate::Replaced { by } => format!("replaced by change {by}\n"),
    }
}
