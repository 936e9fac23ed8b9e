//! A runner's word for a run. The daemon's key cannot give it.

use serde::{Deserialize, Serialize};

use crate::record::canonical;
use crate::steps::Case;
use crate::{
    Check, Evidence, Facts, Findings, Hash, IntegrationFactsV2, Merge, Name, ObjectId, Reason,
    Role, State, TestedTree,
};

/// One run of one check, under the signature of the runner that made it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedRun {
    /// The name of the runner's key.
    pub runner: Name,
    /// The run.
    pub run: Evidence,
    /// The blob of its report, if it gave one.
    pub report: Option<ObjectId>,
    /// An armoured SSHSIG of [`SignedRun::message`].
    pub sig: String,
}

impl SignedRun {
    /// Its parts, put together. Nothing is verified.
    pub fn new(runner: Name, run: Evidence, report: Option<ObjectId>, sig: String) -> Self {
        Self { runner, run, report, sig }
    }

    /// The bytes that a runner signs for the repository `repo`.
    pub fn message(repo: Hash, run: &Evidence, report: Option<ObjectId>) -> String {
        canonical(serde_json::json!({ "repo": repo, "report": report, "run": run }))
    }

    /// Whether a key that has the role of a runner in `state` has signed it.
    pub fn verifies(&self, state: &State) -> bool {
        let message = Self::message(state.id, &self.run, self.report);
        let runner = state.authorized_keys.get(&self.runner);
        runner.is_some_and(|it| it.role == Role::Runner && it.key.has_signed(&message, &self.sig))
    }
}

/// It comes after the evidence has been found to pass.
pub(super) fn check(case: &Case, tests: &IntegrationFactsV2, found: &mut Findings) {
    let Some(facts) = case.ctx.facts else { return };
    if let Some(forged) = facts.signed().iter().find(|it| !it.verifies(case.state)) {
        return found.deny(Reason::BadRunSignature(forged.runner.clone()));
    }
    if case.ctx.policy.config_v2().verification.require_runner {
        let paths = facts.integration().map(|it| it.paths()).unwrap_or_default();
        let mut checks = case.checks(&paths).into_iter();
        let unsigned = checks.find(|(check, command)| {
            !is_signed_on_merged(case, facts, tests, *check, command)
                || !is_signed_on_trunk_tests(facts, tests, *check, command)
        });
        found.denials.extend(unsigned.map(|(check, _)| Reason::RunnerRequired(check)));
    }
}

/// The report is bound too, since it can excuse a run that failed.
fn is_signed_on_merged(
    case: &Case,
    facts: &Facts,
    tests: &IntegrationFactsV2,
    check: Check,
    command: &str,
) -> bool {
    let merges = facts.integration().map(|it| &it.merges[..]).unwrap_or_default();
    let Some(Merge::Clean { tree, .. }) = merges.last() else { return false };
    let mut evidence = case.ctx.evidence.iter();
    let run = evidence.rfind(|it| it.check == check && it.tree == *tree && it.command == command);
    let report = tests.last_run(check, TestedTree::Merged).and_then(|it| it.report);
    facts.signed().iter().any(|it| Some(&it.run) == run && it.report == report)
}

/// A failure without a report needs no signature, since it lets nothing through.
fn is_signed_on_trunk_tests(
    facts: &Facts,
    tests: &IntegrationFactsV2,
    check: Check,
    command: &str,
) -> bool {
    let claimed = tests.last_run(check, TestedTree::TrunkTests);
    claimed.filter(|it| it.passed || it.report.is_some()).is_none_or(|claimed| {
        facts.signed().iter().any(|SignedRun { run, report, .. }| {
            (run.check, Some(run.tree), run.command.as_str()) == (check, tests.trunk_tests, command)
                && (run.passed(), *report) == (claimed.passed, claimed.report)
        })
    })
}
