//! The three-way merge of trees.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{ObjectId, RepoPath, SymbolId};
use lonca_symbols::{Engine, Merged};

use crate::delta::ids;
use crate::tree::FileEdits;
use crate::{File, FileEdit, Store, StoreError};

/// The result of a merge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeMerge {
    /// The merged tree. A conflict leaves markers in it, or where markers cannot go, their file.
    pub tree: ObjectId,
    /// Where the two sides disagree.
    pub conflicts: BTreeSet<SymbolId>,
    /// The files in conflict that could take no markers.
    pub unmarked: BTreeSet<RepoPath>,
    /// Whether one side renamed a file that the other edited.
    pub follows_rename: bool,
}

/// Merges a base, ours and theirs.
type FileMerge<'a> = &'a dyn Fn(&[u8], &[u8], &[u8]) -> Result<Merged, StoreError>;

/// One path in the three trees.
#[derive(Clone, Copy)]
struct Versions {
    base: Option<File>,
    ours: Option<File>,
    theirs: Option<File>,
}

impl Store {
    /// [`Store::merge_with`] engine 1.
    pub fn merge(
        &self,
        base: ObjectId,
        ours: ObjectId,
        theirs: ObjectId,
    ) -> Result<TreeMerge, StoreError> {
        self.merge_with(Engine::V1, base, ours, theirs)
    }

    /// Applies to `ours` what `theirs` did to `base`. Only files that differ between those two are
    /// carried over, so nothing gets in that their facts do not show.
    pub fn merge_with(
        &self,
        engine: Engine,
        base: ObjectId,
        ours: ObjectId,
        theirs: ObjectId,
    ) -> Result<TreeMerge, StoreError> {
        let their_edits = self.file_edits(base, theirs)?;
        let mut paths = BTreeMap::new();
        for (path, &FileEdit { old: base, new: theirs }) in &their_edits {
            paths.insert(path.clone(), Versions { base, ours: self.file_at(ours, path)?, theirs });
        }

        let mut conflicts = BTreeSet::new();
        let mut follows_rename = false;
        if paths.values().any(Versions::may_hide_a_rename) {
            let our_edits = self.file_edits(base, ours)?;
            follows_rename =
                self.follow_renames(&mut paths, &our_edits, &their_edits, &mut conflicts)?;
        }

        let (mut files, mut unmarked) = (Vec::new(), BTreeSet::new());
        for (path, versions) in paths {
            let merge = |base: &[u8], left: &[u8], right: &[u8]| {
                let by_union = Engine::V2 <= engine && self.is_union(ours, &path)?;
                let name = path.unescaped();
                self.merge_texts(&name, engine, &name, by_union, [base, left, right])
            };
            let file = self.merge_file(&merge, &path, versions, &mut conflicts, &mut unmarked)?;
            files.push((path, file));
        }
        let (tree, collisions) = self.write_tree(Some(ours), files)?;
        conflicts.extend(collisions.into_iter().map(SymbolId::file));
        conflicts.extend(unmarked.iter().cloned().map(SymbolId::file));
        Ok(TreeMerge { tree, conflicts, unmarked, follows_rename })
    }

    /// Brings the three versions of each renamed file together under its new path.
    fn follow_renames(
        &self,
        paths: &mut BTreeMap<RepoPath, Versions>,
        our_edits: &FileEdits,
        their_edits: &FileEdits,
        conflicts: &mut BTreeSet<SymbolId>,
    ) -> Result<bool, StoreError> {
        let mut followed = BTreeSet::new();
        for (path, old) in paths.clone().into_iter().filter(|(_, it)| it.may_hide_a_rename()) {
            let Some(base) = old.base else { continue };
            let whereabouts = |file: Option<File>, edits| match file {
                Some(file) => Ok(Some((path.clone(), file))),
                None => self.renamed_to(base, edits),
            };
            let (target, ours, theirs) =
                match (whereabouts(old.ours, our_edits)?, whereabouts(old.theirs, their_edits)?) {
                    (None, None) => continue,
                    (Some((to, ours)), Some((also_to, theirs))) if to == also_to => {
                        (to, ours, theirs)
                    }
                    (Some((to, ours)), Some((from, theirs)))
                    | (Some((from, ours)), Some((to, theirs)))
                        if from == path
                            && !(our_edits.contains_key(&to) && their_edits.contains_key(&to)) =>
                    {
                        (to, ours, theirs)
                    }
                    // Deleted on one side and kept on the other, or renamed in two ways.
                    _ => {
                        conflicts.insert(SymbolId::file(path));
                        continue;
                    }
                };
            if followed.insert(target.clone()) {
                paths.insert(path, Versions { base: None, ours: None, theirs: None });
                paths.insert(target, Versions { ours: Some(ours), theirs: Some(theirs), ..old });
            }
        }
        Ok(!followed.is_empty())
    }

    fn merge_file(
        &self,
        merge: FileMerge,
        path: &RepoPath,
        Versions { base, ours, theirs }: Versions,
        conflicts: &mut BTreeSet<SymbolId>,
        unmarked: &mut BTreeSet<RepoPath>,
    ) -> Result<Option<File>, StoreError> {
        if let Some(file) = whichever_changed(base, ours, theirs) {
            return Ok(file);
        }
        let merged = match (ours, theirs) {
            (Some(ours), Some(theirs)) => {
                self.merge_content(merge, path, base, ours, theirs, conflicts)?
            }
            _ => None,
        };
        if merged.is_none() {
            unmarked.insert(path.clone());
        }
        Ok(merged.or(theirs).or(ours))
    }

    /// `None` if the two cannot be put in one file, not even with markers.
    fn merge_content(
        &self,
        merge: FileMerge,
        path: &RepoPath,
        base: Option<File>,
        ours: File,
        theirs: File,
        conflicts: &mut BTreeSet<SymbolId>,
    ) -> Result<Option<File>, StoreError> {
        let mode = whichever_changed(base.map(|it| it.mode), Some(ours.mode), Some(theirs.mode));
        let old = base.map_or(Ok(Some(Vec::new())), |base| self.content(base))?;
        let (Some(mode), Some(old), Some(left), Some(right)) =
            (mode.flatten(), old, self.content(ours)?, self.content(theirs)?)
        else {
            return Ok(None);
        };
        let bytes = match merge(&old, &left, &right)? {
            Merged::Clean(bytes) => bytes,
            Merged::Conflict { marked, .. } if marked == left => return Ok(None),
            Merged::Conflict { marked, symbols } => {
                conflicts.extend(ids(path, &symbols));
                conflicts.extend(symbols.is_empty().then(|| SymbolId::file(path.clone())));
                marked
            }
        };
        Ok(Some(File { mode, id: self.write_blob(&bytes)? }))
    }
}

impl Versions {
    /// Whether one side removed the file while the other did not leave it alone.
    fn may_hide_a_rename(&self) -> bool {
        self.base.is_some()
            && self.ours != self.base
            && (self.ours.is_none() || self.theirs.is_none())
    }
}

/// The merge of a value that at most one side changed, or that both changed alike.
fn whichever_changed<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base || ours == theirs { Some(theirs) } else { (theirs == base).then_some(ours) }
}
