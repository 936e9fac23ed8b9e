//! The large files of Git LFS, on their way between the user's checkout, the gate and a remote.

use std::collections::{BTreeMap, BTreeSet};

use git2::Repository;
use lonca_core::{ObjectId, RepoPath};
use lonca_daemon::checkout::lfs::{self, Pointer};
use lonca_store::{Store, object_id, oid};

use crate::base::failure::{Exit, Result};
use crate::client::repo::RepoClient;
use crate::git::checkout::Checkout;
use crate::git::remote::Remote;

/// The pointers that the commits in `tip`'s history bring, but for those in the history of `known`.
fn pointers_since(
    store: &Store,
    tip: ObjectId,
    known: Option<ObjectId>,
) -> Result<Vec<BTreeMap<RepoPath, Pointer>>> {
    let (mut walk, mut found) = (store.git().revwalk()?, Vec::new());
    walk.push(oid(tip))?;
    known.filter(|it| store.has(*it).unwrap_or(false)).map(|it| walk.hide(oid(it))).transpose()?;
    for commit in walk.flatten().map(object_id) {
        let (before, tree) = (store.tree_before(commit)?, store.tree_of(commit)?);
        found.push(match before {
            Some(before) => lfs::new_pointers(store, before, tree)?,
            None => lfs::pointers(store, tree)?,
        });
    }
    Ok(found)
}

/// Has the daemon keep the files that the checkout has of the commits since `known`, or without that
/// of `tip` alone.
pub fn keep(
    client: &mut RepoClient,
    checkout: &Checkout,
    tip: ObjectId,
    known: Option<ObjectId>,
) -> Result<()> {
    if !checkout.uses_lfs(tip) {
        return Ok(());
    }
    let store = Store::open(&checkout.root)?;
    let folders = [lfs::users_folder(store.git())];
    let pointers = match known {
        Some(_) => pointers_since(&store, tip, known)?,
        None => vec![lfs::pointers(&store, store.tree_of(tip)?)?],
    };
    pointers.iter().try_for_each(|it| client.send_large_files(it, |_, it| it.find_in(&folders)))
}

/// Gives the checkout the files of `tip`, so that its `git-lfs` asks no remote for them.
pub fn give(client: &mut RepoClient, checkout: &Checkout, tip: ObjectId) -> Result<()> {
    if !checkout.uses_lfs(tip) {
        return Ok(());
    }
    let store = Store::open(&checkout.root)?;
    let (folder, pointers) =
        (lfs::users_folder(store.git()), lfs::pointers(&store, store.tree_of(tip)?)?);
    pointers.into_values().try_for_each(|it| client.large_file(it, &folder).map(drop))
}

/// Gives it those of the commits since `known`, which `store` has. Returns the ones that it has now.
pub fn give_history(
    client: &mut RepoClient,
    checkout: &Checkout,
    store: &Store,
    tip: ObjectId,
    known: Option<ObjectId>,
) -> Result<BTreeSet<Pointer>> {
    let mut given = BTreeSet::new();
    if uses_lfs(store, tip) {
        let folder = lfs::users_folder(&Repository::open(&checkout.root)?);
        for pointer in
            pointers_since(store, tip, known)?.into_iter().flat_map(BTreeMap::into_values)
        {
            given.extend(client.large_file(pointer, &folder)?.map(|_| pointer));
        }
    }
    Ok(given)
}

fn uses_lfs(store: &Store, commit: ObjectId) -> bool {
    Checkout { root: store.git().path().to_owned() }.uses_lfs(commit)
}

/// Gets the files of a remote's commit with the user's `git-lfs`, before the checks need them.
pub fn fetch(client: &mut RepoClient, remote: &Remote, upstream: ObjectId) -> Result<()> {
    let (Some(checkout), cache) = (client.checkout()?, client.cache()?.path) else { return Ok(()) };
    let store = Store::open(&cache)?;
    if lfs::pointers(&store, store.tree_of(upstream)?)?.is_empty() {
        return Ok(());
    }
    checkout.fetch(&cache, &upstream.to_string())?;
    if let Err(failure) =
        checkout.ask(&["lfs", "fetch", remote.name_or_url(), &upstream.to_string()])
    {
        let note = format!("some large files of {} are missing: {}", remote.label(), failure.cause);
        client.reporter.notice("note", note);
    }
    keep(client, &checkout, upstream, None)
}

/// Sends a remote the files of the commits since `known`, with the user's `git-lfs`. A file that nobody
/// here has came from that remote.
pub fn push(
    client: &mut RepoClient,
    remote: &Remote,
    store: &Store,
    tip: ObjectId,
    known: Option<ObjectId>,
) -> Result<()> {
    if !uses_lfs(store, tip) {
        return Ok(());
    }
    let checkout = client.checkout()?.ok_or_else(|| {
        Exit::Usage
            .because("the project uses Git LFS, whose settings are in a checkout")
            .hint("push from one")
    })?;
    let given = give_history(client, &checkout, store, tip, known)?;
    let ids: Vec<String> = given.iter().map(|pointer| pointer.id.to_string()).collect();
    for some in ids.chunks(500) {
        let words = ["lfs", "push", "--object-id", remote.name_or_url()].into_iter();
        checkout.ask(&words.chain(some.iter().map(String::as_str)).collect::<Vec<_>>()).map_err(
            |it| {
                Exit::Denied
                    .because(format!(
                        "nothing was pushed, since the large files were not; {}",
                        it.cause
                    ))
                    .hint("`git lfs env` shows where they go")
            },
        )?;
    }
    Ok(())
}
