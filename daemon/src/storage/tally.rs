//! A ledger, with what the daemon still has to do about the entries that it has folded. The writer
//! and recovery both fold through it, so that a crash between an entry and its effects loses none.

use std::collections::BTreeSet;

use lonca_core::{Op, Record, Seq};
use lonca_store::{Ledger, Store, StoreError};

use crate::storage::index::Closing;

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) ledger: Ledger,
    /// The entries that have been redacted, and whose objects may still be in the store.
    pub(crate) unpurged: BTreeSet<Seq>,
    /// The requests that have stopped waiting since the index was last told.
    pub(crate) closings: Vec<Closing>,
}

impl Tally {
    pub(crate) fn advance(&mut self, store: &Store, record: &Record) -> Result<(), StoreError> {
        let (state, by) = (&self.ledger.state, record.entry().seq);
        if let Some((_, Op::Redact { entry, .. })) = state.goes_ahead(record.entry()) {
            self.unpurged.insert(*entry);
        }
        let waited: Vec<Seq> = state.requests().keys().copied().collect();
        self.ledger.advance(store, record)?;
        let closed = waited.into_iter().filter(|it| !self.ledger.state.requests().contains_key(it));
        self.closings.extend(closed.map(|request| Closing { request, by }));
        Ok(())
    }
}
