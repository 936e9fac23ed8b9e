//! Following a change through the queue, and withdrawing or retrying one.

use lonca_core::{Op, Outcome, Reason, Seq};
use lonca_daemon::protocol::Fate;

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::repo::{Decided, waiting_change};
use crate::view::change::Submitted;

pub fn withdraw(context: &mut Context, change: Option<Seq>) -> Result<(Seq, Decided)> {
    let (own, status) =
        (context.workspace.as_ref().map(|it| it.marker.session), context.client.status()?);
    let change = change.or_else(|| waiting_change(&status, own?)).ok_or_else(|| {
        Exit::Usage
            .because("no change of this workspace is waiting")
            .hint("name one; `lonca status` lists them")
    })?;
    Ok((change, context.ask(&context.agent_or_human()?, Op::ChangeWithdraw { change })?))
}

pub fn retry(context: &mut Context, change: Seq, wait: bool) -> Result<Submitted> {
    let decided = context.ask(&context.agent_or_human()?, Op::ChangeRetry { change })?;
    follow(context, decided, change, wait)
}

/// With `wait`, follows `change` through the queue, or through the check that comes before a human.
pub fn follow(
    context: &mut Context,
    decided: Decided,
    change: Seq,
    wait: bool,
) -> Result<Submitted> {
    let reasons = &decided.receipt.decision.reasons;
    if wait && matches!(reasons.first(), Some(Reason::InLine(_))) {
        let note = format!("change {change} goes on when its way is free: {}", listed(reasons));
        context.reporter.notice("note", note);
    }
    let is_proposal = decided.receipt.seq == change;
    let outcome = match decided.receipt.decision.outcome {
        Outcome::Allow if wait => Some(context.change(change, true)?),
        // It is checked before a human is asked, if the policy has checks for it.
        Outcome::Escalate if wait && is_proposal => Some(context.change(change, true)?)
            .filter(|it| !it.history.is_empty() || !matches!(it.fate, Fate::Pending { .. })),
        _ => None,
    };
    let outcome = outcome.map(Box::new);
    Ok(Submitted { decided, change, outcome })
}
