//! What engine 2 finds in an integration: the concerns of its merges, and what the tests showed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Concerns;
use crate::{Check, Line, ObjectId, Seq};

/// What engine 2 finds in an integration, beside what engine 1 does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IntegrationFactsV2 {
    /// For each agent's change that has any, the concerns of its merge.
    pub concerns: Vec<(Seq, Concerns)>,
    /// The new code with trunk's tests, if that is neither trunk's tree nor the merged one.
    pub trunk_tests: Option<ObjectId>,
    /// Trunk's code with the new tests, under the same condition.
    pub new_tests: Option<ObjectId>,
    /// The runs that `summaries` are made from. Like evidence they are recorded, and never
    /// computed again.
    pub runs: Vec<TestRun>,
    /// One for each check that ran on the merged tree.
    pub summaries: Vec<TestSummary>,
}

impl IntegrationFactsV2 {
    /// Whether nothing was found.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The last run of `check` on one of the trees.
    pub fn last_run(&self, check: Check, on: TestedTree) -> Option<&TestRun> {
        self.runs.iter().rfind(|run| run.check == check && run.on == on)
    }

    /// Whether the last run of `check` on that tree said how each test ended.
    pub fn has_report(&self, check: Check, on: TestedTree) -> bool {
        self.last_run(check, on).is_some_and(|run| run.report.is_some())
    }
}

/// What a run was made on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestedTree {
    /// Trunk with the change.
    Merged,
    /// Trunk without it.
    Trunk,
    /// The new code with trunk's tests.
    TrunkTests,
    /// Trunk's code with the new tests.
    NewTests,
    /// The merged tree again, to see whether a test that has flaked does so once more.
    MergedAgain,
    /// Trunk again, to see whether that test fails there too.
    TrunkAgain,
}

/// One run of one check, with what it said of each test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TestRun {
    /// Which of the policy's checks it was.
    pub check: Check,
    /// What it ran on.
    pub on: TestedTree,
    /// Whether it exited with 0.
    pub passed: bool,
    /// A blob with a line for each test, if the run gave a complete report.
    pub report: Option<ObjectId>,
}

impl TestRun {
    /// One of which only the exit status is known.
    pub fn new(check: Check, on: TestedTree, passed: bool) -> Self {
        Self { check, on, passed, report: None }
    }
}

/// How the runs of one check compare. Each list has only the first few names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TestSummary {
    /// The check.
    pub check: Check,
    /// How many tests did what.
    pub counts: TestCounts,
    /// Whether tests failed on the merged tree, and all of those are in quarantine.
    pub is_excused: bool,
    /// Lost tests that the change does not openly delete, skip or weaken.
    pub lost: BTreeSet<Line>,
    /// Broken tests that it does not openly delete, skip or weaken.
    pub broken: BTreeSet<Line>,
    /// Tests that prove a fix.
    pub proving: BTreeSet<Line>,
    /// Tests that both passed and failed, on the merged tree or on trunk.
    pub flakes: Vec<Flake>,
}

impl TestSummary {
    /// One that has found nothing.
    pub fn new(check: Check) -> Self {
        let [lost, broken, proving] = Default::default();
        let (counts, flakes) = Default::default();
        Self { check, counts, is_excused: false, lost, broken, proving, flakes }
    }
}

/// How many tests did what.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TestCounts {
    /// Passed on the merged tree.
    pub passed: u64,
    /// Failed there.
    pub failed: u64,
    /// Were skipped there.
    pub skipped: u64,
    /// Passed there, and are new.
    pub added: u64,
    /// Passed on trunk, and no longer do, under any name.
    pub lost: u64,
    /// Passed on trunk, and in trunk's version fail on the new code.
    pub broken: u64,
    /// Are new or changed, pass on the merged tree, and do not pass on trunk's code.
    pub proving: u64,
}

/// A test that both passed and failed on one tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flake {
    /// Its name.
    pub test: Line,
    /// Whether it failed on the merged tree after it had passed there.
    pub fails_again: bool,
    /// Whether any run on trunk passed it.
    pub passed_on_trunk: bool,
    /// Whether any run on trunk failed it.
    pub failed_on_trunk: bool,
}

impl Flake {
    /// One that ran on no trunk, and has not failed again.
    pub fn new(test: Line) -> Self {
        Self { test, fails_again: false, passed_on_trunk: false, failed_on_trunk: false }
    }
}
