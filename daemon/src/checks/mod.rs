//! Runs the policy's commands on a tree, and says how they did.

mod local_runner;
mod workdir;

use lonca_core::Evidence;
use lonca_store::Store;

use crate::base::Error;
pub(crate) use local_runner::LocalRunner;
pub(crate) use workdir::Workdir;

/// The commands that were run on a tree. It ends at the first that failed for good.
#[derive(Clone, Default)]
pub(crate) struct CheckResults(Vec<(Evidence, Vec<u8>)>);

impl CheckResults {
    pub(crate) fn passed(&self) -> bool {
        self.0.last().is_none_or(|(run, _)| run.passed())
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
