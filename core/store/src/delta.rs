//! What differs between two trees, in files, lines, symbols and tests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use lonca_core::{Delta, FileChange, ObjectId, RepoPath, SymbolId};
use lonca_symbols::{Engine, FileDelta, Test};

use crate::{File, FileEdit, Store, StoreError};

impl Store {
    /// [`Store::delta_with`] engine 1.
    pub fn delta(&self, old: ObjectId, new: ObjectId) -> Result<Delta, StoreError> {
        self.delta_with(Engine::V1, old, new)
    }

    /// The difference between two trees.
    pub fn delta_with(
        &self,
        engine: Engine,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<Delta, StoreError> {
        let mut delta = Delta::default();
        let (mut tests_removed, mut tests_added) = (Vec::new(), Vec::new());
        for (path, edit) in self.file_edits(old, new)? {
            let file = self.compare_files(engine, &path, edit)?;

            delta.lines_added += file.lines_added;
            delta.lines_removed += file.lines_removed;
            delta.edits.extend(ids(&path, &file.edited));
            delta.adds.extend(ids(&path, &file.added));
            delta.deletes.extend(ids(&path, &file.deleted));
            delta.signature_changes.extend(ids(&path, &file.signatures_changed));
            delta.tests_skipped.extend(ids(&path, &file.tests_skipped));
            delta.conflict_markers.extend(file.adds_conflict_markers.then(|| path.clone()));
            tests_removed.extend(file.tests_removed.into_iter().map(|test| (path.clone(), test)));
            tests_added.extend(file.tests_added.into_iter().map(|test| (path.clone(), test)));

            if edit.old.zip(edit.new).is_some_and(|(old, new)| old.mode != new.mode) {
                delta.edits.insert(SymbolId::file(path.clone()));
            }
            delta.files.insert((path, edit.kind()));
        }
        let added = delta.files.iter().filter(|(_, change)| *change == FileChange::Add);
        delta.case_collisions = self.case_collisions(old, new, added.map(|(path, _)| path))?;
        account_for_tests(&mut delta, tests_removed, tests_added);
        if Engine::V2 <= engine && !delta.tests_deleted.is_empty() {
            // A test that was split, joined or rewritten is not gone while others make its demands.
            let fates = self.test_change(old, new)?.fates()?;
            let is_kept = |test: &SymbolId| {
                fates.get(test).is_some_and(|it| it.title.is_some() && !it.is_weakened)
            };
            delta.tests_deleted.retain(|test| !is_kept(test));
        }
        Ok(delta)
    }

    /// Those of `symbols` on or in which two trees differ.
    pub fn changed_symbols(
        &self,
        old: ObjectId,
        new: ObjectId,
        symbols: &BTreeSet<SymbolId>,
    ) -> Result<BTreeSet<SymbolId>, StoreError> {
        let mut changed = BTreeSet::new();
        for path in symbols.iter().map(SymbolId::path).collect::<BTreeSet<_>>() {
            let (old, new) = (self.file_at(old, path)?, self.file_at(new, path)?);
            if old != new {
                let file = self.compare_files(Engine::V2, path, FileEdit { old, new })?;
                for touched in
                    [file.edited, file.added, file.deleted].iter().flat_map(|it| ids(path, it))
                {
                    let is_hit = |symbol: &&SymbolId| touched.is_file() || symbol.covers(&touched);
                    changed.extend(touched.kin_in(symbols).filter(is_hit).cloned());
                }
            }
        }
        Ok(changed)
    }

    fn compare_files(
        &self,
        engine: Engine,
        path: &RepoPath,
        FileEdit { old, new }: FileEdit,
    ) -> Result<FileDelta, StoreError> {
        let (name, old, new) = (path.unescaped(), self.comparable(old)?, self.comparable(new)?);
        self.compare(&name, engine, &name, [old.as_deref(), new.as_deref()])
    }

    /// A file's bytes. What cannot be read as source gets a binary stand-in that differs when it does.
    fn comparable(&self, file: Option<File>) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(file) = file else { return Ok(None) };
        Ok(Some(self.content(file)?.unwrap_or_else(|| format!("\0{}", file.id).into_bytes())))
    }
}

impl FileEdit {
    /// Whether it adds, modifies or deletes the file.
    pub fn kind(&self) -> FileChange {
        match (self.old, self.new) {
            (None, _) => FileChange::Add,
            (_, None) => FileChange::Delete,
            _ => FileChange::Modify,
        }
    }
}

pub(crate) fn ids(path: &RepoPath, names: &BTreeSet<String>) -> impl Iterator<Item = SymbolId> {
    names.iter().map(|name| SymbolId::new(path.clone(), name))
}

/// A test that left one place and turned up in another with the same body has moved. Each new
/// test excuses one old one.
fn account_for_tests(
    delta: &mut Delta,
    mut removed: Vec<(RepoPath, Test)>,
    added: Vec<(RepoPath, Test)>,
) {
    let mut by_body = BTreeMap::<_, VecDeque<_>>::new();
    for (path, test) in added {
        by_body.entry(test.fingerprint.clone()).or_default().push_back((path, test));
    }
    removed.retain(|(_, old)| {
        let Some((path, new)) = by_body.get_mut(&old.fingerprint).and_then(VecDeque::pop_front)
        else {
            return true;
        };
        if new.skipped && !old.skipped {
            delta.tests_skipped.insert(SymbolId::new(path, &new.symbol));
        }
        false
    });
    delta.tests_deleted =
        removed.into_iter().map(|(path, test)| SymbolId::new(path, &test.symbol)).collect();
}
