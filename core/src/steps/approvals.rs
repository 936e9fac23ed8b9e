//! Approvals and rejections of pending requests.

use super::{Case, rules_of, verdict};
use crate::{
    Decision, Explanation, Findings, Format, Hash, Op, Outcome, Reason, Request, Seq, Stage,
};

pub(crate) fn check(case: &Case, seq: Seq, entry: Hash, found: &mut Findings) {
    let Some(request) = case.state.requests.get(&seq).filter(|it| it.stage == Stage::Pending)
    else {
        return found.deny(Reason::NotWaiting(seq));
    };
    found.deny_if(entry != request.entry, Reason::WrongEntry);
    let is_counted = case.actor.human().is_some_and(|name| request.approvers.contains(name));
    // After a revocation those who are left may all have approved, and one of them says so again.
    let is_counted = is_counted && given(request) < needed(case, request);
    found.deny_if(is_counted && matches!(case.op, Op::Approve { .. }), Reason::AlreadyApproved);
}

/// Counts an approval that has passed all three steps. The last one has the request judged again.
pub(crate) fn count(case: &Case, request: &Request) -> (Decision, Option<Box<Explanation>>) {
    let allow = |reason| Decision { outcome: Outcome::Allow, reasons: vec![reason] };
    let is_new = case.actor.human().is_some_and(|name| !request.approvers.contains(name));
    let (given, needed) = (given(request) + u32::from(is_new), needed(case, request));
    if given < needed {
        return (allow(Reason::ApprovalsLeft(needed - given)), None);
    }
    let recheck = case.recheck(request);
    let now = &recheck.decision;
    let decision = match now.outcome {
        Outcome::Deny => {
            let reasons = [Reason::RecheckFailed].into_iter().chain(now.reasons.clone()).collect();
            Decision { outcome: Outcome::Deny, reasons }
        }
        Outcome::Escalate if !is_answered(case, &now.reasons, request, given) => now.clone(),
        Outcome::Escalate | Outcome::Allow => allow(Reason::Released),
    };
    (decision, Some(Box::new(recheck)))
}

fn needed(case: &Case, request: &Request) -> u32 {
    request.approvals_needed().min(verdict::cap(case))
}

/// How many humans have approved it.
pub(crate) fn given(request: &Request) -> u32 {
    request.approvers.len().try_into().unwrap_or(u32::MAX)
}

/// Whether `given` approvals of what the request's approvers saw also settle these `reasons`.
pub(crate) fn is_answered(case: &Case, reasons: &[Reason], request: &Request, given: u32) -> bool {
    were_seen(case.ctx.format, reasons, request) && Reason::approvals_asked(reasons) <= given
}

/// Whether the request's approvers saw each of these reasons to wait.
pub(crate) fn were_seen(format: Format, reasons: &[Reason], request: &Request) -> bool {
    reasons.iter().all(|reason| {
        matches!(reason, Reason::Approvals(_) | Reason::ApprovalsCapped)
            || rules_of(format).was_shown(reason, &request.reasons)
    })
}
