//! `lonca log`.

use lonca_core::{Entry, Seq};

use crate::app::App;
use crate::failure::{Exit, Result};

pub fn run(app: &mut App, last: Option<u64>) -> Result {
    let first = match last {
        Some(count) => Seq::new(app.status()?.entries.saturating_sub(count)),
        None => Seq::default(),
    };
    let output = app.output.clone();
    app.read_log(first, None, |record| {
        // With --json the very bytes that were signed.
        let text = if output.json { record.spelling().line.clone() } else { line(record.entry()) };
        output.bytes((text + "\n").as_bytes()).map(drop)
    })?;
    Ok(Exit::Done)
}

/// An entry in the log's columns. Every part of it is printable by its type.
pub fn line(entry: &Entry) -> String {
    let Entry { seq, op, decision, actor, .. } = entry;
    let (name, outcome, reasons) =
        (op.name(), decision.outcome, decision.spelled_reasons().join(", "));
    format!("{seq} {name:<17} {outcome:<8} {actor:<34} {reasons}").trim_end().to_owned()
}
