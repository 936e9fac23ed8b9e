//! Lockfiles that would not merge, and that the project's own tool has made anew.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Line, ObjectId, RepoPath, Seq};

/// One such file in an integration. Like evidence it is recorded; only `new_packages` is computed again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemadeLockfile {
    /// The change in whose merge it conflicted.
    pub change: Seq,
    /// Where it is.
    pub path: RepoPath,
    /// The command that made it.
    pub command: Line,
    /// What that wrote.
    pub blob: ObjectId,
    /// Each package in it that neither side had at that version, as `PATH:NAME VERSION`.
    pub new_packages: BTreeSet<Line>,
}

impl RemadeLockfile {
    /// One whose packages have not been looked at.
    pub fn new(change: Seq, path: RepoPath, command: Line, blob: ObjectId) -> Self {
        Self { change, path, command, blob, new_packages: BTreeSet::new() }
    }
}
