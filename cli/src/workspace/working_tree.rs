//! The working tree, as `git add -A` would stage it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexEntryExtendedFlag, IndexEntryFlag, Repository};
use lonca_core::{ObjectId, RepoPath};
use lonca_store::{Mode, Store, object_id};

use super::index::readable;
use super::large_files::add_file;
use super::untracked::{IgnoreSettings, Tracked};
use super::{Workspace, native_path, nested, plain_path, submodules};
use crate::base::failure::{Exit, Failure, Result};
use crate::base::reporter::Reporter;

pub(super) const WITHHELD: &str = "it was copied from the user's checkout";
/// From this many files on, the two walks through every folder go side by side. With fewer, a second
/// thread saves little, and takes a core from the daemon.
const LARGE_FILES_MIN: usize = 500;

#[derive(Default)]
pub struct WorkingTree {
    pub tree: ObjectId,
    /// The repositories and worktrees inside it, which are left out. Submodules are not among them.
    pub nested: BTreeSet<RepoPath>,
    /// The files whose conflict Git has not been told is settled.
    pub unmerged: BTreeSet<RepoPath>,
    /// The files that Git has been told not to look at.
    pub unwatched: BTreeSet<RepoPath>,
    /// The first folder that counts and cannot be read.
    pub(super) unreadable: Option<PathBuf>,
    /// Why the first file that is past a limit was not read.
    past_limit: Option<Failure>,
    /// What Git would stage and Lonca does not, with the reason.
    pub(super) left_out: BTreeMap<RepoPath, &'static str>,
}

impl WorkingTree {
    pub fn report_left_out(&self, reporter: &(dyn Reporter + 'static)) {
        for path in &self.nested {
            let note = format!("{path}/ is a Git repository of its own, and is left out");
            reporter.notice("note", note);
        }
        for (path, reason) in &self.left_out {
            reporter.notice("note", format!("{path} is left out, since {reason}"));
        }
    }
}

impl Workspace {
    /// Reads the files, and leaves the index on the disk alone. What the tree `base` has is never
    /// left out.
    pub fn working_tree(&self, store: &Store, base: ObjectId) -> Result<WorkingTree> {
        let mut found = self.readable_files(store, base)?;
        found.past_limit.take().map_or(Ok(()), Err)?;
        let Some(folder) = &found.unreadable else { return Ok(found) };
        Err(Exit::Failed
            .because(format!(
                "{} cannot be read, so its files would look deleted",
                folder.display()
            ))
            .hint("make that folder readable; if Git tracks nothing in it, ignoring it will do"))
    }

    /// The same, but a folder that cannot be read counts as empty, as libgit2 takes it, and a file
    /// that is past a limit as unchanged.
    pub(super) fn readable_files(&self, store: &Store, base: ObjectId) -> Result<WorkingTree> {
        let (git, mut found) = (store.git(), WorkingTree::default());
        let mut index = readable(git.index())?;
        let mut tracked = Vec::new();
        for entry in index.iter() {
            let path = Path::new(OsStr::from_bytes(&entry.path));
            found.unmerged.extend(is_unmerged(&entry).then(|| plain_path(path)));
            found.unwatched.extend(is_unwatched(&entry).then(|| plain_path(path)));
            tracked.push((entry.path, entry.mode == Mode::Submodule as u32));
        }
        let (is_large, tracked) = (tracked.len() >= LARGE_FILES_MIN, Tracked::new(tracked));
        let settings = IgnoreSettings::of(git)?;
        let untracked = || self.untracked_files(settings, &tracked, &mut found);
        let (untracked, changed) = match is_large {
            false => (untracked(), changed_files(&mut index)),
            true => std::thread::scope(|scope| {
                let (walk, changed) = (scope.spawn(untracked), changed_files(&mut index));
                (walk.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), changed)
            }),
        };
        let mut files = untracked?;
        for path in found.unmerged.iter().map(native_path) {
            index.remove_path(&path)?;
            files.extend(
                self.root
                    .join(&path)
                    .symlink_metadata()
                    .is_ok_and(|it| !it.is_dir())
                    .then_some(path),
            );
        }
        let is_skipped =
            |it: &RepoPath| found.unwatched.contains(it) || found.unmerged.contains(it);
        let mut note_limit = |failure: Failure| match failure.exit {
            Exit::BadInput => {
                found.past_limit.get_or_insert(failure);
                Ok(())
            }
            _ => Err(failure),
        };
        for path in changed?.iter().filter(|it| !is_skipped(&plain_path(it))) {
            let is_submodule = tracked.is_submodule(path) == Some(true);
            self.update_entry(git, &mut index, path, is_submodule).or_else(&mut note_limit)?;
        }
        for path in files {
            // A build or a test may be running, and remove its own files.
            let is_gone = || self.root.join(&path).symlink_metadata().is_err();
            add_file(git, &mut index, &path)
                .or_else(|error| if is_gone() { Ok(()) } else { note_limit(error) })?;
        }
        found.tree = object_id(index.write_tree()?);

        // The agent may have staged or committed such a path itself.
        let mut removed = Vec::new();
        for (path, edit) in store.file_edits(base, found.tree)? {
            let (None, Some(file), native) = (edit.old, edit.new, native_path(&path)) else {
                continue;
            };
            if file.mode == Mode::Submodule && nested::submodule(&self.root, &native).is_none() {
                found.nested.insert(path.clone());
            } else if self.is_withheld(&native)
                || self.is_moved_copy(store, base, &native, file.id)?
            {
                found.left_out.insert(path.clone(), WITHHELD);
            } else {
                continue;
            }
            removed.push((path, None));
        }
        if !removed.is_empty() {
            found.tree = store.write_tree(Some(found.tree), removed)?.0;
        }
        Ok(found)
    }

    fn update_entry(
        &self,
        git: &Repository,
        index: &mut Index,
        path: &Path,
        is_submodule: bool,
    ) -> Result<()> {
        let file = self.root.join(path);
        let mut folders = path.ancestors().skip(1).filter(|it| it.parent().is_some());
        let is_behind_link = folders.any(|it| self.root.join(it).is_symlink());
        match file.symlink_metadata().ok().filter(|_| !is_behind_link) {
            Some(it) if it.is_file() || it.is_symlink() => add_file(git, index, path)?,
            Some(it) if it.is_dir() && is_submodule => {
                let is_moved = file.join(".git").exists() && !submodules::is_as_filled(&file);
                is_moved.then(|| index.add_path(path)).transpose()?;
            }
            _ => index.remove_path(path)?,
        }
        Ok(())
    }

    /// Whether a new file is one that was copied from the checkout, under another path.
    fn is_moved_copy(
        &self,
        store: &Store,
        base: ObjectId,
        path: &Path,
        blob: ObjectId,
    ) -> Result<bool> {
        let has_gone = |it: &RepoPath| {
            native_path(it).file_name() == path.file_name()
                && self.file(it).symlink_metadata().is_err()
        };
        let has_content = || self.root.join(path).metadata().is_ok_and(|it| it.len() > 0);
        let is_alike = self.marker.withheld.iter().any(has_gone)
            || (self.marker.withheld_blobs.contains(&blob) && has_content());
        // A `.env` is often the very text of a tracked example.
        Ok(is_alike && store.files(base)?.values().all(|it| it.id != blob))
    }

    pub(super) fn is_withheld(&self, path: &Path) -> bool {
        let withheld = &self.marker.withheld;
        !withheld.is_empty() && path.ancestors().any(|it| withheld.contains(&plain_path(it)))
    }
}

/// The tracked files that differ from their entries. libgit2 could update those itself, but it would
/// hide the cause of a failure.
fn changed_files(index: &mut Index) -> Result<Vec<PathBuf>> {
    const SKIP: i32 = 1;
    let mut changed = Vec::new();
    let mut note = |path: &Path, _: &[u8]| {
        changed.push(path.to_owned());
        SKIP
    };
    index.update_all(["*"], Some(&mut note))?;
    Ok(changed)
}

fn is_unmerged(entry: &IndexEntry) -> bool {
    const STAGE_BITS: u16 = 0x3000;
    entry.flags & STAGE_BITS != 0
}

/// By `--assume-unchanged`, `--skip-worktree` or a sparse checkout.
fn is_unwatched(entry: &IndexEntry) -> bool {
    IndexEntryFlag::from_bits_truncate(entry.flags).is_valid()
        || IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree()
}

/// The id that a plain file's bytes have in Git.
pub(super) fn blob_of(file: &Path) -> Option<ObjectId> {
    file.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    git2::Oid::hash_file(git2::ObjectType::Blob, file).ok().map(object_id)
}
