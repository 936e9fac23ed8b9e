//! `lonca pending`, `lonca approve` and `lonca reject`.

use lonca_core::{Line, Op, Reason, Seq, Stage};
use serde_json::json;

use super::{change, describe};
use crate::app::App;
use crate::failure::{Exit, Result};

pub fn pending(app: &mut App) -> Result {
    let status = app.status()?;
    let pending = || status.requests.iter().filter(|(_, request)| request.stage == Stage::Pending);
    let mut text: String = pending().map(|it| describe::request(it, &status)).collect();
    text += if text.is_empty() {
        "nothing waits for a human"
    } else {
        "next: lonca review, or lonca approve SEQ and lonca reject SEQ -m WHY"
    };
    app.output.result(pending().map(describe::request_json).collect::<Vec<_>>(), text)
}

pub fn approve(app: &mut App, seqs: &[Seq], wait: bool) -> Result {
    let human = app.human()?;
    let requests = app.status()?.requests;
    // All are approved before any is waited for, so that they can land together.
    let mut approvals = Vec::new();
    let asked = seqs.iter().try_for_each(|&seq| -> Result<()> {
        let entry = requests.get(&seq).map(|request| request.entry).unwrap_or_default();
        let op = Op::Approve { request: seq, entry };
        approvals.push((seq, app.submit(&human, &op)?, op));
        Ok(())
    });

    let mut exit = Exit::Done;
    for (seq, receipt, op) in approvals {
        let is_change = requests.get(&seq).is_some_and(|request| request.change().is_some());
        exit = exit.max(match receipt.decision.reasons.as_slice() {
            [Reason::Released] if is_change => {
                change::report_queued(app, &op, &receipt, seq, wait)?
            }
            [Reason::ApprovalsLeft(left)] => {
                app.report(&op, &receipt, json!({}), &format!("approved {seq}; {left} more to go"))?
            }
            _ => app.report(
                &op,
                &receipt,
                json!({}),
                &format!("approved {seq}, and it has taken effect"),
            )?,
        });
    }
    asked.map(|()| exit)
}

pub fn reject(app: &mut App, seq: Seq, message: &str) -> Result {
    let human = app.human()?;
    let entry = app.status()?.requests.get(&seq).map(|request| request.entry).unwrap_or_default();
    let op = Op::Reject { request: seq, entry, message: Line::flatten(message) };
    app.ask(&human, &op, &format!("rejected {seq}"))
}
