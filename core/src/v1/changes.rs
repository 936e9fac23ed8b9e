//! Step 2 for proposals: the claim, the scope, the leases, and the built-in escalations.

use super::{Case, leases};
use crate::{
    Claim, Delta, Findings, Observation, Proposal, Reason, RepoPath, Seq, Session, SymbolId, Touch,
};

pub(super) fn check_propose(case: &Case, proposal: &Proposal, found: &mut Findings) {
    let Some(facts) = case.facts.filter(|facts| facts.base_on_trunk) else {
        return found.deny(Reason::UnknownBase);
    };
    let delta = &facts.delta;
    found.deny_if(delta.files.is_empty(), Reason::Empty);
    for touch in Touch::ALL {
        found.deny_if(!claim_matches(&proposal.claim, delta, touch), Reason::ClaimMismatch(touch));
    }
    for path in delta.paths() {
        check_path(case, path, found);
    }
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
            let may = case.actor.human().is_some() || request.actor == *case.actor;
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
    let is_complete = actual.iter().filter(|it| !it.is_imports()).all(|symbol| {
        claimed.range(symbol.same_file()).any(|claimed| accounts_for(claimed, symbol))
    });
    let is_true = claimed
        .iter()
        .filter(|it| !it.is_imports())
        .all(|symbol| actual.range(symbol.same_file()).any(|actual| accounts_for(symbol, actual)));
    is_complete && is_true
}

/// Denies a path that no checkout may hold, or that is outside the actor's session.
pub(super) fn check_path(case: &Case, path: &RepoPath, found: &mut Findings) {
    if path.unescaped().split(['/', '\\']).any(is_forbidden_name) {
        found.deny(Reason::ForbiddenPath(path.clone()));
    }
    let scope = case.session().and_then(|session| session.grant.paths.as_ref());
    if scope.is_some_and(|scope| !scope.contains(path)) {
        found.deny(Reason::ScopePath(path.clone()));
    }
}

/// Whether some file system takes the name for `.git`, or it leads out of its folder.
fn is_forbidden_name(name: &str) -> bool {
    let is_ignored_by_hfs = |character: char| matches!(character, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let seen = name.replace(is_ignored_by_hfs, "").to_ascii_lowercase();
    let stem = seen.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    matches!(name, "" | "." | "..") || matches!(stem, ".git" | "git~1")
}

fn check_leases(case: &Case, delta: &Delta, found: &mut Findings) {
    for symbol in delta.footprint() {
        if case.is_recheck {
            // Its own leases may have run out while it waited; then nobody else may have them.
            leases::check_free(case, &symbol, found);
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
    if config.escalate.unobserved_sessions && session.observation == Observation::Unobserved {
        wait(Reason::UnobservedSession);
    }
    for path in delta.paths().filter(|path| config.paths.critical.guards(path)) {
        wait(Reason::CriticalPath(path.clone()));
    }
    if config.escalate.weakened_tests {
        delta.tests_deleted.iter().cloned().map(Reason::TestDeleted).for_each(&mut wait);
        delta.tests_skipped.iter().cloned().map(Reason::TestSkipped).for_each(&mut wait);
    }
}
