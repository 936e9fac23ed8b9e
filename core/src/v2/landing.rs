//! The last part of `change.integrate`: each change is judged once more, now that its tests have run.

use super::signed_runs;
use crate::ContextValue::Bool;
use crate::steps::cedar::{self, context, long};
use crate::steps::limits::REASONS_PER_CODE_MAX;
use crate::steps::{Case, approvals, verdict};
use crate::{
    Action, Check, Explanation, Facts, Findings, Integration, IntegrationFactsV2, Op, Outcome,
    Reason, Request, Seq, TestCounts, TestedTree,
};

/// Returns how the first change that may not land was judged.
pub(super) fn check(
    case: &Case,
    integration: &Integration,
    found: &mut Findings,
) -> Option<Box<Explanation>> {
    let nothing = IntegrationFactsV2::default();
    let facts = case.ctx.facts.and_then(Facts::integration_v2).unwrap_or(&nothing);
    signed_runs::check(case, facts, found);
    if !found.denials.is_empty() {
        return None;
    }
    let requests = integration.changes.iter().map(|landing| landing.change);
    let requests: Vec<_> =
        requests.filter_map(|seq| Some((seq, case.state.requests.get(&seq)?))).collect();
    if requests.iter().any(|(_, request)| request.actor.session().is_some())
        && let Some(check) = lacking_run(case, facts)
    {
        found.deny(Reason::EvidenceMissing(check));
        return None;
    }
    let objection = requests.iter().find_map(|(seq, it)| objection(case, facts, *seq, it))?;
    found.absorb(objection.checks.clone());
    found.absorb(objection.rules.clone());
    Some(Box::new(objection))
}

/// The first check whose run on the merged tree has nothing to be compared with.
fn lacking_run(case: &Case, facts: &IntegrationFactsV2) -> Option<Check> {
    let paths = case.ctx.facts.and_then(Facts::integration).map(|it| it.paths());
    let checks = case.checks(&paths.unwrap_or_default()).into_iter().map(|(check, _)| check);
    checks.filter(|check| *check != Check::Prepare).find(|check| {
        let lacks = |on| facts.last_run(*check, on).is_none();
        (facts.has_report(*check, TestedTree::Merged) && lacks(TestedTree::Trunk))
            || (facts.trunk_tests.is_some() && lacks(TestedTree::TrunkTests))
    })
}

fn objection(
    case: &Case,
    facts: &IntegrationFactsV2,
    change: Seq,
    request: &Request,
) -> Option<Explanation> {
    let mut checks = Findings::default();
    if request.actor.session().is_some() {
        escalate(case, facts, change, &mut checks);
    }
    let is_asked = matches!(request.op, Op::ChangePropose(_))
        && case.ctx.policy.names_action(Action::ChangeLand);
    let requests = Vec::from_iter(is_asked.then(|| (Action::ChangeLand, landing_context(facts))));
    let evaluations = cedar::ask(&Case { actor: &request.actor, ..*case }, &requests);
    let mut rules = cedar::findings(case.ctx.policy, &evaluations);
    // A policy that lists what is permitted must not stop every change by not listing this.
    rules.denials.retain(|reason| !matches!(reason, Reason::PolicyDefaultDeny(_)));

    let unanswered = |checks: &Findings, rules: &Findings| {
        let mut all = checks.clone();
        all.absorb(rules.clone());
        Some(verdict::conclude(case, all)).filter(|it| {
            it.outcome == Outcome::Deny
                || !approvals::is_answered(case, &it.reasons, request, approvals::given(request))
        })
    };
    unanswered(&checks, &rules)?;
    // With its other reasons to wait beside these, one round of approvals frees it.
    let recheck = case.recheck(request);
    checks.absorb(Findings { denials: Vec::new(), ..recheck.checks });
    rules.absorb(Findings { denials: Vec::new(), ..recheck.rules });
    let decision = unanswered(&checks, &rules)?;
    Some(Explanation { refused: None, checks, rules, evaluations, recheck: None, decision })
}

fn escalate(case: &Case, facts: &IntegrationFactsV2, change: Seq, found: &mut Findings) {
    let (mut weakenings, mut flaky) = (Vec::new(), Vec::new());
    for (_, concerns) in facts.concerns.iter().filter(|(seq, _)| *seq == change) {
        concerns.escalate(case, found);
        // A reviewer has been shown a critical file already.
        let is_shown = |path| case.is_critical(path) || concerns.check_files.contains(path);
        let support = concerns.support_weakened.iter().filter(|it| !is_shown(it.path()));
        weakenings.extend(support.cloned().map(Reason::TestWeakened));
    }
    for summary in &facts.summaries {
        let has_report = |on| facts.has_report(summary.check, on);
        if has_report(TestedTree::Trunk) && !has_report(TestedTree::Merged) {
            weakenings.push(Reason::ReportMissing(summary.check));
        }
        weakenings.extend(summary.lost.iter().cloned().map(Reason::TestLost));
        weakenings.extend(summary.broken.iter().cloned().map(Reason::TestBroken));
        let flakes = summary.flakes.iter().filter(|it| it.fails_again && it.was_stable(case.state));
        flaky.extend(flakes.map(|flake| Reason::TestFlaky(flake.test.clone())));
    }
    let remade = case.ctx.facts.iter().flat_map(|it| it.remade()).filter(|it| it.change == change);
    let packages = remade.flat_map(|it| &it.new_packages).cloned().map(Reason::NewPackage);
    let config = case.config();
    let weakenings = weakenings.into_iter().filter(|_| config.escalate.weakened_tests);
    for reason in weakenings.chain(flaky).chain(packages) {
        found.escalate(reason, config.approvals.changes.get());
    }
}

/// A landing can have more reasons than the recheck at its approval, and so other ones cut off.
/// If that made them new, each would send the change back for the other's reasons for ever.
pub(super) fn was_cut_off(reason: &Reason, shown: &[Reason]) -> bool {
    let omitted = |it: &Reason| if let Reason::Omitted(count) = it { Some(*count) } else { None };
    shown.iter().find_map(omitted).is_some_and(|left_out| match omitted(reason) {
        Some(count) => count <= left_out,
        None => {
            shown.iter().filter(|it| it.code() == reason.code()).count() >= REASONS_PER_CODE_MAX
        }
    })
}

fn landing_context(facts: &IntegrationFactsV2) -> cedar::Context {
    let summaries = || facts.summaries.iter();
    let sum = |count: fn(&TestCounts) -> u64| {
        summaries().map(|summary| count(&summary.counts)).fold(0, u64::saturating_add)
    };
    context([
        ("has_report", Bool(summaries().any(|it| facts.has_report(it.check, TestedTree::Merged)))),
        ("tests_passed", long(sum(|it| it.passed))),
        ("tests_failed", long(sum(|it| it.failed))),
        ("tests_not_run", long(sum(|it| it.skipped))),
        ("tests_added", long(sum(|it| it.added))),
        ("tests_lost", long(sum(|it| it.lost))),
        ("tests_broken", long(sum(|it| it.broken))),
        ("tests_flaky", long(summaries().map(|it| it.flakes.len()).sum::<usize>())),
        ("proves_fix", Bool(sum(|it| it.proving) > 0)),
    ])
}
