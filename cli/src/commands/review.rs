//! `lonca review`.

use std::collections::BTreeSet;

use lonca_core::{Op, Reason, Stage};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::json;

use crate::app::App;
use crate::dossier::Dossier;
use crate::failure::{Exit, Result};
use crate::output::counted;

enum Choice {
    Answer(Box<Op>),
    Skip,
    Quit,
}

pub fn run(app: &mut App) -> Result {
    let (human, mut seen, mut exit) = (app.human()?, BTreeSet::new(), Exit::Done);
    loop {
        // Asked for anew each time, since agents go on while the human reads.
        let status = app.status()?;
        let pending = || status.requests.iter().filter(|(_, it)| it.stage == Stage::Pending);
        let unseen: Vec<_> = pending().filter(|(_, it)| !seen.contains(&it.entry)).collect();
        let Some(&(&seq, request)) = unseen.first() else { break };
        seen.insert(request.entry);
        let dossier = Dossier::gather(app, &status, seq, request)?;
        app.output.result_with_diff(&dossier, &dossier.text())?;
        let op = match choose(app, &dossier, unseen.len() - 1)? {
            Choice::Answer(op) => op,
            Choice::Skip => continue,
            Choice::Quit => break,
        };
        let receipt = app.submit(&human, &op)?;
        let done = match (&*op, receipt.decision.reasons.as_slice()) {
            (Op::Reject { .. }, _) => format!("rejected {seq}"),
            (_, [Reason::ApprovalsLeft(left)]) => format!("approved {seq}; {left} more to go"),
            _ if request.change().is_some() => {
                format!("approved {seq}; `lonca change {seq} --wait` follows it through the queue")
            }
            _ => format!("approved {seq}"),
        };
        exit = exit.max(app.report(&op, &receipt, json!({}), &done)?);
    }
    let left = app.status()?.requests.values().filter(|it| it.stage == Stage::Pending).count();
    let text = if left == 0 {
        "nothing waits for a human".to_owned()
    } else {
        format!("still waiting: {}", counted(left, "request"))
    };
    app.output.result(json!({ "pending": left }), text).map(|_| exit)
}

fn choose(app: &App, Dossier { seq, hash, title, .. }: &Dossier, more: usize) -> Result<Choice> {
    // What was typed before this was shown is no answer to it. This fails where there is no terminal.
    let _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
    let question =
        format!("\n#{seq} {title} ({more} more)\n[a]pprove, [r]eject, [s]kip or [q]uit?");
    loop {
        let refusal = match app.output.prompt(&question)?.map(|it| it.to_lowercase()).as_deref() {
            Some("a" | "approve") => None,
            Some("r" | "reject") => match app.output.prompt("Why? The agent is told.")? {
                Some(message) if !message.is_empty() => Some(message),
                _ => continue,
            },
            Some("s" | "skip") => return Ok(Choice::Skip),
            Some("q" | "quit") | None => return Ok(Choice::Quit),
            Some(_) => continue,
        };
        return Ok(Choice::Answer(Dossier::answer(*seq, *hash, refusal.as_deref()).into()));
    }
}
