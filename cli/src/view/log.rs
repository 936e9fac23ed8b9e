//! Entries of the log.

use lonca_core::{Entry, Facts, Merge, Record, Seq};
use serde_json::json;

use super::{check, describe};
use crate::base::rendered::Rendered;
use crate::base::text::{indented, joined, listed, timestamp};

pub fn entry(seq: Seq, record: &Record) -> Rendered {
    let Entry { op, actor, decision, facts, evidence, time_ms, human, .. } = record.entry();
    let time = timestamp(*time_ms);
    let signed = if human.is_some() { ", who signed it" } else { "" };
    let mut text = format!(
        "entry {seq}, {}: {}\n  by:      {actor}{signed}\n  at:      {time}\n  hash:    \
         {}\n  outcome: {decision}\n",
        op.name(),
        describe::op(op),
        record.hash()
    );
    match facts {
        Some(Facts::Proposal(facts) | Facts::ProposalV2 { facts, .. }) => {
            text += &format!(
                "\n{}`lonca change {seq}` shows its diff and its fate\n",
                describe::delta(&facts.delta)
            )
        }
        Some(Facts::Integration(facts) | Facts::IntegrationV2 { facts, .. }) => {
            text.extend(facts.merges.iter().map(|merge| match merge {
                Merge::Clean { change, commit, delta, .. } => {
                    format!("\nchange {change} as {commit}: {}", describe::delta(delta))
                }
                Merge::Conflict { change, symbols } => {
                    format!("\nchange {change} conflicts in {}\n", listed(symbols))
                }
            }))
        }
        _ => text += &format!("\n{}", indented(&format!("{:#}", json!(op)), 2)),
    }
    text.extend(evidence.iter().map(check::line));
    Rendered::new(joined(json!(record.entry()), json!({ "hash": record.hash() })), text)
}

/// An entry in the log's columns. Its fields' types allow no control characters, so it is safe to
/// print.
pub fn line(entry: &Entry) -> String {
    let Entry { seq, op, decision, actor, .. } = entry;
    let (name, outcome, reasons) =
        (op.name(), decision.outcome, decision.spelled_reasons().join(", "));
    format!("{seq} {name:<17} {outcome:<8} {actor:<34} {reasons}").trim_end().to_owned()
}
