//! Gathering and answering the requests that wait for a human.

mod background;
mod comments;

use lonca_core::{Format, Hash, Line, Op, Request, Seq};
use lonca_daemon::protocol::Status;

pub use self::background::tests;
pub use self::comments::{Comment, Objection};
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::client::repo::Decided;
use crate::view;
use crate::view::review::{Background, ReviewItem, Waiting};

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
            let change = context.change(seq, false)?;
            let background = Background::of(context, status, change.proposal.entry())?;
            (context.client.diff(seq)?, Some((change, background)))
        }
        _ => (Vec::new(), None),
    };
    let is_checking = context.client.unchecked()?.contains(&seq);
    let waiting = Waiting::new(&context.audience(), status, (seq, request), is_checking);
    Ok(ReviewItem::new(status, (seq, request), waiting, diff, change))
}

/// The human's answer: a yes, or a no with its reason.
pub fn answer(
    context: &mut Context,
    request: Seq,
    entry: Hash,
    refusal: Option<&str>,
) -> Result<Op> {
    let Some(text) = refusal.map(str::trim) else { return Ok(Op::Approve { request, entry }) };
    let message = Line::flatten(text);
    if message.as_str() == text {
        return Ok(Op::Reject { request, entry, message });
    }
    let too_long = |limit: &str| {
        Exit::BadInput.because(format!("the message is longer than {limit}")).hint("shorten it")
    };
    if Format::V2 <= context.client.format()? {
        let text = text.replace('\0', "").parse().map_err(|_| too_long("100,000 bytes"))?;
        return Ok(Op::ChangeReturn { request, entry, text });
    }
    if message.as_str().ends_with('…') && !text.ends_with('…') {
        return Err(too_long("the 500 characters that this log takes until `lonca upgrade`"));
    }
    Ok(Op::Reject { request, entry, message })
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
        let entry = found.map(|it| it.entry).unwrap_or_default();
        let decided = context.ask(&human, Op::Approve { request, entry })?;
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
    // In format 1 this command has always cut a long message, and scripts may count on that.
    let line = Some(Line::flatten(message))
        .filter(|_| context.client.format().is_ok_and(|it| it < Format::V2));
    let op = answer(context, seq, entry, Some(line.as_ref().map_or(message, Line::as_str)))?;
    context.ask(&human, op)
}
