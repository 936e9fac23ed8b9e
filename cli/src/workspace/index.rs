//! Git's index of a workspace, where Lonca has to write it. A new one is built beside it, and takes
//! its place by a rename.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime, Repository};
use lonca_core::ObjectId;
use lonca_daemon::files::{Folder, remove};
use lonca_store::{Store, object_id, oid};

use super::large_files::add_file;
use super::lock::GitLock;
use super::native_path;
use crate::base::failure::{AtPath, Exit, Result};

const NEXT: &str = "lonca-next-index";
const SAVED: &str = "lonca-saved-index";

/// Names the next step if libgit2 could not read an index.
pub(super) fn readable(read: Result<Index, git2::Error>) -> Result<Index> {
    read.map_err(|error| {
        Exit::Failed.because(format!("Git's index cannot be read: {}", error.message())).hint(
            "Lonca reads neither a split nor a sparse one; `git update-index --no-split-index` and \
             `git sparse-checkout reapply --no-sparse-index` make it plain",
        )
    })
}

pub(super) fn staged_tree(store: &Store) -> Result<ObjectId> {
    let mut index = readable(Index::open(&store.git().path().join("index")))?;
    Ok(object_id(index.write_tree_to(store.git())?))
}

impl GitLock {
    /// Makes the index that of `tree`. Entries that stay the same keep their flags and times.
    pub(super) fn stage(&self, store: &Store, tree: ObjectId) -> Result<()> {
        let next = copy_of_index(self.git_folder(), NEXT)?;
        let (git, mut index) =
            (Repository::open(self.git_folder())?, readable(Index::open(&next))?);
        git.set_index(&mut index)?;
        let edits = store.file_edits(object_id(index.write_tree()?), tree)?;
        if edits.is_empty() {
            return remove(&next).at(&next);
        }
        for (path, _) in edits.iter().filter(|(_, edit)| edit.new.is_none()) {
            index.remove_path(&native_path(path))?;
        }
        for (path, file) in edits.iter().filter_map(|(path, edit)| Some((path, edit.new?))) {
            let (native, mode, id) = (native_path(path), file.mode as u32, oid(file.id));
            // An entry that is made from the file has its times, so that it is not read again.
            let read =
                add_file(&git, &mut index, &native).ok().and_then(|()| index.get_path(&native, 0));
            if read.is_none_or(|it| (it.mode, it.id) != (mode, id)) {
                let never = IndexTime::new(0, 0);
                index.add(&IndexEntry {
                    ctime: never,
                    mtime: never,
                    dev: 0,
                    ino: 0,
                    mode,
                    uid: 0,
                    gid: 0,
                    file_size: 0,
                    id,
                    flags: 0,
                    flags_extended: 0,
                    path: path.to_bytes(),
                })?;
            }
        }
        index.write()?;
        put_in_place(self.git_folder(), &next)
    }

    /// Lets `change` at the index.
    pub(super) fn change_index(&self, change: impl FnOnce(&mut Index) -> Result<()>) -> Result<()> {
        let next = copy_of_index(self.git_folder(), NEXT)?;
        let mut index = readable(Index::open(&next))?;
        change(&mut index)?;
        index.write()?;
        put_in_place(self.git_folder(), &next)
    }

    pub(super) fn save_index(&self) -> Result<()> {
        copy_of_index(self.git_folder(), SAVED).map(drop)
    }

    /// Puts back the index that was saved, byte for byte.
    pub(super) fn restore_index(&self) -> Result<()> {
        let (saved, index) = (self.git_folder().join(SAVED), self.git_folder().join("index"));
        if saved.exists() {
            put_in_place(self.git_folder(), &saved)
        } else {
            remove(&index).at(&index)
        }
    }

    pub(super) fn forget_saved_index(&self) -> Result<()> {
        remove(&self.git_folder().join(SAVED)).at(self.git_folder())
    }
}

/// Gives `git_folder` an index with the entries of one that an agent wrote, and nothing else of it.
pub fn copy_index_entries(theirs: &Path, git_folder: &Path) -> Result<()> {
    let found = theirs.symlink_metadata().ok().filter(fs::Metadata::is_file);
    // An index that the agent has damaged has nothing to keep.
    let Some((found, Ok(theirs))) = found.map(|it| (it, Index::open(theirs))) else {
        return Ok(());
    };
    let next = room_for(git_folder, NEXT)?;
    let mut index = Index::open(&next)?;
    for entry in theirs.iter() {
        // This fails only for a path that Git would never have written.
        let _ = index.add(&entry);
    }
    index.write()?;
    File::open(&next).and_then(|file| file.set_modified(found.modified()?)).at(&next)?;
    put_in_place(git_folder, &next)
}

/// The copy has the index's time, by which Git knows whose times it cannot trust.
fn copy_of_index(git_folder: &Path, name: &str) -> Result<PathBuf> {
    let (index, copy) = (git_folder.join("index"), room_for(git_folder, name)?);
    if index.exists() {
        Folder::new(git_folder).copy(&index, name.as_ref()).at(&copy)?;
    }
    Ok(copy)
}

fn room_for(git_folder: &Path, name: &str) -> Result<PathBuf> {
    let path = git_folder.join(name);
    remove(&path).and_then(|()| remove(&path.with_extension("lock"))).at(&path)?;
    Ok(path)
}

fn put_in_place(git_folder: &Path, index: &Path) -> Result<()> {
    fs::rename(index, git_folder.join("index")).at(index)
}
