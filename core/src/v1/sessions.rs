//! Step 2 for operations on sessions.

use crate::steps::Case;
use crate::steps::limits::{FAMILY_MAX, GENERATIONS_MAX};
use crate::{Bound, Findings, Grant, Limits, Millis, Reason, SessionId};

pub(crate) fn check_start(case: &Case, grant: &Grant, found: &mut Findings) {
    let is_taken = case.state.sessions.contains_key(&grant.session) || case.keeps_id(grant.session);
    found.deny_if(is_taken, Reason::SessionExists(grant.session));
    check_ttl(grant.ttl_ms, case.config().sessions.ttl_minutes_max, found);
    if let Some(earlier) = grant.resumes {
        found.deny_if(!case.state.sessions.contains_key(&earlier), Reason::NoSuchSession(earlier));
    }
}

pub(super) fn check_attenuate(case: &Case, child: &Grant, found: &mut Findings) {
    let Some(root) = case.lineage().last().map(|it| it.grant.session) else { return };
    let Some(parent) = case.session().map(|it| &it.grant) else { return };
    check_start(case, child, found);
    // Under another name it would meet other rules, and only a human can vouch for a harness.
    let identity = [
        (Bound::Agent, child.agent == parent.agent),
        (Bound::Harness, child.harness.is_none() && !child.harness_sandbox),
        (Bound::Resumes, child.resumes.is_none()),
    ];
    for (bound, is_within) in identity.into_iter().chain(within(&child.limits, &parent.limits)) {
        found.deny_if(!is_within, Reason::CapWider(bound));
    }
    let family = case.state.subtree(root).into_iter().filter_map(|id| case.state.sessions.get(&id));
    let family = family.filter(|it| it.is_live(case.ctx.time_ms));
    let is_full = case.lineage().count() >= GENERATIONS_MAX || family.count() >= FAMILY_MAX;
    found.deny_if(is_full, Reason::TooManySessions);
}

pub(crate) fn within(child: &Limits, parent: &Limits) -> [(Bound, bool); 7] {
    fn holds<T>(child: &Option<T>, parent: &Option<T>, is_within: impl Fn(&T, &T) -> bool) -> bool {
        parent.as_ref().is_none_or(|parent| child.as_ref().is_some_and(|it| is_within(it, parent)))
    }
    let symbols = holds(&child.symbols, &parent.symbols, |child, parent| {
        child.iter().all(|symbol| parent.iter().any(|outer| outer.covers(symbol)))
    });
    [
        (Bound::Paths, holds(&child.paths, &parent.paths, |it, parent| parent.seems_to_hold(it))),
        (Bound::Symbols, symbols),
        (Bound::Ops, holds(&child.ops, &parent.ops, |it, parent| it.is_subset(parent))),
        (Bound::Files, holds(&child.files, &parent.files, u32::le)),
        (Bound::Lines, holds(&child.lines, &parent.lines, u32::le)),
        (Bound::Rate, holds(&child.rate, &parent.rate, u32::le)),
        (Bound::Hold, child.hold || !parent.hold),
    ]
}

pub(crate) fn check_ttl(ttl_ms: Millis, minutes_max: u32, found: &mut Findings) {
    let is_in_range = (Millis::new(1)..=Millis::minutes(minutes_max)).contains(&ttl_ms);
    found.deny_if(!is_in_range, Reason::TtlOutOfRange);
}

/// The session that an operation acts on must be running.
pub(super) fn check_target(case: &Case, target: SessionId, found: &mut Findings) {
    let is_live = case.state.sessions.get(&target).is_some_and(|it| it.is_live(case.ctx.time_ms));
    found.deny_if(!is_live, Reason::NoSuchSession(target));
    check_own(case, target, found);
}

/// One that has ended can still be revoked, since its change may still wait.
pub(super) fn check_revoke(case: &Case, target: SessionId, found: &mut Findings) {
    let is_known = case.state.sessions.get(&target).is_some_and(|session| !session.revoked);
    found.deny_if(!is_known, Reason::NoSuchSession(target));
    check_own(case, target, found);
}

fn check_own(case: &Case, target: SessionId, found: &mut Findings) {
    let is_foreign = case.actor.session().is_some_and(|own| !case.state.descends(target, own));
    found.deny_if(is_foreign, Reason::NotYours);
}
