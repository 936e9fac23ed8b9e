//! Runs the policy's commands on a tree, and says how they did.

mod attempts;
mod checker;
mod confinement;
mod own_slots;
mod progress;
mod reports;
mod signing;
mod slots;
mod sources;
mod workdir;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lonca_core::{Check, Evidence, Line, RepoPath, SignedRun, TestRun, TestedTree};
use lonca_store::{Report, Store, is_excused};

use crate::base::Error;
pub(crate) use checker::{Checker, Machine};
pub(crate) use own_slots::{FURTHER_SLOTS, OwnSlots};
pub(crate) use progress::Progress;
pub(crate) use slots::{Choice, Ending, Holder, Origin, Running, Seat, SlotId, Slots};
use workdir::Workdir;

/// What a job came to.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub(crate) results: CheckResults,
    /// Those that the job was to collect.
    pub(crate) files: BTreeMap<RepoPath, Vec<u8>>,
    /// Whether it started from anything that an earlier job left.
    pub(crate) was_warm: bool,
}

/// One run of one command.
#[derive(Clone)]
pub(crate) struct CheckRun {
    pub(crate) evidence: Evidence,
    pub(crate) output: Vec<u8>,
    pub(crate) report: Option<Arc<Report>>,
    /// Whether it exited with 0, or only tests in quarantine failed.
    pub(crate) passed: bool,
    /// Its runner's word for it. The daemon's own runs have none.
    pub(crate) signed: Option<SignedRun>,
    origin: Origin,
}

impl CheckRun {
    fn new(
        evidence: Evidence,
        output: Vec<u8>,
        report: Option<Arc<Report>>,
        quarantine: &BTreeSet<Line>,
    ) -> Self {
        let passed =
            evidence.passed() || report.as_ref().is_some_and(|it| is_excused(quarantine, it));
        Self { evidence, output, report, passed, signed: None, origin: Origin::default() }
    }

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
        let checks: BTreeSet<_> = self.0.iter().map(|it| it.evidence.check).collect();
        checks.into_iter().filter(|check| self.fails(*check)).count()
    }

    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// Where the last run was made.
    pub(crate) fn origin(&self) -> Origin {
        self.0.last().map(|run| run.origin).unwrap_or_default()
    }

    pub(crate) fn signed(&self) -> impl Iterator<Item = SignedRun> {
        self.0.iter().filter_map(|run| run.signed.clone())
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
