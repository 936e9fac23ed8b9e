//! From whatever a crash left on the disk to a ledger, with the refs where the log says.

use std::path::Path;

use lonca_core::{ObjectId, decide};
use lonca_store::{KEPT_PREFIXES, LOG_REF, Ledger, Store, StoreError, oid};
use walkdir::WalkDir;

use crate::base::{AtPath, Error, ErrorKind, Faults, Point};
use crate::storage::event_buffer::EventBuffer;
use crate::storage::index::Index;
use crate::storage::kept_refs;
use crate::storage::snapshot::Snapshot;
use crate::storage::tally::Tally;

/// Removes the locks of a writer that died. Only the holder of the store's lock may call it.
pub(crate) fn clear_ref_locks(store: &Path) -> Result<(), Error> {
    let refs = WalkDir::new(store.join("refs")).into_iter().flatten().map(|it| it.into_path());
    for path in refs.chain([store.join("packed-refs.lock")]) {
        if path.extension().is_some_and(|extension| extension == "lock") && path.is_file() {
            std::fs::remove_file(&path).at(&path)?;
        }
    }
    Ok(())
}

/// A repository as its log has it.
#[derive(Default)]
pub(crate) struct Recovered {
    pub(crate) tally: Tally,
    pub(crate) event_buffer: EventBuffer,
    /// The last commit of the log that holds. If the log's ref is elsewhere, somebody moved it.
    pub(crate) log: ObjectId,
    /// Whether entries that the daemon once wrote are gone for good.
    pub(crate) is_cut: bool,
    /// Where the other refs were before that commit, which is where a crash may have left them.
    refs_before: Vec<(String, ObjectId)>,
}

/// Replays the log, from the snapshot if that is good, and redoes the effects that are missing.
///
/// `anchor` is the last commit that the daemon remembers writing. A log that does not hold it has
/// been cut or rewritten, and the daemon goes on from the anchor if the store still has that.
pub(crate) fn recover(
    store: &Store,
    index: &Index,
    snapshot: Option<Snapshot>,
    anchor: Option<ObjectId>,
    faults: &Faults,
) -> Result<Recovered, Error> {
    let found = find_ref(store, LOG_REF)?;
    let (is_whole, kept_anchor) = match anchor {
        Some(anchor) => {
            (extends(store, found, anchor)?, unless_damaged(store.tree_of(anchor))?.map(|_| anchor))
        }
        None => (true, None),
    };
    let head = kept_anchor.filter(|_| !is_whole).or(found).ok_or(StoreError::NoLog)?;
    let mut recovered = match (replay(store, Some(index), head, snapshot, faults), kept_anchor) {
        // Somebody added to the log what the daemon did not sign.
        (Err(Halt::Damage(_)), Some(anchor)) if anchor != head => {
            replay(store, Some(index), anchor, None, faults)?
        }
        (replayed, _) => replayed?,
    };
    recovered.is_cut = !is_whole && kept_anchor.is_none();
    if found == Some(recovered.log) && !recovered.is_cut {
        drop_unlogged_refs(store, &recovered.tally.ledger, faults)?;
    }
    for (name, wanted) in recovered.tally.ledger.refs() {
        let found = find_ref(store, &name)?;
        if found.is_some_and(|found| {
            found != wanted && recovered.refs_before.contains(&(name.clone(), found))
        }) {
            faults.before(Point::Repair)?;
            store.git().reference(&name, oid(wanted), true, "")?;
        }
    }
    Ok(recovered)
}

/// Where a ref is; `None` if it is gone or garbled. A ref that the system fails to read has not moved.
pub(crate) fn find_ref(store: &Store, name: &str) -> Result<Option<ObjectId>, Error> {
    Ok(unless_damaged(store.read_ref(name))?.flatten())
}

/// Whether the system failed, which says nothing about what the store holds.
fn is_systems(error: &StoreError) -> bool {
    use git2::{ErrorClass, ErrorCode};
    matches!(error, StoreError::Git(error)
        if matches!(error.class(), ErrorClass::Os | ErrorClass::NoMemory) && error.code() != ErrorCode::NotFound)
}

fn unless_damaged<T>(read: Result<T, StoreError>) -> Result<Option<T>, Error> {
    match read {
        Err(error) if is_systems(&error) => Err(error.into()),
        read => Ok(read.ok()),
    }
}

fn extends(store: &Store, head: Option<ObjectId>, anchor: ObjectId) -> Result<bool, Error> {
    for commit in head.into_iter().flat_map(|head| store.log_commits(head)) {
        if unless_damaged(commit)? == Some(anchor) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Why a replay ended early. Only damage is a reason to give up entries.
pub(crate) enum Halt {
    Damage(Error),
    Failure(Error),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        // The daemon signed such a policy, so the fault is this version's and not the log's.
        let is_own = is_systems(&error) || matches!(error, StoreError::UnreadablePolicy(..));
        if is_own { Self::Failure(error.into()) } else { Self::Damage(error.into()) }
    }
}

impl From<Halt> for Error {
    fn from((Halt::Damage(error) | Halt::Failure(error)): Halt) -> Self {
        error
    }
}

/// Checks the chain up to `head` and folds it, without deciding the entries again.
pub(crate) fn replay(
    store: &Store,
    index: Option<&Index>,
    head: ObjectId,
    mut snapshot: Option<Snapshot>,
    faults: &Faults,
) -> Result<Recovered, Halt> {
    let (mut it, mut unread) = (Recovered { log: head, ..Recovered::default() }, Vec::new());
    for commit in store.log_commits(head) {
        let commit = commit?;
        if let Some(saved) = snapshot.take_if(|saved| saved.log == commit) {
            (it.tally, it.event_buffer) = (saved.tally, saved.event_buffer);
            break;
        }
        unread.push(commit);
    }
    let (path, known) = (store.git().path().display(), it.tally.ledger.state.next_seq());
    tracing::info!("{path}: {known} entries from the snapshot, {} commits to replay", unread.len());
    index.map(|index| index.truncate(known)).transpose().map_err(Halt::Failure)?;
    for commit in unread.into_iter().rev() {
        faults.before(Point::Replay).map_err(Halt::Failure)?;
        let mut records = Vec::new();
        it.refs_before = it.tally.ledger.refs().into();
        for record in store.records(commit)? {
            let (state, seq) = (&it.tally.ledger.state, it.tally.ledger.state.next_seq());
            let damaged = |cause: &dyn std::fmt::Display| {
                Halt::Damage(ErrorKind::Failed.error(format!(
                    "entry {seq} of its log: {cause}; `lonca-audit verify` on the store says more"
                )))
            };
            let record = record.map_err(|error| damaged(&error))?;
            state.check_next(&record).map_err(|error| damaged(&error))?;
            let entry = record.entry();
            // Anybody can sign with a key that the entry itself brings. Only the human's signature counts then.
            if state.candidate_key(&entry.actor, &entry.op).is_some()
                && decide(
                    state,
                    &entry.actor,
                    &entry.op,
                    entry.human.as_ref(),
                    &entry.ctx(state.policy()),
                ) != entry.decision
            {
                return Err(damaged(&"it replaces the daemon key without a valid human signature"));
            }
            it.event_buffer.observe(state, entry);
            it.tally.advance(store, &record)?;
            records.push(record);
        }
        let closings = std::mem::take(&mut it.tally.closings);
        index
            .map(|index| index.note(commit, &records, &closings))
            .transpose()
            .map_err(Halt::Failure)?;
    }
    Ok(it)
}

/// Deletes the refs that were written for a commit of the log that never came.
fn drop_unlogged_refs(store: &Store, ledger: &Ledger, faults: &Faults) -> Result<(), Error> {
    for mut kept in kept_refs::list(store, &KEPT_PREFIXES)? {
        if kept.entry.is_some_and(|seq| ledger.state.next_seq() <= seq) {
            faults.before(Point::Repair)?;
            kept.reference.delete()?;
        }
    }
    Ok(())
}
