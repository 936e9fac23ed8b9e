//! Runs the policy's commands on a tree, and says how they did.

mod confinement;
mod local_runner;
mod sources;
mod workdir;

use lonca_core::{Check, Evidence};
use lonca_store::Store;

use crate::base::Error;
pub(crate) use local_runner::{Job, LocalRunner};
pub(crate) use workdir::Workdir;

/// The commands that were run, in every attempt.
#[derive(Clone, Default)]
pub(crate) struct CheckResults(Vec<(Evidence, Vec<u8>)>);

impl CheckResults {
    pub(crate) fn passed(&self) -> bool {
        self.failures() == 0
    }

    /// Whether the last run of `check` failed.
    pub(crate) fn fails(&self, check: Check) -> bool {
        self.0.iter().rfind(|(run, _)| run.check == check).is_some_and(|(run, _)| !run.passed())
    }

    /// How many checks fail.
    pub(crate) fn failures(&self) -> usize {
        let checks: std::collections::BTreeSet<_> = self.0.iter().map(|(it, _)| it.check).collect();
        checks.into_iter().filter(|check| self.fails(*check)).count()
    }

    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// Writes the outputs to the store. Only results that go in the log are written.
    pub(crate) fn record(&self, store: &Store) -> Result<Vec<Evidence>, Error> {
        let written = |(run, output): &(Evidence, Vec<u8>)| {
            Ok(Evidence { output: store.write_blob(output)?, ..run.clone() })
        };
        self.0.iter().map(written).collect()
    }

    pub(crate) fn into_runs(self) -> impl Iterator<Item = (Evidence, Vec<u8>)> {
        self.0.into_iter()
    }
}
