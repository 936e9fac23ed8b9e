//! From whatever a crash left on the disk to a ledger, with the refs where the log says.

use std::path::Path;

use lonca_core::{DaemonSigner, ObjectId};
use lonca_store::{KEPT_PREFIXES, Ledger, Store, oid};
use walkdir::WalkDir;

use crate::error::AtPath;
use crate::journal::Journal;
use crate::{Error, ErrorKind, snapshot};

/// Removes the locks of a writer that died. Only the holder of the home's lock may call it.
pub(crate) fn clear_ref_locks(store: &Path) -> Result<(), Error> {
    let refs = WalkDir::new(store.join("refs")).into_iter().flatten().map(|it| it.into_path());
    for path in refs.chain([store.join("packed-refs.lock")]) {
        if path.extension().is_some_and(|extension| extension == "lock") && path.is_file() {
            std::fs::remove_file(&path).at(&path)?;
        }
    }
    Ok(())
}

/// Replays the log, from the snapshot if that is good, and redoes the effects that are missing.
/// Returns the ledger, the recent events and the log's head.
pub(crate) fn recover(
    store: &Store,
    snapshot: &Path,
    signer: &DaemonSigner,
) -> Result<(Ledger, Journal, ObjectId), Error> {
    let head = store.log_head()?;
    let mut snapshot = snapshot::load(snapshot, signer);
    let (mut ledger, mut journal, mut unread) = (Ledger::default(), Journal::default(), Vec::new());
    for commit in store.log_commits(head) {
        let commit = commit?;
        if let Some(saved) = snapshot.take_if(|(.., log)| *log == commit) {
            (ledger, journal, _) = saved;
            break;
        }
        unread.push(commit);
    }
    tracing::info!(
        "{}: {} entries from the snapshot, {} commits to replay",
        store.git().path().display(),
        ledger.state.next_seq(),
        unread.len()
    );

    for commit in unread.into_iter().rev() {
        for record in store.records(commit)? {
            let seq = ledger.state.next_seq();
            let damaged = |cause: &dyn std::error::Error| {
                let advice = "`lonca-audit verify` on the store says more";
                ErrorKind::Failed.error(format!("entry {seq} of its log: {cause}; {advice}"))
            };
            let record = record.map_err(|error| damaged(&error))?;
            ledger.state.check_next(&record).map_err(|error| damaged(&error))?;
            journal.observe(&ledger.state, record.entry());
            ledger.advance(store, record.entry())?;
        }
    }
    if ledger.state.daemon_key() != signer.public() {
        let message = "its key file is not the key that signed its log; put the right one back";
        return Err(ErrorKind::Failed.error(message));
    }
    drop_unlogged_refs(store, &ledger)?;
    catch_up_refs(store, &ledger)?;
    Ok((ledger, journal, head))
}

/// Moves trunk and the policy ref forward to where the log says.
pub(crate) fn catch_up_refs(store: &Store, ledger: &Ledger) -> Result<(), Error> {
    for (name, wanted) in ledger.refs() {
        match store.read_ref(&name)? {
            Some(found) if found == wanted => {}
            Some(found) if !store.is_in_history(found, wanted)? => {
                return Err(ErrorKind::Failed.error(format!(
                    "somebody else moved {name} to {found}, which the log does not explain. Keep \
                     that commit if you need it, then run `git -C {} update-ref {name} {wanted}`",
                    store.git().path().display()
                )));
            }
            _ => drop(store.git().reference(&name, oid(wanted), true, "")?),
        }
    }
    Ok(())
}

/// Deletes the refs that were written for a commit of the log that never came.
fn drop_unlogged_refs(store: &Store, ledger: &Ledger) -> Result<(), Error> {
    for prefix in KEPT_PREFIXES {
        for reference in store.git().references_glob(&format!("{prefix}*"))? {
            let mut reference = reference?;
            let name = String::from_utf8_lossy(reference.name_bytes()).replace(prefix, "");
            let seq = name.split('-').next().and_then(|seq| seq.parse().ok());
            if seq.is_some_and(|seq| ledger.state.next_seq() <= seq) {
                reference.delete()?;
            }
        }
    }
    Ok(())
}
