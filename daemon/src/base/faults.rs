//! The steps of a write, at each of which a simulation can stop the daemon or make it fail.

use std::sync::Arc;

use crate::base::Error;

/// What the daemon is about to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Point {
    /// Wait for the writer, which has been handed a request. This cannot fail.
    Wait,
    /// Take the requests that will share a commit. This cannot fail.
    Take,
    /// Finish a request's facts, and decide it.
    Decide,
    /// Sign its entry.
    Sign,
    /// Fold the entry, which may write a policy's commit.
    Fold,
    /// Write a ref that keeps an entry's objects.
    Keep,
    /// Write the log's commit.
    Commit,
    /// Move the log's ref.
    Append,
    /// Note the log's head beside the store.
    Anchor,
    /// Add to the index.
    Index,
    /// Put a new daemon key in the old one's place.
    Key,
    /// Move trunk or the policy ref.
    Place,
    /// Show readers the new state.
    Publish,
    /// Answer one client.
    Answer,
    /// Save a snapshot.
    Snapshot,
    /// In recovery, fold and index one commit of the log.
    Replay,
    /// In recovery, move or delete a ref.
    Repair,
    /// In recovery, take one step of a redaction.
    Purge,
    /// Merge changes for the queue or for an early check.
    Merge,
}

type Hook = dyn Fn(Point) -> Result<(), Error> + Send + Sync;

/// What a simulation does before each point. The default does nothing.
#[derive(Clone, Default)]
pub struct Faults(Option<Arc<Hook>>);

impl Faults {
    /// Calls `hook` before each point. An error takes the place of what was to be done.
    pub fn new(hook: impl Fn(Point) -> Result<(), Error> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(hook)))
    }

    pub(crate) fn before(&self, point: Point) -> Result<(), Error> {
        self.0.as_ref().map_or(Ok(()), |hook| hook(point))
    }

    /// For a point that cannot fail.
    pub(crate) fn announce(&self, point: Point) {
        let _ = self.before(point);
    }
}
