//! What a redaction takes away from a store, and what it would leave.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Entry, ObjectId, Proposal, RepoPath, Seq};
use lonca_store::{OUTPUTS, Store, object_id, redacted_with};

use crate::base::Error;
use crate::protocol::Copies;
use crate::storage::{kept_refs, packs};

/// Whether the redaction of the entries `redacted` deletes the ref `name`, which is one of `entry`'s.
pub(crate) fn takes_away(redacted: &BTreeSet<Seq>, entry: &Entry, name: &str) -> bool {
    redacted_with(entry).iter().any(|seq| redacted.contains(seq))
        || (redacted.contains(&entry.seq) && name.starts_with(OUTPUTS))
}

/// Where else the store has each file of a proposal.
pub(crate) fn copies(
    store: &Store,
    trunk: ObjectId,
    seq: Seq,
    proposal: &Proposal,
) -> Result<BTreeMap<RepoPath, Copies>, Error> {
    let base = store.tree_of(proposal.base).or_else(|_| store.tree_of(trunk))?;
    let on_trunk = packs::reached_by(store.git().path(), &trunk.to_string())?;
    let mut files = BTreeMap::new();
    // A proposal that was redacted before has no files left.
    for (path, edit) in store.file_edits(base, proposal.tree).unwrap_or_default() {
        files.extend(edit.new.map(|file| {
            (
                path,
                (file.id, Copies { on_trunk: on_trunk.contains(&file.id), proposals: [].into() }),
            )
        }));
    }
    for other in kept_refs::list(store, &["refs/lonca/proposals/"])? {
        let tree = other.reference.peel(git2::ObjectType::Tree).map(|tree| object_id(tree.id()));
        let (Some(number), Ok(tree)) = (other.entry.filter(|it| *it != seq), tree) else {
            continue;
        };
        for (path, (blob, copies)) in &mut files {
            if store.file_at(tree, path)?.is_some_and(|file| file.id == *blob) {
                copies.proposals.insert(number);
            }
        }
    }
    Ok(files.into_iter().map(|(path, (_, copies))| (path, copies)).collect())
}
