//! "Signed runs", which are judged between parts 4 and 5 of a `change.integrate`.

use super::Case;
use crate::reasons::Findings;
use crate::record::{Facts, Merge, On, Role, SignedRun};
use crate::values::Path;

impl Case<'_> {
    /// Finds nothing in format 1, which has neither `signed` nor `require_runner`.
    pub(super) fn check_signed_runs(&self, paths: &[&Path], found: &mut Findings) {
        let Some(facts) = self.facts else { return };
        if let Some(item) = facts.signed().iter().find(|item| !self.verifies(item)) {
            return found.deny(format!("bad_run_signature:{}", item.runner));
        }
        if !self.settings.requires_runner {
            return;
        }
        let unsigned = self.settings.commands_for(paths).into_iter().find(|(check, command)| {
            !self.is_signed_on_merged(facts, check, command)
                || lacks_signature_on_trunk_tests(facts, check, command)
        });
        if let Some((check, _)) = unsigned {
            found.deny(format!("runner_required:{check}"));
        }
    }

    fn verifies(&self, item: &SignedRun) -> bool {
        let known = self.state.authorized_keys.get(&item.runner);
        known.is_some_and(|it| it.role == Role::Runner && item.is_by(&it.key, &self.state.id))
    }

    fn is_signed_on_merged(&self, facts: &Facts, check: &str, command: &str) -> bool {
        let Some(Merge::Clean { tree, .. }) = facts.merges().last() else { return false };
        let Some(run) = self.last_evidence(check, command, tree) else { return false };
        let shown = facts.tests().and_then(|tests| tests.last_run(check, On::Merged));
        let report = shown.and_then(|shown| shown.report.as_ref());
        facts
            .signed()
            .iter()
            .any(|item| item.run.whole == run.whole && item.report.as_ref() == report)
    }
}

fn lacks_signature_on_trunk_tests(facts: &Facts, check: &str, command: &str) -> bool {
    let Some(tests) = facts.tests() else { return false };
    let Some(shown) = tests.last_run(check, On::TrunkTests) else { return false };
    let vouches = |item: &SignedRun| {
        item.report == shown.report
            && tests.trunk_tests.as_ref().is_some_and(|tree| item.run.is_of(check, command, tree))
            && (item.run.exit == Some(0)) == shown.passed
    };
    // A run that failed and left no report says nothing in the change's favour.
    (shown.passed || shown.report.is_some()) && !facts.signed().iter().any(vouches)
}
