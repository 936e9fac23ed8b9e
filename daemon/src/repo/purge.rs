//! Carries out the redactions that the log has allowed. It runs when a repository is opened, so that
//! nothing else touches the store, and any step of it can be done again after a crash.

use std::path::Path;

use lonca_core::{Entry, ObjectId};
use lonca_store::{LOG_REF, Store, kept_objects};

use crate::base::files::remove;
use crate::base::{AtPath, Error, ErrorKind, Faults, Point};
use crate::checkout::lfs::{self, Pointer};
use crate::checks::FURTHER_SLOTS;
use crate::storage::recovery::{Recovered, find_ref};
use crate::storage::{packs, redact};

/// Deletes the refs that keep what the redacted entries name, and then all that no ref keeps.
pub(super) fn finish(
    store: &Store,
    recovered: &mut Recovered,
    checks: &Path,
    faults: &Faults,
) -> Result<(), Error> {
    let (path, redacted) = (store.git().path(), &recovered.tally.unpurged);
    let Some(&first) = redacted.first() else { return Ok(()) };
    require_refs_in_place(store, recovered)?;
    let mut large_files = Vec::new();
    for record in store.records_from(recovered.log, first)? {
        let record = record?;
        let entry = record.entry();
        if redacted.contains(&entry.seq) {
            large_files.extend(large_files_of(store, entry).into_iter().flatten());
        }
        for (name, _) in kept_objects(entry) {
            if redact::takes_away(redacted, entry, &name) {
                faults.before(Point::Purge)?;
                store.git().find_reference(&name).ok().map(|mut it| it.delete()).transpose()?;
            }
        }
    }
    // Before the trees go, since only they say which files those are.
    remove_unnamed(path, large_files)?;
    faults.before(Point::Purge)?;
    packs::ask(path, &["repack", "-a", "-d", "--quiet"], "")?;
    packs::ask(path, &["prune", "--expire=now"], "")?;
    // The last trees to be checked, and what was built from them.
    ["run", FURTHER_SLOTS].into_iter().try_for_each(|it| remove(&checks.join(it))).at(checks)?;
    recovered.tally.unpurged.clear();
    Ok(())
}

/// Or trunk's history, or the log itself, would go with the rest.
fn require_refs_in_place(store: &Store, recovered: &Recovered) -> Result<(), Error> {
    let log = (LOG_REF.to_owned(), recovered.log);
    for (name, wanted) in recovered.tally.ledger.refs().into_iter().chain([log]) {
        if find_ref(store, &name)? != Some(wanted) {
            return Err(ErrorKind::Failed.error(format!(
                "nothing is removed while {name} is not where the log says; run `lonca unfreeze` and \
                 `lonca daemon stop`, and the next start finishes the redaction"
            )));
        }
    }
    Ok(())
}

/// The large files that a proposal brought, each with its pointer's blob, if its tree is still there.
fn large_files_of(store: &Store, entry: &Entry) -> Option<Vec<(ObjectId, Pointer)>> {
    let (proposal, mut files) = (entry.op.proposal()?, Vec::new());
    let base = store.tree_of(proposal.base).ok()?;
    for (path, pointer) in lfs::new_pointers(store, base, proposal.tree).ok()? {
        files.push((store.file_at(proposal.tree, &path).ok()??.id, pointer));
    }
    Some(files)
}

/// Removes those of `files` whose pointers no ref reaches.
fn remove_unnamed(store: &Path, files: Vec<(ObjectId, Pointer)>) -> Result<(), Error> {
    if files.is_empty() {
        return Ok(());
    }
    let (kept, reached) = ([lfs::folder_of(store)], packs::reached_by(store, "--all")?);
    for (_, pointer) in files.iter().filter(|(blob, _)| !reached.contains(blob)) {
        pointer.find_in(&kept).map(|file| std::fs::remove_file(&file).at(&file)).transpose()?;
    }
    Ok(())
}
