//! Gathering and answering the requests that wait for a human.

use lonca_core::{Hash, Line, Op, Request, Seq};
use lonca_daemon::protocol::Status;

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::client::repo::Decided;
use crate::view;
use crate::view::review::ReviewItem;

pub fn item(
    context: &mut Context,
    status: &Status,
    seq: Seq,
    request: &Request,
) -> Result<ReviewItem> {
    let (diff, change) = match &request.op {
        Op::PolicyUpdate(update) => (
            view::policy::file_diffs(&context.client.policy_in_force()?.files, &update.files),
            None,
        ),
        _ if request.change().is_some() => {
            (context.client.diff(seq)?, Some(context.change(seq, false)?))
        }
        _ => (Vec::new(), None),
    };
    Ok(ReviewItem::new(&context.audience(), status, seq, request, diff, change.as_ref()))
}

/// The human's answer: a yes, or a no with its reason.
pub fn answer(seq: Seq, hash: Hash, refusal: Option<&str>) -> Op {
    match refusal.map(Line::flatten) {
        None => Op::Approve { request: seq, entry: hash },
        Some(message) => Op::Reject { request: seq, entry: hash, message },
    }
}

pub struct Approval {
    pub request: Seq,
    pub is_change: bool,
    pub decided: Decided,
}

/// Approves each request, and waits for none, so that the changes can land together. After a
/// failure it returns the approvals that were made before it.
pub fn approve(context: &mut Context, seqs: &[Seq]) -> Result<(Vec<Approval>, Result<()>)> {
    let (human, requests, mut approvals) =
        (context.human()?, context.client.status()?.requests, Vec::new());
    let asked = seqs.iter().try_for_each(|&request| {
        let found = requests.get(&request);
        let decided = context
            .ask(&human, answer(request, found.map(|it| it.entry).unwrap_or_default(), None))?;
        approvals.push(Approval {
            request,
            is_change: found.is_some_and(|it| it.change().is_some()),
            decided,
        });
        Ok(())
    });
    Ok((approvals, asked))
}

pub fn reject(context: &mut Context, seq: Seq, message: &str) -> Result<Decided> {
    let human = context.human()?;
    let entry = context
        .client
        .status()?
        .requests
        .get(&seq)
        .map(|request| request.entry)
        .unwrap_or_default();
    context.ask(&human, answer(seq, entry, Some(message)))
}
