//! Carries out a redaction that the log has allowed.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Name, ObjectId, Proposal, RepoPath, Seq};
use lonca_store::{OUTPUTS, Store, kept_objects, object_id, redacted_with};

use crate::base::files::remove;
use crate::base::{AtPath, Error, Home};
use crate::protocol::Copies;
use crate::storage::{kept_refs, packs};

/// Deletes the refs that keep what the entry `seq` names, and then all that no ref keeps.
pub(crate) fn purge(home: &Home, name: &Name, seq: Seq) -> Result<(), Error> {
    let path = home.store(name);
    let store = Store::open(&path)?;
    for record in store.records_from(store.log_head()?, seq)? {
        let record = record?;
        let goes_whole = redacted_with(record.entry()).contains(&seq);
        for (name, _) in kept_objects(record.entry()) {
            if goes_whole || (record.entry().seq == seq && name.starts_with(OUTPUTS)) {
                store.git().find_reference(&name).ok().map(|mut it| it.delete()).transpose()?;
            }
        }
    }
    packs::ask(&path, &["repack", "-a", "-d", "--quiet"], "")?;
    packs::ask(&path, &["prune", "--expire=now"], "")?;
    // The last tree to be checked, and what was built from it.
    let workdir = home.checks(name).join("run");
    remove(&workdir).at(&workdir)
}

/// Where else the store has each file of a proposal.
pub(crate) fn copies(
    store: &Store,
    trunk: ObjectId,
    seq: Seq,
    proposal: &Proposal,
) -> Result<BTreeMap<RepoPath, Copies>, Error> {
    let reached = |revisions: String| -> Result<BTreeSet<ObjectId>, Error> {
        let listed = packs::ask(
            store.git().path(),
            &["rev-list", "--objects", "--no-object-names", "--stdin"],
            &revisions,
        )?;
        Ok(listed.lines().filter_map(|line| line.parse().ok()).collect())
    };
    let (base, on_trunk) = (
        store.tree_of(proposal.base).or_else(|_| store.tree_of(trunk))?,
        reached(format!("{trunk}\n"))?,
    );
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
