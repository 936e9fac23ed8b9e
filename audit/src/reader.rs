//! Reads a log on every core. Parsing a record and checking its signature need no state, and are
//! most of an audit's work.

use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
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
    let spawn = |index| {
        let (sender, receiver) = sync_channel(COMMITS_AHEAD);
        scope.spawn(move || {
            let store = match Store::open(path) {
                Ok(store) => store,
                Err(error) => return drop(sender.send(Err(error))),
            };
            let mut key = commits.first().and_then(|first| first_key(&store, *first));
            for commit in commits.chunks(COMMITS_PER_TURN).skip(index).step_by(threads).flatten() {
                let mut records = store.records(*commit);
                records
                    .iter_mut()
                    .flatten()
                    .flatten()
                    .for_each(|record| check_ahead(record, &mut key));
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

fn first_key(store: &Store, commit: ObjectId) -> Option<DaemonVerifier> {
    match &store.records(commit).ok()?.into_iter().next()?.ok()?.entry().op {
        Op::RepoInit(genesis) => genesis.daemon_key.verifier(),
        _ => None,
    }
}

/// `key` is a guess. Where it is wrong, the replay checks the signature itself.
fn check_ahead(record: &mut Record, key: &mut Option<DaemonVerifier>) {
    key.take_if(|key| !record.check_signature_ahead(key));
    if let Op::DaemonRotate { key: next } | Op::DaemonRecover { key: next } = record.entry().op {
        *key = next.verifier();
    }
}
