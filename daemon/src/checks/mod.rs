//! Runs the policy's commands on a tree, and says how they did.

mod confinement;
mod local_runner;
mod reports;
mod sources;
mod workdir;

use std::sync::Arc;

use lonca_core::{Check, Evidence, TestRun, TestedTree};
use lonca_store::{Report, Store};

use crate::base::Error;
pub(crate) use local_runner::{Job, LocalRunner, Purpose};
pub(crate) use workdir::Workdir;

/// One run of one command.
#[derive(Clone)]
pub(crate) struct CheckRun {
    pub(crate) evidence: Evidence,
    pub(crate) output: Vec<u8>,
    pub(crate) report: Option<Arc<Report>>,
    /// Whether it exited with 0, or only tests in quarantine failed.
    pub(crate) passed: bool,
}

impl CheckRun {
    /// Writes its report to the store.
    pub(crate) fn record_tests(&self, store: &Store, on: TestedTree) -> Result<TestRun, Error> {
        let mut run = TestRun::new(self.evidence.check, on, self.evidence.passed());
        run.report = self.report.as_deref().map(|it| store.write_report(it)).transpose()?;
        Ok(run)
    }
}

/// The commands that were run, in every attempt.
#[derive(Clone, Default)]
pub(crate) struct CheckResults(pub(crate) Vec<CheckRun>);

impl CheckResults {
    pub(crate) fn passed(&self) -> bool {
        self.failures() == 0
    }

    pub(crate) fn last(&self, check: Check) -> Option<&CheckRun> {
        self.0.iter().rfind(|run| run.evidence.check == check)
    }

    /// Whether the last run of `check` failed.
    pub(crate) fn fails(&self, check: Check) -> bool {
        self.last(check).is_some_and(|run| !run.passed)
    }

    /// How many checks fail.
    pub(crate) fn failures(&self) -> usize {
        let checks: std::collections::BTreeSet<_> =
            self.0.iter().map(|it| it.evidence.check).collect();
        checks.into_iter().filter(|check| self.fails(*check)).count()
    }

    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// Writes the reports to the store, as those of the merged tree.
    pub(crate) fn record_tests(&self, store: &Store) -> Result<Vec<TestRun>, Error> {
        let runs = self.0.iter().filter(|run| run.evidence.check != Check::Prepare);
        runs.map(|run| run.record_tests(store, TestedTree::Merged)).collect()
    }

    /// Writes the outputs to the store. Only results that go in the log are written.
    pub(crate) fn record(&self, store: &Store) -> Result<Vec<Evidence>, Error> {
        let written = |run: &CheckRun| {
            Ok(Evidence { output: store.write_blob(&run.output)?, ..run.evidence.clone() })
        };
        self.0.iter().map(written).collect()
    }
}
