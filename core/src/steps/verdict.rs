//! From what the steps found to a decision: which outcome wins, and how its reasons are listed.

use std::collections::BTreeMap;

use super::Case;
use super::limits::REASONS_PER_CODE_MAX;
use crate::operations::Quorum;
use crate::{Decision, Findings, Outcome, Reason};

pub(crate) fn conclude(case: &Case, mut found: Findings) -> Decision {
    if !found.denials.is_empty() {
        return Decision { outcome: Outcome::Deny, reasons: listed(found.denials) };
    }
    // An approval that needed approval would never end.
    if case.op.answers().is_some() {
        found = Findings::default();
    }

    let approvals = &case.config().approvals;
    let cap = cap(case);
    let has_quorum = case.op.action().is_ok_and(|it| it.row().quorum == Quorum::OfPolicy);
    let quorum = if has_quorum { approvals.policy_updates.get() } else { 0 };
    // Whoever asks is the first of a quorum, so a quorum of one has nobody to wait for.
    if quorum.min(cap) > 1 {
        found.escalations.push(Reason::Quorum);
    }
    let asked = found.approvals.max(quorum);
    let waits = !found.escalations.is_empty();

    let mut reasons = listed(found.escalations);
    reasons.extend((asked > cap).then_some(Reason::ApprovalsCapped));
    reasons.extend(waits.then_some(Reason::Approvals(asked.min(cap))));
    Decision { outcome: if waits { Outcome::Escalate } else { Outcome::Allow }, reasons }
}

/// The most approvals that anything needs.
pub(super) fn cap(case: &Case) -> u32 {
    let enrolled = u32::try_from(case.state.humans.len()).unwrap_or(u32::MAX).max(1);
    if case.config().approvals.cap_to_enrolled_humans { enrolled } else { u32::MAX }
}

/// Each reason once, in order, and only the first few of each code.
pub(crate) fn listed(reasons: Vec<Reason>) -> Vec<Reason> {
    let mut by_code: BTreeMap<_, BTreeMap<String, Reason>> = BTreeMap::new();
    for reason in reasons {
        let rank = Reason::CODES.iter().position(|code| *code == reason.code());
        by_code.entry(rank).or_default().insert(reason.to_string(), reason);
    }
    let omitted: usize =
        by_code.values().map(|same| same.len().saturating_sub(REASONS_PER_CODE_MAX)).sum();
    by_code
        .into_values()
        .flat_map(|same| same.into_values().take(REASONS_PER_CODE_MAX))
        .chain((omitted > 0).then_some(Reason::Omitted(omitted as u64)))
        .collect()
}
