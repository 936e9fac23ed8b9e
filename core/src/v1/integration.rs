//! Step 2 for the daemon's own requests about the queue. A valid signature excuses none of it.

use std::collections::BTreeSet;

use crate::steps::{Case, approvals};
use crate::{
    Delta, Explanation, Facts, Findings, Integration, IntegrationFacts, Merge, ObjectId, Outcome,
    Reason, RepoPath, Request, Sandbox, Seq, Stage, SymbolId,
};

/// Each part runs only if those before it found nothing. Returns the recheck that objected, if
/// one did.
pub(super) fn check(
    case: &Case,
    integration: &Integration,
    found: &mut Findings,
) -> Option<Box<Explanation>> {
    let requests = check_queued(case, integration, found)?;
    if let Some(objection) = requests.iter().find_map(|request| objection(case, request)) {
        adopt(&objection, found);
        return Some(Box::new(objection));
    }
    let tree = check_merges(case, integration, &requests, found)?;
    let paths = case.ctx.facts.and_then(Facts::integration).map(IntegrationFacts::paths);
    check_evidence(case, tree, &paths.unwrap_or_default(), found);
    None
}

/// A change is held only on the evidence that trunk fails without it.
pub(super) fn check_hold(case: &Case, change: Seq, found: &mut Findings) {
    found.deny_if(queued(case, change).is_none(), Reason::NotQueued(change));
    let mut on_trunk = Findings::default();
    if let Some(Facts::Trunk { tree, .. }) = case.ctx.facts {
        let paths = queued(case, change).map(Request::paths);
        check_evidence(case, *tree, &paths.unwrap_or_default(), &mut on_trunk);
    }
    found.deny_if(!matches!(on_trunk.denials[..], [Reason::CheckFailed(_)]), Reason::TrunkNotRed);
}

pub(super) fn check_park(case: &Case, change: Seq, found: &mut Findings) {
    match queued(case, change) {
        Some(request) => park(case, request, found),
        None => found.deny(Reason::NotQueued(change)),
    }
}

/// A parked change shows its other reasons to wait too, so that one round of approvals frees it.
pub(crate) fn park(case: &Case, request: &Request, found: &mut Findings) {
    let recheck = case.recheck(request);
    for step in [recheck.checks, recheck.rules] {
        found.absorb(Findings { denials: Vec::new(), ..step });
    }
    found.escalate(Reason::Parked, 1);
}

fn queued<'a>(case: &Case<'a>, change: Seq) -> Option<&'a Request> {
    case.state.requests.get(&change).filter(|request| request.stage == Stage::Queued)
}

fn check_queued<'a>(
    case: &Case<'a>,
    integration: &Integration,
    found: &mut Findings,
) -> Option<Vec<&'a Request>> {
    found.deny_if(integration.changes.is_empty(), Reason::Empty);
    found.deny_if(integration.parent != case.state.trunk, Reason::TrunkMoved);
    let mut listed = BTreeSet::new();
    let mut requests = Vec::new();
    for landing in &integration.changes {
        match queued(case, landing.change) {
            Some(request) if listed.insert(landing.change) => requests.push(request),
            _ => found.deny(Reason::NotQueued(landing.change)),
        }
    }
    found.denials.is_empty().then_some(requests)
}

/// A change that was queued under another policy is judged again.
fn objection(case: &Case, request: &Request) -> Option<Explanation> {
    if request.policy_seq == case.state.policy_seq {
        return None;
    }
    let recheck = case.recheck(request);
    let still_stands = match recheck.decision.outcome {
        Outcome::Allow => true,
        Outcome::Escalate => approvals::is_answered(
            case,
            &recheck.decision.reasons,
            request,
            approvals::given(request),
        ),
        Outcome::Deny => false,
    };
    (!still_stands).then_some(recheck)
}

/// Takes over what a recheck found, so that the same verdict comes of it.
pub(crate) fn adopt(recheck: &Explanation, found: &mut Findings) {
    found.denials.extend(recheck.refused.clone());
    found.absorb(recheck.checks.clone());
    found.absorb(recheck.rules.clone());
    found.deny_if(!found.denials.is_empty(), Reason::RecheckFailed);
}

/// Returns the last tree, if every change merges as the operation says and as it was judged.
pub(crate) fn check_merges(
    case: &Case,
    integration: &Integration,
    requests: &[&Request],
    found: &mut Findings,
) -> Option<ObjectId> {
    let facts = case.ctx.facts.and_then(Facts::integration);
    let mut merges = facts.into_iter().flat_map(|facts| &facts.merges);
    let mut last_tree = None;
    for (landing, request) in integration.changes.iter().zip(requests) {
        match merges.next() {
            Some(Merge::Clean { change, commit, tree, delta, follows_rename })
                if *change == landing.change =>
            {
                found.deny_if(landing.commit != Some(*commit), Reason::WrongCommit(*change));
                let is_shared = |path: &RepoPath| case.is_shared(request, path);
                let was_judged =
                    request.change().is_some_and(|(_, it)| is_within(delta, &it.delta, is_shared));
                found.deny_if(!was_judged || *follows_rename, Reason::StaleBase);
                last_tree = Some(*tree);
            }
            Some(Merge::Conflict { change, symbols })
                if *change == landing.change && !symbols.is_empty() =>
            {
                found.denials.extend(symbols.iter().cloned().map(Reason::MergeConflict));
                break;
            }
            _ => {
                found.deny(Reason::WrongCommit(landing.change));
                break;
            }
        }
    }
    last_tree.filter(|_| found.denials.is_empty())
}

/// Whether the merge does nothing that the proposal was not judged for.
fn is_within(merged: &Delta, judged: &Delta, is_shared: impl Fn(&RepoPath) -> bool) -> bool {
    // Trunk may have gained an overload since, and then the same definition has a key.
    let same = |a: &SymbolId, b: &SymbolId| a.names(b) || b.names(a);
    let all_among = |these: &BTreeSet<SymbolId>, those: &BTreeSet<SymbolId>| {
        these.iter().all(|it| it.kin_in(those).any(|other| same(it, other)))
    };
    merged.files.is_subset(&judged.files)
        && merged.case_collisions.is_empty()
        && merged
            .symbols()
            .all(|it| judged.symbols_near(it).any(|other| same(it, other)) || is_shared(it.path()))
        && all_among(&merged.tests_deleted, &judged.tests_deleted)
        && all_among(&merged.tests_skipped, &judged.tests_skipped)
}

/// The last run of each of the policy's commands on exactly this tree must have passed.
pub(crate) fn check_evidence(
    case: &Case,
    tree: ObjectId,
    paths: &[&RepoPath],
    found: &mut Findings,
) {
    let verification = &case.config().verification;
    for (check, command) in case.checks(paths) {
        let run = (case.ctx.evidence.iter())
            .rfind(|run| run.check == check && run.tree == tree && run.command == command);
        return found.deny(match run {
            None => Reason::EvidenceMissing(check),
            Some(run) if verification.require_sandbox && run.sandbox == Sandbox::None => {
                Reason::SandboxRequired(check)
            }
            Some(run) if !run.passed() && (run.exit.is_none() || !case.excuses(check)) => {
                Reason::CheckFailed(check)
            }
            Some(_) => continue,
        });
    }
}
