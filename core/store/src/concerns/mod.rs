//! Engine 2's concerns: what a change does to the things that judge it.

mod check_files;
mod manifests;
mod shell;

use std::collections::BTreeSet;

use lonca_core::{Concerns, Delta, ObjectId, Policy, Secret, SymbolId};
use lonca_symbols::secrets;

use crate::tree::FileEdits;
use crate::{Store, StoreError};

impl Store {
    /// The concerns of the change from the tree `old` to `new`, which has this `delta`.
    pub fn concerns(
        &self,
        policy: &Policy,
        [old, new]: [ObjectId; 2],
        delta: &Delta,
    ) -> Result<Concerns, StoreError> {
        let (edits, mut concerns) = (self.file_edits(old, new)?, Concerns::default());
        for (path, edit) in &edits {
            if let Some(kind) = manifests::Kind::of(path)
                && edit.old.map(|it| it.mode) == edit.new.map(|it| it.mode)
                && kind.differs_only_in_description(&self.text(edit.old)?, &self.text(edit.new)?)
            {
                concerns.descriptions.insert(path.clone());
            }
        }
        let others = edits.keys().filter(|path| !concerns.descriptions.contains(path));
        concerns.check_files = self.check_files(policy, old, &others.collect::<Vec<_>>())?;
        concerns.secrets = self.added_secrets(&edits)?;

        let known: BTreeSet<_> =
            delta.tests_deleted.iter().chain(&delta.tests_skipped).map(SymbolId::bare).collect();
        for (symbol, fate) in self.test_change(old, new)?.fates()? {
            // A test that has moved is listed as skipped at its new place.
            let is_known = known.contains(&symbol.bare())
                || delta.tests_skipped.iter().any(|it| it.own_name() == symbol.own_name());
            if fate.is_weakened && !is_known {
                match fate.title {
                    Some(_) => concerns.tests_weakened.insert(symbol),
                    None => concerns.support_weakened.insert(symbol),
                };
            }
        }
        Ok(concerns)
    }

    /// One that a changed file had before has only stayed or moved.
    fn added_secrets(&self, edits: &FileEdits) -> Result<BTreeSet<Secret>, StoreError> {
        let mut found = Vec::new();
        for (path, edit) in edits {
            found.extend(secrets(&self.text(edit.new)?).into_iter().map(|secret| (path, secret)));
        }
        for edit in edits.values() {
            if !found.is_empty() {
                let known = secrets(&self.text(edit.old)?);
                found.retain(|(_, secret)| !known.contains(secret));
            }
        }
        let named = found
            .into_iter()
            .map(|(path, (kind, _))| Some(Secret::new(path.clone(), kind.parse().ok()?)));
        Ok(named.flatten().collect())
    }
}
