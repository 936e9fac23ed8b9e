//! Step 2 for proposals: the claim, the scope, the leases, and the built-in escalations.

use super::{leases, scope};
use crate::steps::Case;
use crate::{
    Action, Claim, Delta, Findings, Observation, Proposal, Reason, Seq, Session, SymbolId, Touch,
};

pub(super) fn check_propose(case: &Case, proposal: &Proposal, found: &mut Findings) {
    let Some(facts) = case.facts.filter(|facts| facts.base_on_trunk) else {
        return found.deny(Reason::UnknownBase);
    };
    let delta = &facts.delta;
    found.deny_if(delta.files.is_empty() && !facts.brings_commits, Reason::Empty);
    // An agent's work lands as one commit that names it, and brings no history of its own.
    found.deny_if(
        proposal.commit.is_some() && case.actor.human().is_none(),
        Reason::WrongActor(Action::ImportExternal),
    );
    found.denials.extend(delta.case_collisions.iter().cloned().map(Reason::CaseCollision));
    for touch in Touch::ALL {
        found.deny_if(!claim_matches(&proposal.claim, delta, touch), Reason::ClaimMismatch(touch));
    }
    scope::check_delta(case, delta, found);
    for path in &delta.conflict_markers {
        found.deny(Reason::ConflictMarkers(path.clone()));
    }
    if let Some(session) = case.session() {
        check_leases(case, delta, found);
        escalate(case, session, delta, found);
    }
}

pub(super) fn check_withdraw(case: &Case, change: Seq, found: &mut Findings) {
    match case.state.requests.get(&change).filter(|request| request.change().is_some()) {
        None => found.deny(Reason::NotWaiting(change)),
        Some(request) => {
            let is_own =
                |own| request.actor.session().is_some_and(|it| case.state.share_workspace(own, it));
            let may = case.actor.session().is_none_or(is_own);
            found.deny_if(!may, Reason::NotYours);
        }
    }
}

/// A claim matches if it leaves nothing out and names nothing that did not happen.
fn claim_matches(claim: &Claim, delta: &Delta, touch: Touch) -> bool {
    // Adding or deleting a type does the same to its methods, but editing it does not.
    let accounts_for = |claimed: &SymbolId, actual: &SymbolId| match touch {
        Touch::Edits if !claimed.is_file() => claimed.names(actual),
        _ => claimed.covers(actual),
    };
    let (claimed, actual) = (claim.of(touch), delta.of(touch));
    let is_complete = actual
        .iter()
        .filter(|it| !it.is_imports())
        .all(|symbol| symbol.kin_in(claimed).any(|claimed| accounts_for(claimed, symbol)));
    let is_true = claimed
        .iter()
        .filter(|it| !it.is_imports())
        .all(|symbol| symbol.kin_in(actual).any(|actual| accounts_for(symbol, actual)));
    is_complete && is_true
}

fn check_leases(case: &Case, delta: &Delta, found: &mut Findings) {
    let way = case.way();
    for symbol in delta.footprint() {
        if case.is_recheck {
            // Its own leases may have run out while it waited; then nobody else may have them.
            leases::check_free(case, &way, &symbol, found);
        } else if !leases::holds(case, &symbol) {
            found.deny(Reason::LeaseMissing(symbol));
        }
    }
}

fn escalate(case: &Case, session: &Session, delta: &Delta, found: &mut Findings) {
    let config = case.config();
    let mut wait = |reason| found.escalate(reason, config.approvals.changes.get());
    if config.escalate.tainted_sessions && session.tainted_by.is_some() {
        wait(Reason::TaintedSession);
    }
    match session.observation {
        _ if !config.escalate.unobserved_sessions => {}
        _ if session.has_unwatched_past => wait(Reason::UnobservedSession),
        Observation::Unobserved => wait(Reason::UnobservedSession),
        Observation::Hooks | Observation::HooksSandbox => {
            let unseen = delta.paths().filter(|path| session.writes.get(path) != Some(&None));
            unseen.cloned().map(Reason::UnobservedWrite).for_each(&mut wait);
        }
        Observation::Isolated => {}
    }
    if session.grant.limits.hold {
        wait(Reason::HeldSession);
    }
    for path in delta.paths().filter(|path| case.is_critical(path)) {
        wait(Reason::CriticalPath(path.clone()));
    }
    if config.escalate.weakened_tests {
        delta.tests_deleted.iter().cloned().map(Reason::TestDeleted).for_each(&mut wait);
        delta.tests_skipped.iter().cloned().map(Reason::TestSkipped).for_each(&mut wait);
    }
}
