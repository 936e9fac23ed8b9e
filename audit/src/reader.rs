//! Reads a log on every core. Parsing a record and checking its signature need no state, and are
//! most of an audit's work.

use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, RwLock};
use std::thread::{self, Scope};

use lonca_core::{DaemonVerifier, ObjectId, Op, Record};
use lonca_store::{Store, StoreError};

/// How many commits a thread takes at a time.
const COMMITS_PER_TURN: usize = 16;
/// How many it may be ahead, which bounds the memory.
const COMMITS_AHEAD: usize = 2 * COMMITS_PER_TURN;

pub(crate) type Records = Result<Vec<Result<Record, StoreError>>, StoreError>;

/// The records of each of `commits`, in order.
pub(crate) fn read<'a>(
    scope: &'a Scope<'a, '_>,
    path: &'a Path,
    commits: &'a [ObjectId],
) -> impl Iterator<Item = Records> + 'a {
    let threads = thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(commits.len().div_ceil(COMMITS_PER_TURN))
        .max(1);
    let keys = Arc::new(RecentKeys::default());
    let spawn = |index| {
        let (keys, (sender, receiver)) = (Arc::clone(&keys), sync_channel(COMMITS_AHEAD));
        scope.spawn(move || {
            let store = match Store::open(path) {
                Ok(store) => store,
                Err(error) => return drop(sender.send(Err(error))),
            };
            for commit in commits.chunks(COMMITS_PER_TURN).skip(index).step_by(threads).flatten() {
                let mut records = store.records(*commit);
                keys.check_ahead(&mut records);
                if sender.send(records).is_err() {
                    return;
                }
            }
        });
        receiver
    };
    let receivers: Vec<Receiver<Records>> = (0..threads).map(spawn).collect();
    (0..commits.len())
        .map_while(move |index| receivers.get(index / COMMITS_PER_TURN % threads)?.recv().ok())
}

/// The last keys that any thread has met. Threads are at different places of the log, so there are
/// two. They are a guess: where it is wrong, the replay checks the signature itself.
#[derive(Default)]
struct RecentKeys(RwLock<[Option<DaemonVerifier>; 2]>);

impl RecentKeys {
    fn check_ahead(&self, records: &mut Records) {
        records.iter().flatten().flatten().for_each(|record| self.note_key_of(record));
        if let Ok(keys) = self.0.read() {
            for key in keys.iter().flatten() {
                Record::check_signatures_ahead(records.iter_mut().flatten().flatten(), key);
            }
        }
    }

    fn note_key_of(&self, record: &Record) {
        let named = match &record.entry().op {
            Op::RepoInit(genesis) => Some(genesis.daemon_key),
            Op::DaemonRotate { key } | Op::DaemonRecover { key } => Some(*key),
            _ => None,
        };
        if let Some(next) = named.and_then(|key| key.bulk_verifier())
            && let Ok(mut keys) = self.0.write()
        {
            let [last, _] = std::mem::take(&mut *keys);
            *keys = [Some(next), last];
        }
    }
}
