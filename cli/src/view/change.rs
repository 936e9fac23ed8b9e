//! A change, and what became of it.

use lonca_core::{Facts, Op, Reason, Seq};
use lonca_daemon::protocol::{Change, Fate, Run};
use lonca_store::FileDiff;
use serde_json::json;

use super::{check, describe, log, tests};
use crate::base::failure::Exit;
use crate::base::rendered::Rendered;
use crate::base::text::{indented, joined};
use crate::client::repo::Decided;
use crate::view::advice::Audience;

/// A request that may have put `change` in the queue.
pub struct Submitted {
    pub decided: Decided,
    pub change: Seq,
    /// What came of it, if that was waited for.
    pub outcome: Option<Box<Change>>,
}

pub fn full(audience: &Audience, id: Seq, change: &Change, diff: &[FileDiff]) -> Rendered {
    let entry = change.proposal.entry();
    let facts = entry.facts.as_ref().and_then(Facts::proposal);
    let entries = || [entry].into_iter().chain(change.history.iter().map(|it| it.entry()));
    let mut text = format!(
        "#{id} by {}: {}\n{}\n",
        entry.actor,
        describe::op(&entry.op),
        fate(audience, change)
    );
    text += &facts.map(|facts| describe::delta(&facts.delta)).unwrap_or_default();
    if !change.runs.is_empty() {
        text += &format!("\nchecks:\n{}", indented(&tests::with_runs(change, usize::MAX), 2));
    }
    text += "\nentries:\n";
    text.extend(entries().map(|entry| indented(&log::line(entry), 2)));
    text += &describe::patch(diff);

    let value = json!({
        "change": id,
        "actor": entry.actor,
        "op": entry.op,
        "fate": change.fate,
        "facts": facts,
        "entries": entries().map(|entry| entry.seq).collect::<Vec<_>>(),
        "evidence": entries().flat_map(|entry| &entry.evidence).collect::<Vec<_>>(),
        "runs": change.runs,
        "tests": tests::facts(change),
        "diff": diff,
    });
    Rendered::new(value, text).with_diff()
}

/// A change's fate and what failed, without its diff.
pub fn summary(audience: &Audience, id: Seq, change: &Change) -> Rendered {
    let text = fate_and_failure(audience, change, 5 * check::EXCERPT_LINES);
    Rendered::new(json!({ "change": id, "fate": change.fate }), format!("change {id}: {text}"))
}

pub fn submitted(
    audience: &Audience,
    Submitted { decided, change, outcome }: &Submitted,
) -> Rendered {
    let Some(outcome) = outcome else {
        let mut reasons = decided.receipt.decision.reasons.clone();
        reasons.retain(|reason| matches!(reason, Reason::InLine(_)));
        let done = format!(
            "change {change} is queued; `lonca change {change} --wait` follows it\n{}",
            audience.adviser(*change, &decided.op).explain(&reasons)
        );
        return audience.decision(decided, json!({ "change": change }), &done);
    };
    let done =
        format!("change {change}: {}", fate_and_failure(audience, outcome, check::EXCERPT_LINES));
    let more = json!({ "change": change, "fate": outcome.fate, "failed": failed_runs(outcome) });
    let text = format!("#{} {done}", decided.receipt.seq);
    Rendered::new(joined(more, &decided.receipt), text).with_exit(exit(&outcome.fate))
}

pub fn withdrawn(audience: &Audience, change: Seq, decided: &Decided) -> Rendered {
    audience.decision(decided, json!({}), &format!("withdrew change {change}"))
}

/// The fate, and then the last `lines` of the check that failed, if one did.
pub fn fate_and_failure(audience: &Audience, change: &Change, lines: usize) -> String {
    let waits = matches!(change.fate, Fate::Pending { .. });
    let findings = if waits { tests::while_waiting(change, lines) } else { String::new() };
    fate(audience, change) + &check::describe(failed_runs(change), lines) + &findings
}

/// The run that kept a change from landing, if one did. For a held change, it is the run on trunk
/// alone.
pub fn failed_runs(change: &Change) -> &[Run] {
    let has_failed = matches!(change.fate, Fate::Denied { .. } | Fate::Held);
    let last = change.runs.iter().rfind(|run| has_failed && !run.evidence.passed());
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

pub fn fate(audience: &Audience, change: &Change) -> String {
    let entry = change.proposal.entry();
    let adviser = audience.adviser(entry.seq, &entry.op);
    match &change.fate {
        Fate::Pending { reasons } => {
            let parked = change.history.iter().rev().find_map(|record| match &record.entry().op {
                Op::ChangePark { cause, .. } if reasons.contains(&Reason::Parked) => {
                    Some(format!(": {cause}"))
                }
                _ => None,
            });
            format!("waits for a human{}\n{}", parked.unwrap_or_default(), adviser.explain(reasons))
        }
        Fate::Held => "held, since trunk fails the checks without it too; \
            it continues once a change fixes trunk\n"
            .to_owned(),
        Fate::Queued => format!("queued; `lonca change {} --wait` follows it\n", entry.seq),
        Fate::Landed { commit, checked: true } => format!("landed as {commit}, green\n"),
        Fate::Landed { commit, checked: false } => format!("landed as {commit}, unchecked\n"),
        Fate::Denied { reasons } => format!("denied\n{}", adviser.explain(reasons)),
        Fate::Rejected { message } => {
            let whole = change.history.last().and_then(|it| it.entry().op.refusal());
            format!("rejected: {}\n", whole.unwrap_or(message.as_str()))
        }
        Fate::Withdrawn => "withdrawn\n".to_owned(),
        Fate::Revoked => "dropped, since its session was revoked\n".to_owned(),
        Fate::Replaced { by } => format!("replaced by change {by}\n"),
    }
}
