//! `change.retry`: a change that failed its checks goes back into the queue as it was.

use super::early_check;
use crate::steps::Case;
use crate::v1::integration::adopt;
use crate::{
    Actor, Entry, Explanation, Findings, Name, Op, Outcome, Reason, Request, Seq, Stage, State,
};

/// How many failed changes are remembered.
const FAILED_MAX: usize = 100;

/// Returns the recheck that objected, if one did.
pub(super) fn check(case: &Case, change: Seq, found: &mut Findings) -> Option<Box<Explanation>> {
    let state = case.state;
    // Without its session, a change could not be held to that session's limits.
    let has_session =
        |it: &&Request| it.actor.session().is_none_or(|it| state.sessions.contains_key(&it));
    let failed = state.failed.iter().find(|(seq, _)| *seq == change).map(|(_, request)| request);
    let Some(request) = failed.filter(has_session) else {
        found.deny(Reason::NotFailed(change));
        return None;
    };
    if case.actor.session().is_some() && !is_of_workspace(state, request, case.actor) {
        found.deny(Reason::NotYours);
        return None;
    }
    // A new reason to wait comes up when the queue judges it again.
    let recheck = Some(case.recheck(request)).filter(|it| it.decision.outcome == Outcome::Deny)?;
    adopt(&recheck, found);
    Some(Box::new(recheck))
}

pub(super) fn take_effect(state: &mut State, seq: Seq, change: Seq) {
    let index = state.failed.iter().position(|(failed, _)| *failed == change);
    if let Some((_, request)) = index.and_then(|index| state.failed.remove(index)) {
        // No policy has this number, so the change is judged again before it lands.
        let (since_ms, policy_seq) = (state.time_ms, seq);
        state.unchecked.extend((request.stage == Stage::Pending).then_some(change));
        state.requests.insert(change, Request { since_ms, policy_seq, held_by: None, ..request });
    }
}

/// Remembers the changes that `entry` fails, and forgets those that it outdates.
pub(super) fn observe(state: &mut State, entry: &Entry) {
    let mut failed = std::mem::take(&mut state.failed);
    match (&entry.op, entry.decision.outcome) {
        (op, Outcome::Deny) if matches!(entry.decision.reasons[..], [Reason::CheckFailed(_)]) => {
            let checked = early_check::subject(state, entry);
            for landing in op.integration().iter().flat_map(|it| &it.changes) {
                let request = state.requests.get(&landing.change);
                let closed = request.filter(|it| it.stage == Stage::Queued || checked.is_some());
                failed.extend(closed.map(|request| (landing.change, request.clone())));
            }
            failed.drain(..failed.len().saturating_sub(FAILED_MAX));
        }
        (_, Outcome::Deny) => {}
        (Op::ChangePropose(_), _) => {
            failed.retain(|(_, request)| !is_of_workspace(state, request, &entry.actor));
        }
        (Op::Redact { entry: redacted, .. }, _) => failed.retain(|(seq, _)| seq != redacted),
        _ => {}
    }
    state.failed = failed;
}

/// Voids what a key that is not trusted any more has proposed and approved.
pub(super) fn disown(state: &mut State, human: &Name) {
    state.failed.retain_mut(|(_, request)| {
        request.approvers.remove(human);
        request.actor.human() != Some(human)
    });
}

fn is_of_workspace(state: &State, request: &Request, actor: &Actor) -> bool {
    let sessions = request.actor.session().zip(actor.session());
    sessions.is_some_and(|(proposer, other)| state.share_workspace(proposer, other))
}
