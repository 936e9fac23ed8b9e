//! `lonca log` and `lonca show`.

use std::time::{Duration, UNIX_EPOCH};

use lonca_core::{Entry, Facts, Merge, PathSet, Seq, printable_json};
use lonca_daemon::protocol::{Filter, GetLog};
use serde_json::{Value, json};

use super::describe;
use crate::app::App;
use crate::args::Log;
use crate::failure::{Exit, Result};
use crate::output::{indented, joined, listed};

pub fn run(app: &mut App, Log { last, actor, session, op, outcome, path }: Log) -> Result {
    let filter =
        Filter { actor, session, ops: op.into_iter().collect(), outcome, paths: paths(&path)? };
    let (call, output) =
        (GetLog { tail: last, ..GetLog::matching(app.repo()?, filter) }, app.output.clone());
    app.link.client()?.stream(&call, |record| {
        // With --json the very bytes that were signed, unless they could move a cursor.
        let signed = &record.spelling().line;
        let text = match output.json {
            false => line(record.entry()),
            true if signed.is_ascii() && !signed.contains('\x7f') => signed.clone(),
            true => printable_json(&serde_json::from_str::<Value>(signed).unwrap_or_default()),
        };
        output.bytes((text + "\n").as_bytes()).map(drop)
    })?;
    Ok(Exit::Done)
}

/// The files that typed globs stand for. A folder stands for all that is in it.
pub fn paths(typed: &[String]) -> Result<Option<PathSet>> {
    let globs = typed.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/'));
    let globs: Vec<String> = globs.flat_map(|it| [it.to_owned(), format!("{it}/**")]).collect();
    Ok((!globs.is_empty()).then(|| PathSet::try_from(globs)).transpose()?)
}

pub fn show(app: &mut App, seq: Seq) -> Result {
    let record = app.record(seq)?;
    let Entry { op, actor, decision, facts, evidence, time_ms, human, .. } = record.entry();
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from(*time_ms));
    let signed = if human.is_some() { ", who signed it" } else { "" };
    let mut text = format!(
        "entry {seq}, {}: {}\n  by:      {actor}{signed}\n  at:      {time}\n  hash:    {}\n  outcome: {decision}\n",
        op.name(),
        describe::op(op),
        record.hash()
    );
    match facts {
        Some(Facts::Proposal(facts)) => {
            text += &format!(
                "\n{}`lonca change {seq}` shows its diff and its fate\n",
                describe::delta(&facts.delta)
            )
        }
        Some(Facts::Integration(facts)) => {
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
    text.extend(evidence.iter().map(super::check::line));
    app.output.result(joined(json!(record.entry()), json!({ "hash": record.hash() })), text)
}

/// An entry in the log's columns. Every part of it is printable by its type.
pub fn line(entry: &Entry) -> String {
    let Entry { seq, op, decision, actor, .. } = entry;
    let (name, outcome, reasons) =
        (op.name(), decision.outcome, decision.spelled_reasons().join(", "));
    format!("{seq} {name:<17} {outcome:<8} {actor:<34} {reasons}").trim_end().to_owned()
}
