//! The files of a change, told apart into tests and code.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{ObjectId, RepoPath, SymbolId};
use lonca_symbols::{Fate, TestFile, is_source, is_test_path};

use crate::tree::{FileEdits, Node};
use crate::{File, FileEdit, Mode, Store, StoreError};

/// In a larger folder, only a file's name can make it a test's.
const NEIGHBOURS_MAX: usize = 100;
const HELPER_WORDS: &[&str] = &["help", "util", "support", "matcher", "assert", "check", "common"];

/// What became of each old test, helper and fixture.
pub(crate) type Fates = BTreeMap<SymbolId, Fate>;

pub(crate) struct TestChange<'a> {
    store: &'a Store,
    new: ObjectId,
    edits: FileEdits,
    /// The changed files that are tests throughout, or there for tests.
    test_files: BTreeSet<RepoPath>,
}

impl Store {
    pub(crate) fn test_change(
        &self,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<TestChange<'_>, StoreError> {
        let (edits, mut test_files) = (self.file_edits(old, new)?, BTreeSet::new());
        for (path, edit) in &edits {
            let tree = if edit.old.is_some() { old } else { new };
            if is_test_path(&path.unescaped()) || self.serves_tests(tree, path)? {
                test_files.insert(path.clone());
            }
        }
        Ok(TestChange { store: self, new, edits, test_files })
    }

    /// Whether it is data or a helper that lies among source files, of which only tests name it.
    fn serves_tests(&self, tree: ObjectId, path: &RepoPath) -> Result<bool, StoreError> {
        let text = path.unescaped();
        let (folder, name) = text.rsplit_once('/').unwrap_or(("", &text));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_candidate = if is_source(name) {
            HELPER_WORDS.iter().any(|word| stem.to_ascii_lowercase().contains(word)) && {
                let own = self.text(self.file_at(tree, path)?)?;
                ["assert", "expect("]
                    .iter()
                    .any(|word| String::from_utf8_lossy(&own).contains(word))
            }
        } else {
            matches!(extension, "json" | "txt" | "csv" | "tsv" | "yaml" | "yml" | "xml" | "out")
                && !stem.starts_with("package")
        };
        if !is_candidate || extension == "rs" {
            return Ok(false);
        }
        let inner = self.node_at(tree, folder.split_terminator('/').map(str::as_bytes))?;
        let neighbours = inner.and_then(Node::folder).map(|id| self.listing(id)).transpose()?;
        let Some(neighbours) = neighbours.filter(|it| it.len() <= NEIGHBOURS_MAX) else {
            return Ok(false);
        };
        let (mention, mut is_named) = (if is_source(name) { stem } else { name }, false);
        for (other, node) in neighbours.iter() {
            let other = String::from_utf8_lossy(other);
            let file = node.file().filter(|it| it.mode != Mode::Submodule);
            let Some(file) = file.filter(|_| other != name && is_source(&other)) else { continue };
            let bytes = self.text(Some(File { mode: Mode::Plain, ..file }))?;
            let names_it = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(mention);
            if names_it(&bytes) {
                // A test that is named after a file tests it.
                let is_user = !is_test_path(&other)
                    && names_it(&self.with_tests_of(&other, &other, &bytes, b"\n")?);
                if is_user || (is_source(name) && other.contains(stem)) {
                    return Ok(false);
                }
                is_named = true;
            }
        }
        Ok(is_named)
    }
}

impl TestChange<'_> {
    pub(crate) fn fates(&self) -> Result<Fates, StoreError> {
        let (mut versions, mut unreadable) = ([Vec::new(), Vec::new()], Fates::new());
        for (path, edit) in &self.edits {
            let (name, is_all_tests) = (path.unescaped(), self.test_files.contains(path));
            if !is_all_tests && !is_source(&name) {
                continue;
            }
            for (files, file) in versions.iter_mut().zip([edit.old, edit.new]) {
                let bytes = file.map(|file| self.store.content(file)).transpose()?.flatten();
                files.extend(bytes.map(|bytes| (name.clone(), bytes, is_all_tests)));
            }
            // A link or a large file must stay as it is, here or under another name.
            if let Some(old) = edit.old.filter(|_| is_all_tests)
                && self.store.content(old)?.is_none()
                && !self.edits.values().any(|it| it.new == Some(old))
            {
                unreadable.entry(SymbolId::file(path.clone())).or_default().is_weakened = true;
            }
        }
        let [old, new] = versions.each_ref().map(|files| {
            let files = files.iter();
            files
                .map(|(path, bytes, is_all_tests)| TestFile {
                    path,
                    bytes,
                    is_all_tests: *is_all_tests,
                })
                .collect::<Vec<_>>()
        });
        let id = |(path, name): (String, String)| {
            SymbolId::new(RepoPath::from_bytes(path.as_bytes()), &name)
        };
        Ok(self
            .store
            .fates("the tests of the changed files", old, new)?
            .into_iter()
            .map(|(place, fate)| (id(place), fate))
            .chain(unreadable)
            .collect())
    }

    /// Writes the new tree with the old one's tests, and without the test files that are new.
    pub(super) fn with_old_tests(&self) -> Result<ObjectId, StoreError> {
        let (mut files, mut renamed) = (Vec::new(), BTreeMap::new());
        for (path, edit) in self.edits.iter().filter(|(path, _)| is_source(&path.unescaped())) {
            if let FileEdit { old: Some(old), new: None } = *edit
                && !self.test_files.contains(path)
            {
                renamed
                    .extend(self.store.renamed_to(old, &self.edits)?.map(|(path, _)| (path, old)));
            }
        }
        for (path, edit) in &self.edits {
            let (name, old) = (path.unescaped(), edit.old.or(renamed.get(path).copied()));
            if self.test_files.contains(path) {
                files.push((path.clone(), edit.old));
            } else if let Some(new) = edit.new.filter(|_| is_source(&name))
                && let Some(code) = self.store.content(new)?
            {
                let mixed =
                    self.store.with_tests_of(&name, &name, &code, &self.store.text(old)?)?;
                if mixed != code {
                    files.push((
                        path.clone(),
                        Some(File { id: self.store.write_blob(&mixed)?, ..new }),
                    ));
                }
            }
        }
        Ok(if files.is_empty() {
            self.new
        } else {
            self.store.write_tree(Some(self.new), files)?.0
        })
    }
}
