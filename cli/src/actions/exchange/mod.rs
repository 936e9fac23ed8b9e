//! Trunk among other Git repositories: the user's checkout, and remotes.

pub mod branch;
pub mod gate;
pub mod leave;
pub mod pull;
pub mod push;

mod exports;
mod update;

use std::collections::BTreeSet;

use lonca_core::{Claim, Delta, ObjectId, SymbolId};
use lonca_store::{Store, object_id, oid};

use crate::base::failure::Result;
use crate::client::cache::Cache;
use crate::git::remote::Remote;

/// Gets the remote's side of trunk into the cache.
fn fetch_upstream(cache: &Cache, remote: &Remote) -> Result<Option<ObjectId>> {
    remote.fetch(&cache.path, &remote.trunk_ref(), "refs/lonca/upstream")
}

fn merge_base(store: &Store, one: ObjectId, other: ObjectId) -> Option<ObjectId> {
    store.git().merge_base(oid(one), oid(other)).ok().map(object_id)
}

/// The tree of the merge base of two commits; an empty one if they share no history.
fn shared_tree(store: &Store, one: ObjectId, other: ObjectId) -> Result<ObjectId> {
    Ok(merge_base(store, one, other)
        .map_or_else(|| store.write_texts([]), |it| store.tree_of(it))?)
}

/// A claim of whole files, which stays short however much a human's commits change.
fn claim_by_files(delta: &Delta) -> Claim {
    let Claim { edits, adds, deletes } = delta.claim();
    let files = |symbols: BTreeSet<SymbolId>| {
        symbols.iter().map(|it| SymbolId::file(it.path().clone())).collect()
    };
    Claim { edits: files(edits), adds: files(adds), deletes: files(deletes) }
}
