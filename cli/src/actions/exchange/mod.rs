//! Trunk among other Git repositories: the user's checkout, and remotes.

pub mod branch;
pub mod gate;
pub mod large_files;
pub mod leave;
pub mod pull;
mod pull_request;
pub mod push;

mod exports;
mod open_merge;
mod update;

use std::collections::BTreeSet;
use std::path::Path;

use lonca_core::{Claim, Delta, ObjectId, SymbolId};
use lonca_store::{Store, object_id, oid};

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::client::repo::RepoClient;
use crate::git::remote::Remote;

/// Gets the remote's side of trunk into the cache.
fn fetch_upstream(client: &mut RepoClient, remote: &Remote) -> Result<Option<ObjectId>> {
    let cache = client.cache()?.path;
    let upstream = remote.fetch(&cache, &remote.trunk_ref())?;
    if let Some(tip) = upstream {
        // By this ref, the next fetch tells the remote what it need not send.
        client.cache()?.store.git().reference("refs/lonca/upstream", oid(tip), true, "")?;
    }
    Ok(upstream)
}

/// Tells the checkout's Git what was pushed. The push has happened, so a failure is only noted.
fn note_push(context: &mut Context, remote: &Remote, from: &Path, branch: &str, tip: ObjectId) {
    let checkout = context.client.checkout();
    let noted =
        checkout.and_then(|it| it.map_or(Ok(()), |it| remote.note_in(&it, from, branch, tip)));
    if let Err(failure) = noted {
        let note = format!("your checkout sees the push after `git fetch`: {}", failure.cause);
        context.reporter.notice("note", note);
    }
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
