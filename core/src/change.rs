//! Changes: offered, landed, and sent on.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{Line, ObjectId, Seq, SymbolId, Touch};

/// A change, as its author describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// A commit of trunk's history.
    pub base: ObjectId,
    /// The base's tree, changed.
    pub tree: ObjectId,
    /// What the author says it touches.
    pub claim: Claim,
    /// The subject of the commit that it becomes.
    pub intent: Line,
    /// What the workspace held, if the client carried that over to a later base. No rule reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Work>,
    /// The tip of a human's own commits, which join trunk's history under their own ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<ObjectId>,
}

impl Proposal {
    /// One that offers `work` and nothing beside it.
    pub fn new(Work { base, tree }: Work, claim: Claim, intent: Line) -> Self {
        Self { base, tree, claim, intent, workspace: None, commit: None }
    }

    /// What the workspace held when it proposed.
    pub fn work_as_held(&self) -> Work {
        self.workspace.unwrap_or(Work { base: self.base, tree: self.tree })
    }
}

/// Landed changes, on a branch of a remote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// The branch, without `refs/heads/`.
    pub name: Line,
    /// All the changes that it holds.
    pub changes: BTreeSet<Seq>,
}

/// A tree and the commit that it was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Work {
    /// The commit.
    pub base: ObjectId,
    /// The tree.
    pub tree: ObjectId,
}

/// The symbols that a proposal says it touches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(default, deny_unknown_fields)]
pub struct Claim {
    /// Those that it changes.
    pub edits: BTreeSet<SymbolId>,
    /// Those that it creates.
    pub adds: BTreeSet<SymbolId>,
    /// Those that it removes.
    pub deletes: BTreeSet<SymbolId>,
}

impl Claim {
    /// The symbols claimed as touched in one way.
    pub fn of(&self, touch: Touch) -> &BTreeSet<SymbolId> {
        match touch {
            Touch::Edits => &self.edits,
            Touch::Adds => &self.adds,
            Touch::Deletes => &self.deletes,
        }
    }
}

/// Changes that land together, each on top of the one before.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Integration {
    /// Trunk before them.
    pub parent: ObjectId,
    /// The changes, in order.
    pub changes: Vec<Landing>,
}

/// One change of an [`Integration`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Landing {
    /// The proposal's entry.
    pub change: Seq,
    /// The commit that it becomes; `None` if it does not merge.
    pub commit: Option<ObjectId>,
}
