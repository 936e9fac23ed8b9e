//! Where each entry of a log is, and enough about it to skip it unread. It is safe to delete.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bincode::config::legacy;
use bincode::{Decode, Encode};
use lonca_core::{Action, Entry, ObjectId, Record, Seq, SessionId};
use lonca_store::Store;

use crate::base::{AtPath, Error, ErrorKind};
use crate::protocol::{Filter, subject};

/// A [`Row`], and then the number of the entry that closed its request, or zero.
const ROW_BYTES: usize = 48;
const CLOSER_OFFSET: u64 = 40;
const ROWS_PER_READ: u64 = 256;

/// A row for each entry, at a place that its number gives.
pub(crate) struct Index {
    file: File,
    path: PathBuf,
}

/// A change here needs a new `LAYOUT` of snapshots, since those vouch for the index.
#[derive(Encode, Decode)]
pub(crate) struct Row {
    commit: ObjectId,
    pub(crate) action: Option<Action>,
    outcome: u8,
    /// Whether it has a [`subject`].
    pub(crate) has_subject: bool,
    pub(crate) session: Option<SessionId>,
}

/// The fold of the entry `by` took `request` out of those that wait.
pub(crate) struct Closing {
    pub(crate) request: Seq,
    pub(crate) by: Seq,
}

impl Row {
    fn of(commit: ObjectId, Entry { op, actor, decision, .. }: &Entry) -> Self {
        Self {
            commit,
            action: op.action().ok(),
            outcome: decision.outcome as u8,
            has_subject: subject(op).is_some(),
            session: actor.session(),
        }
    }

    /// Whether the entry is worth reading.
    pub(crate) fn may_match(&self, filter: &Filter) -> bool {
        (filter.ops.is_empty() || self.action.is_some_and(|action| filter.ops.contains(&action)))
            && filter.outcome.is_none_or(|outcome| self.outcome == outcome as u8)
            && (filter.session.is_none() || self.has_subject || self.session == filter.session)
    }
}

impl Index {
    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: file.at(&path)?, path })
    }

    /// Adds the records of one commit of the log, and what they closed.
    pub(crate) fn note(
        &self,
        commit: ObjectId,
        records: &[Record],
        closings: &[Closing],
    ) -> Result<(), Error> {
        let mut bytes = vec![0; records.len() * ROW_BYTES];
        for (record, place) in records.iter().zip(bytes.chunks_mut(ROW_BYTES)) {
            bincode::encode_into_slice(Row::of(commit, record.entry()), place, legacy())
                .map_err(|error| ErrorKind::Failed.error(error))?;
        }
        let first = records.first().map_or(0, |record| record.entry().seq.get());
        self.file.write_all_at(&bytes, first * ROW_BYTES as u64).at(&self.path)?;
        closings.iter().try_for_each(|Closing { request, by }| {
            self.file.write_all_at(&by.get().to_le_bytes(), closer_of(*request)).at(&self.path)
        })
    }

    /// The entry that last closed a request.
    pub(crate) fn closer(&self, request: Seq) -> Result<Seq, Error> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, closer_of(request)).map_err(|_| damaged())?;
        Some(Seq::new(u64::from_le_bytes(bytes))).filter(|by| request < *by).ok_or_else(damaged)
    }

    /// Whether it has a log of `count` entries whose last commit is `commit`.
    pub(crate) fn holds(&self, count: Seq, commit: ObjectId) -> bool {
        let last = self.read(count.get().saturating_sub(1)..count.get()).pop();
        matches!(last, Some(Ok((_, row))) if row.commit == commit)
    }

    pub(crate) fn truncate(&self, count: Seq) -> Result<(), Error> {
        self.file.set_len(count.get() * ROW_BYTES as u64).at(&self.path)
    }

    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().at(&self.path)
    }

    pub(crate) fn rows(
        &self,
        seqs: Range<Seq>,
    ) -> impl DoubleEndedIterator<Item = Result<(Seq, Row), Error>> {
        let (first, end) = (seqs.start.get(), seqs.end.get());
        (0..end.saturating_sub(first).div_ceil(ROWS_PER_READ))
            .map(move |turn| first + turn * ROWS_PER_READ)
            .flat_map(move |start| self.read(start..end.min(start + ROWS_PER_READ)))
    }

    fn read(&self, seqs: Range<u64>) -> Vec<Result<(Seq, Row), Error>> {
        let mut bytes = vec![0; seqs.clone().count() * ROW_BYTES];
        if self.file.read_exact_at(&mut bytes, seqs.start * ROW_BYTES as u64).is_err() {
            return vec![Err(damaged())];
        }
        let row = |(seq, bytes)| {
            let (row, _) = bincode::decode_from_slice(bytes, legacy()).map_err(|_| damaged())?;
            Ok((Seq::new(seq), row))
        };
        seqs.zip(bytes.chunks(ROW_BYTES)).map(row).collect()
    }
}

fn closer_of(request: Seq) -> u64 {
    request.get() * ROW_BYTES as u64 + CLOSER_OFFSET
}

/// The records of those `rows` that are `wanted`. Each commit is read once.
pub(crate) fn records(
    store: &Store,
    rows: impl Iterator<Item = Result<(Seq, Row), Error>>,
    wanted: impl Fn(&Row) -> bool,
) -> impl Iterator<Item = Result<Record, Error>> {
    let mut unread: Vec<Record> = Vec::new();
    rows.filter(move |row| row.as_ref().map_or(true, |(_, row)| wanted(row))).map(move |row| {
        let (seq, row) = row?;
        let is_it = |record: &Record| record.entry().seq == seq;
        if !unread.iter().any(is_it) {
            unread = store.records(row.commit)?.into_iter().collect::<Result<_, _>>()?;
        }
        Ok(unread.swap_remove(unread.iter().position(is_it).ok_or_else(damaged)?))
    })
}

fn damaged() -> Error {
    ErrorKind::Failed.error(
        "the log's index is damaged; stop the daemon and delete `snapshots/*.index` in its home",
    )
}
