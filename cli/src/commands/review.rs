//! `lonca review`, `lonca approve` and `lonca reject`.

use std::collections::BTreeSet;

use lonca_core::{Op, Reason, Seq, Stage};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::json;

use crate::actions::context::Context;
use crate::actions::review::Approval;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::base::text::counted;
use crate::view::review::ReviewItem;
use crate::{actions, view};

enum Choice {
    Answer(Box<Op>),
    Skip,
    Quit,
}

pub fn run(context: &mut Context, output: &Output) -> Result {
    let (human, mut seen, mut exit) = (context.human()?, BTreeSet::new(), Exit::Done);
    loop {
        // Asked for anew each time, since agents go on while the human reads.
        let status = context.client.status()?;
        let pending = || status.requests.iter().filter(|(_, it)| it.stage == Stage::Pending);
        let unseen: Vec<_> = pending().filter(|(_, it)| !seen.contains(&it.entry)).collect();
        let Some(&(&seq, request)) = unseen.first() else { break };
        seen.insert(request.entry);
        let item = actions::review::item(context, &status, seq, request)?;
        output.print(Rendered::new(&item, item.text()).with_diff())?;
        let op = match choose(output, &item, unseen.len() - 1)? {
            Choice::Answer(op) => op,
            Choice::Skip => continue,
            Choice::Quit => break,
        };
        let decided = context.ask(&human, *op)?;
        let done = match (&decided.op, decided.receipt.decision.reasons.as_slice()) {
            (Op::Reject { .. }, _) => format!("rejected {seq}"),
            (_, [Reason::ApprovalsLeft(left)]) => format!("approved {seq}; {left} more to go"),
            _ if request.change().is_some() => {
                format!("approved {seq}; `lonca change {seq} --wait` follows it through the queue")
            }
            _ => format!("approved {seq}"),
        };
        exit = exit.max(output.print(context.audience().decision(&decided, json!({}), &done))?);
    }
    let left =
        context.client.status()?.requests.values().filter(|it| it.stage == Stage::Pending).count();
    let text = if left == 0 {
        "nothing waits for a human".to_owned()
    } else {
        format!("still waiting: {}", counted(left, "request"))
    };
    output.print(Rendered::new(json!({ "pending": left }), text).with_exit(exit))
}

fn choose(
    output: &Output,
    ReviewItem { seq, hash, title, .. }: &ReviewItem,
    more: usize,
) -> Result<Choice> {
    // What was typed before this was shown is no answer to it. This fails where there is no
    // terminal.
    let _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
    let question =
        format!("\n#{seq} {title} ({more} more)\n[a]pprove, [r]eject, [s]kip or [q]uit?");
    loop {
        let refusal = match output.prompt(&question)?.map(|it| it.to_lowercase()).as_deref() {
            Some("a" | "approve") => None,
            Some("r" | "reject") => match output.prompt("Why? The agent is told.")? {
                Some(message) if !message.is_empty() => Some(message),
                _ => continue,
            },
            Some("s" | "skip") => return Ok(Choice::Skip),
            Some("q" | "quit") | None => return Ok(Choice::Quit),
            Some(_) => continue,
        };
        return Ok(Choice::Answer(actions::review::answer(*seq, *hash, refusal.as_deref()).into()));
    }
}

pub fn approve(context: &mut Context, output: &Output, seqs: &[Seq], wait: bool) -> Result {
    let ((approvals, asked), audience) =
        (actions::review::approve(context, seqs)?, context.audience());
    let mut exit = Exit::Done;
    for Approval { request, is_change, decided } in approvals {
        let approved = |done: String| audience.decision(&decided, json!({}), &done);
        let rendered = match decided.receipt.decision.reasons.as_slice() {
            [Reason::Released] if is_change => view::change::submitted(
                &audience,
                &actions::change::follow(context, decided, request, wait)?,
            ),
            [Reason::ApprovalsLeft(left)] => {
                approved(format!("approved {request}; {left} more to go"))
            }
            _ => approved(format!("approved {request}, and it has taken effect")),
        };
        exit = exit.max(output.print(rendered)?);
    }
    asked.map(|()| exit)
}

pub fn reject(context: &mut Context, seq: Seq, message: &str) -> Result<Rendered> {
    let decided = actions::review::reject(context, seq, message)?;
    Ok(context.audience().decision(&decided, json!({}), &format!("rejected {seq}")))
}
