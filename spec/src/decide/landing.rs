//! "Judging a landing": parts 5 and 6 of a `change.integrate`.

use super::Case;
use crate::reasons::Findings;
use crate::record::{Concerns, Facts, Flake, Landing, On, TestFacts};
use crate::state::Request;
use crate::values::Path;

impl<'a> Case<'a> {
    pub(super) fn check_landing(
        &self,
        items: &[Landing],
        paths: &[&Path],
        tests: &TestFacts,
        found: &mut Findings,
    ) {
        let changes = || {
            items
                .iter()
                .filter_map(|item| Some((item.change, self.state.requests.get(&item.change)?)))
        };
        if changes().any(|(_, change)| change.actor.session().is_some())
            && let Some(check) = self.uncompared_check(paths, tests)
        {
            return found.deny(format!("evidence_missing:{check}"));
        }
        if let Some(findings) =
            changes().find_map(|(seq, change)| self.objection(seq, change, tests))
        {
            *found = findings;
        }
    }

    /// The first check that lacks a run to which the merged tree's must be compared.
    fn uncompared_check(&self, paths: &[&Path], tests: &TestFacts) -> Option<&str> {
        let checks = self.settings.commands_for(paths).into_iter().map(|(check, _)| check);
        checks.filter(|check| *check != "prepare").find(|check| {
            (tests.has_report(check, On::Merged) && !tests.has_run(check, On::Trunk))
                || (tests.trunk_tests.is_some() && !tests.has_run(check, On::TrunkTests))
        })
    }

    /// The findings on which the change does not stand, if there are such.
    fn objection(&self, seq: u64, change: &'a Request, tests: &TestFacts) -> Option<Findings> {
        let mut found = Findings::default();
        if change.actor.session().is_some() {
            self.check_tests(seq, tests, &mut found);
        }
        let reopened = self.reopen(change);
        reopened.ask_cedar_about_landing(tests, &mut found);
        if self.stands(change, &found) {
            return None;
        }
        // These reasons will replace the request's own, so they must hold all that it waits for.
        let rechecked = reopened.findings();
        for reason in rechecked.escalations {
            found.escalate(reason, rechecked.approvals);
        }
        (!self.stands(change, &found)).then_some(found)
    }

    fn stands(&self, change: &Request, found: &Findings) -> bool {
        let approvals = change.approvers.len() as u64;
        found.denials.is_empty()
            && change.answers(&self.verdict(found).reasons, approvals, self.format)
    }

    /// The escalations of an agent's change.
    fn check_tests(&self, seq: u64, tests: &TestFacts, found: &mut Findings) {
        for concerns in tests.concerns_of(seq) {
            self.check_concerns(concerns, found);
        }
        let flakes = tests.flakes().filter(|flake| self.is_new(flake));
        let mut reasons: Vec<_> =
            flakes.map(|flake| format!("test_flaky:{}", flake.test)).collect();
        let remade = self.facts.into_iter().flat_map(Facts::remade);
        let packages = remade.filter(|file| file.change == seq).flat_map(|file| &file.new_packages);
        reasons.extend(packages.map(|package| format!("new_package:{package}")));
        if self.settings.escalates_weakened_tests {
            reasons.extend(
                tests.concerns_of(seq).flat_map(|concerns| self.weakened_support(concerns)),
            );
            reasons.extend(losses(tests));
        }
        for reason in reasons {
            found.escalate(reason, self.settings.change_approvals);
        }
    }

    /// Whether nothing shows that the test was unreliable before these changes.
    fn is_new(&self, flake: &Flake) -> bool {
        flake.fails_again
            && flake.passed_on_trunk
            && !flake.failed_on_trunk
            && !self.state.quarantine.contains(&flake.test)
            && !self.state.is_flaky_on_trunk(&flake.test)
    }

    /// Leaves out the helpers in files for which the change waits anyway.
    fn weakened_support(&self, concerns: &Concerns) -> Vec<String> {
        let waits_anyway = |path| {
            concerns.check_files.contains(path) || self.is_critical(path, &Concerns::default())
        };
        let helpers = concerns.support_weakened.iter().filter(|helper| !waits_anyway(&helper.path));
        helpers.map(|helper| format!("test_weakened:{helper}")).collect()
    }
}

/// The reasons for what trunk's runs show and the merged tree's do not.
fn losses(tests: &TestFacts) -> Vec<String> {
    let mut reasons = Vec::new();
    for summary in &tests.summaries {
        reasons.extend(summary.lost.iter().map(|test| format!("test_lost:{test}")));
        reasons.extend(summary.broken.iter().map(|test| format!("test_broken:{test}")));
        let check = &summary.check;
        if tests.has_report(check, On::Trunk) && !tests.has_report(check, On::Merged) {
            reasons.push(format!("report_missing:{check}"));
        }
    }
    reasons
}
