//! The page of one entry, and the rows of the timeline.

use lonca_core::{Entry, Facts, Merge, Op, Outcome, Reason, Seq, Stage};
use lonca_daemon::protocol::{Change, Run};
use serde_json::{Value, json};

use crate::actions::context::Context;
use crate::actions::review;
use crate::base::failure::Result;
use crate::base::text::joined;
use crate::view::review::{Background, Waiting};
use crate::view::{self, check, describe};

pub(super) fn row(entry: &Entry) -> Value {
    let row = json!({
        "seq": entry.seq, "time_ms": entry.time_ms, "op": entry.op.name(),
        "actor": entry.actor.to_string(), "title": describe::op(&entry.op),
        "about": entry.op.concerns(), "fate": null,
    });
    joined(row, &entry.decision)
}

/// The same, with what became of it if it is a change.
pub(super) fn row_with_fate(context: &mut Context, entry: &Entry) -> Result<Value> {
    let change = entry.op.proposal().map(|_| context.change(entry.seq, false)).transpose()?;
    let fate = change.and_then(|it| json!(it.fate).get("state").cloned());
    Ok(joined(row(entry), json!({ "fate": fate })))
}

pub(super) fn page(context: &mut Context, seq: Seq) -> Result<Value> {
    let record = context.client.record(seq)?;
    let (entry, audience) = (record.entry(), context.audience());
    let change = entry.op.proposal().map(|_| context.change(seq, false)).transpose()?;
    let (status, is_checking) =
        (context.client.status()?, context.client.unchecked()?.contains(&seq));
    let request = status.requests.get(&seq).filter(|it| it.stage == Stage::Pending);
    let waiting = request.map(|it| Waiting::new(&audience, &status, (seq, it), is_checking));

    let adviser = audience.adviser(seq, &entry.op);
    let is_news = |it: &&Reason| {
        entry.decision.outcome == Outcome::Allow || !matches!(it, Reason::Approvals(_))
    };
    let reasons = entry.decision.reasons.iter().filter(is_news).map(|it| (it, adviser.advice(it)));
    let runs = match &change {
        Some(change) => {
            let entries = change.history.iter().map(|it| it.entry());
            let last = entries.rev().find(|it| !it.evidence.is_empty()).unwrap_or(entry);
            with_subjects(&change.runs, last)
        }
        None => with_subjects(&runs_of(context, entry), entry),
    };
    let change = match &change {
        Some(change) => {
            let background = Background::of(context, &status, entry)?;
            Some(joined(of_change(context, change), background))
        }
        None => None,
    };
    let more = json!({
        "reasons": reasons.collect::<Vec<_>>(), "details": view::review::details(&entry.op),
        "runs": runs, "waiting": waiting, "change": change,
    });
    Ok(joined(row(entry), more))
}

/// The runs of `entry`, each with the tree that it was on, unless that is the change's own.
fn with_subjects(runs: &[Run], entry: &Entry) -> Vec<Value> {
    let merges = entry.facts.iter().filter_map(Facts::integration).flat_map(|it| &it.merges);
    let is_merged =
        |id| merges.clone().any(|it| matches!(it, Merge::Clean { tree, .. } if *tree == id));
    let mixed = entry.facts.as_ref().and_then(Facts::integration_v2).and_then(|it| it.trunk_tests);
    let subject = |tree| match &entry.facts {
        Some(Facts::Trunk { tree: trunk, .. }) if *trunk != tree => None,
        _ if is_merged(tree) => None,
        _ if mixed == Some(tree) => Some("with trunk's tests"),
        _ => Some("on trunk alone"),
    };
    runs.iter().map(|run| joined(json!({ "subject": subject(run.evidence.tree) }), run)).collect()
}

fn runs_of(context: &mut Context, entry: &Entry) -> Vec<Run> {
    let runs = entry.evidence.iter().map(|evidence| {
        let output = context.client.blob(evidence.output).unwrap_or_else(|_| b"[redacted]".into());
        let text = console::strip_ansi_codes(&String::from_utf8_lossy(&output)).into_owned();
        Run { evidence: evidence.clone(), text }
    });
    runs.collect()
}

fn of_change(context: &mut Context, change: &Change) -> Value {
    let facts = change.proposal.entry().facts.as_ref().and_then(Facts::proposal);
    json!({
        "fate": change.fate,
        "outcome": view::change::fate(&context.audience(), change).trim_end(),
        "caveat": view::tests::caveat(change),
        "summary": facts.map(|it| describe::delta(&it.delta)).unwrap_or_default(),
        "evidence": view::tests::findings(change, check::EXCERPT_LINES),
        "tests": review::tests(context, change),
        "history": change.history.iter().map(|it| row(it.entry())).collect::<Vec<_>>(),
    })
}

/// The files of a change, or those of a new policy.
pub(super) fn files(
    context: &mut Context,
    seq: Seq,
    since: Option<Seq>,
) -> Result<Vec<lonca_store::ChangedFile>> {
    match &context.client.record(seq)?.entry().op {
        Op::PolicyUpdate(update) => {
            let old = match &context.client.record(update.replaces)?.entry().op {
                Op::RepoInit(genesis) => genesis.files.clone(),
                Op::PolicyUpdate(earlier) => earlier.files.clone(),
                _ => context.client.policy_in_force()?.files,
            };
            Ok(view::policy::changed_files(&old, &update.files))
        }
        op if op.proposal().is_some() => context.client.files(seq, since),
        _ => Ok(Vec::new()),
    }
}
