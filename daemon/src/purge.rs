//! Carries out a redaction that the log has allowed.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Name, ObjectId, Proposal, RepoPath, Seq};
use lonca_store::{OUTPUTS, Store, kept_objects, object_id, redacted_with};

use crate::error::AtPath;
use crate::files::remove;
use crate::protocol::Copies;
use crate::{Error, Home, objects};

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
    objects::ask(&path, &["repack", "-a", "-d", "--quiet"], "")?;
    objects::ask(&path, &["prune", "--expire=now"], "")?;
    // The last tree to be checked, and what was built from it.
    let bench = home.checks(name).join("run");
    remove(&bench).at(&bench)
}

/// Where else the store has each file of a proposal.
pub(crate) fn copies(
    store: &Store,
    trunk: ObjectId,
    seq: Seq,
    proposal: &Proposal,
) -> Result<BTreeMap<RepoPath, Copies>, Error> {
    let reached = |revisions: String| -> Result<BTreeSet<ObjectId>, Error> {
        let listed = objects::ask(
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
    for other in store.git().references_glob("refs/lonca/proposals/*")?.flatten() {
        let number = String::from_utf8_lossy(other.name_bytes())
            .rsplit('/')
            .next()
            .and_then(|it| it.split('-').next()?.parse().ok());
        let tree = other.peel(git2::ObjectType::Tree).map(|tree| object_id(tree.id()));
        let (Some(number), Ok(tree)) = (number.filter(|it: &Seq| *it != seq), tree) else {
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
