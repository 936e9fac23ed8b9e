//! The conflicts of a sync that could take no markers. The gate finds markers by itself, but only the
//! workspace knows of these.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{ObjectId, RepoPath, Work};
use lonca_store::{Store, TreeMerge};
use serde::{Deserialize, Serialize};

use super::Workspace;
use super::history::NewWork;
use crate::base::failure::{Exit, Result};
use crate::base::text::quoted;

/// What a sync left. The conflict is unsettled for as long as all of it stays so.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LeftBySync {
    /// The blob at the conflict's own path.
    Blob(ObjectId),
    /// Blobs at other paths: a file that made way for a folder, or the new names of a renamed one.
    Elsewhere(BTreeMap<RepoPath, ObjectId>),
}

impl LeftBySync {
    fn files<'a>(&'a self, conflict: &'a RepoPath) -> Vec<(&'a RepoPath, &'a ObjectId)> {
        match self {
            Self::Blob(id) => vec![(conflict, id)],
            Self::Elsewhere(files) => files.iter().collect(),
        }
    }

    fn is_in(&self, store: &Store, tree: ObjectId, conflict: &RepoPath) -> Result<bool> {
        for (path, id) in self.files(conflict) {
            if store.file_at(tree, path)?.is_none_or(|file| file.id != *id) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Workspace {
    /// Notes the conflicts without markers of merging `work` onto the tree `trunk`.
    pub(super) fn note_conflicts(
        &mut self,
        store: &Store,
        (work, trunk): (NewWork, ObjectId),
        merged: &TreeMerge,
    ) -> Result<()> {
        for path in paths(merged) {
            let left = match store.file_at(merged.tree, path)? {
                Some(file) if merged.unmarked.contains(path) => LeftBySync::Blob(file.id),
                Some(_) => continue,
                None => {
                    let added = store.file_edits(work.base.tree, merged.tree)?.into_iter();
                    let added = added.filter(|(_, edit)| edit.old.is_none());
                    let mut files: BTreeMap<_, _> =
                        added.filter_map(|(path, edit)| Some((path, edit.new?.id))).collect();
                    let is_file_in = |tree| store.file_at(tree, path).map(|it| it.is_some());
                    if is_file_in(trunk)? || is_file_in(work.tree)? {
                        files.retain(|other, _| is_displaced_from(other, path));
                    }
                    LeftBySync::Elsewhere(files)
                }
            };
            self.marker.unsettled.insert(path.clone(), left);
        }
        Ok(())
    }

    /// Fails if `tree` has a conflict that nobody has looked at.
    pub(super) fn require_settled(&self, store: &Store, tree: ObjectId) -> Result<()> {
        for (path, left) in &self.marker.unsettled {
            if !left.is_in(store, tree, path)? {
                continue;
            }
            let edit = match left.files(path).as_slice() {
                _ if matches!(left, LeftBySync::Blob(_)) => "edit or remove it".to_owned(),
                [(other, _)] => format!("move or remove {other}"),
                _ => "remove the copy that should not stay".to_owned(),
            };
            return Err(Exit::Denied
                .because(format!("{path} conflicts with trunk, and is as the sync left it"))
                .hint(format!(
                    "{edit}, or keep what is here on purpose: `lonca sync --keep {}`",
                    quoted(path.unescaped())
                )));
        }
        Ok(())
    }

    /// Forgets the conflicts that `proposal` settles. Others may come back with a stash or a branch.
    pub fn forget_conflicts_settled_by(&mut self, store: &Store, proposal: Work) -> Result<()> {
        if self.marker.unsettled.is_empty() {
            return Ok(());
        }
        let edits = store.file_edits(store.tree_of(proposal.base)?, proposal.tree)?;
        self.marker.unsettled.retain(|path, left| {
            !left.files(path).into_iter().any(|(file, _)| edits.contains_key(file))
        });
        self.save()
    }
}

/// The merged tree, with the version of `ours` wherever there is a conflict.
pub(super) fn without_conflicts(
    store: &Store,
    ours: ObjectId,
    merged: &TreeMerge,
) -> Result<ObjectId> {
    let conflicts = paths(merged);
    let is_in_conflict = |path: &RepoPath| {
        let is_inside = |it: &RepoPath| path.to_string().starts_with(&format!("{it}/"));
        conflicts.iter().any(|it| *it == path || is_inside(it) || is_displaced_from(path, it))
    };
    let edits = store.file_edits(ours, merged.tree)?.into_iter();
    let clean = edits.filter(|(path, _)| !is_in_conflict(path)).map(|(path, it)| (path, it.new));
    Ok(store.write_tree(Some(ours), clean)?.0)
}

fn paths(merged: &TreeMerge) -> BTreeSet<&RepoPath> {
    merged.conflicts.iter().map(|symbol| symbol.path()).collect()
}

/// Whether `path` is where a merge put the file `original`, to make way for a folder.
fn is_displaced_from(path: &RepoPath, original: &RepoPath) -> bool {
    path.to_string().starts_with(&format!("{original}~conflict"))
}
