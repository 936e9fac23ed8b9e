//! Turning a workspace's files from one tree into another.
//!
//! All new content is written to a folder of its own first, so that a full disk changes nothing. Each
//! file then takes its place by a rename, and is never there in part.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use git2::build::CheckoutBuilder;
use git2::{Index, Repository};
use lonca_core::{ObjectId, RepoPath};
use lonca_daemon::files::remove;
use lonca_store::{FileEdit, Mode, Store, oid};
use walkdir::WalkDir;

use super::working_tree::{WorkingTree, blob_of};
use super::{Workspace, native_path, plain_path};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::text::listed;

/// It is not in `.git`, which in a sandbox is another file system.
const STAGING: &str = ".lonca-sync";

pub(super) struct FileUpdate {
    root: PathBuf,
    pub(super) edits: BTreeMap<RepoPath, FileEdit>,
}

impl FileUpdate {
    /// Writes the new content aside. It fails if anything but the files of `from` would be replaced.
    pub(super) fn prepare(
        workspace: &Workspace,
        store: &Store,
        from: &WorkingTree,
        to: ObjectId,
    ) -> Result<Self> {
        let it = Self { root: workspace.root.clone(), edits: store.file_edits(from.tree, to)? };
        let in_the_way: Vec<_> =
            it.edits.iter().filter_map(|(path, edit)| it.obstacle(path, edit, from)).collect();
        if !in_the_way.is_empty() {
            return Err(Exit::Denied
                .because(format!(
                    "nothing was changed, since trunk would overwrite {}",
                    listed(in_the_way)
                ))
                .hint("move that away, and run `lonca sync` again"));
        }
        let new = it.edits.iter().map(|(path, edit)| (path.clone(), edit.new));
        let new = new.filter(|(_, file)| file.is_some_and(|it| it.mode != Mode::Submodule));
        let (new, _) = store.write_tree(None, new)?;

        let staging = make_staging(&it.root)?;
        let mut options = CheckoutBuilder::new();
        options.force().update_index(false).refresh(false).target_dir(&staging.join("files"));
        // With an index that is not on the disk, libgit2 takes the folder for new, and HEAD plays no part.
        let git = Repository::open(&it.root)?;
        git.set_index(&mut Index::new()?)?;
        git.checkout_tree(git.find_tree(oid(new))?.as_object(), Some(&mut options))?;
        Ok(it)
    }

    pub(super) fn apply(&self) -> Result<()> {
        let is_submodule = |file: lonca_store::File| file.mode == Mode::Submodule;
        for (path, FileEdit { old, new }) in &self.edits {
            let (Some(old), path) = (*old, native_path(path)) else { continue };
            if new.is_none_or(|new| is_submodule(new) != is_submodule(old)) {
                self.remove(&path, is_submodule(old)).at(&self.root.join(path))?;
            }
        }
        for (path, edit) in &self.edits {
            let (Some(new), path) = (edit.new, native_path(path)) else { continue };
            self.put(&path, is_submodule(new)).at(&self.root.join(path))?;
        }
        Ok(())
    }

    fn remove(&self, path: &Path, is_submodule: bool) -> io::Result<()> {
        if !is_submodule && self.root.join(path).symlink_metadata().is_ok() {
            fs::remove_file(self.root.join(path))?;
        }
        // Folders go once they are empty, as in Git. So a submodule that is checked out stays.
        let folders = path.ancestors().skip(usize::from(!is_submodule));
        let folders = folders.filter(|it| it.parent().is_some()).map(|it| self.root.join(it));
        let here = std::env::current_dir().unwrap_or_default();
        let _ = folders.take_while(|it| *it != here).try_for_each(fs::remove_dir);
        Ok(())
    }

    fn put(&self, path: &Path, is_submodule: bool) -> io::Result<()> {
        let place = self.root.join(path);
        if is_submodule {
            return fs::create_dir_all(place);
        }
        place.parent().map(fs::create_dir_all).transpose()?;
        if place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            let folders = WalkDir::new(&place).contents_first(true).into_iter();
            folders.into_iter().try_for_each(|folder| fs::remove_dir(folder?.path()))?;
        }
        fs::rename(self.root.join(STAGING).join("files").join(path), place)
    }

    /// What this edit would destroy that no tree has, such as an ignored file.
    fn obstacle(&self, path: &RepoPath, edit: &FileEdit, from: &WorkingTree) -> Option<RepoPath> {
        let (native, place) = (native_path(path), self.root.join(native_path(path)));
        if from.unwatched.contains(path) && place.symlink_metadata().is_ok() {
            return Some(path.clone());
        }
        let new = edit.new.filter(|new| edit.old.is_some() || blob_of(&place) != Some(new.id))?;
        let is_known = |path: &RepoPath| self.edits.get(path).is_some_and(|it| it.old.is_some());
        let is_file =
            |it: &&Path| self.root.join(it).symlink_metadata().is_ok_and(|it| !it.is_dir());
        if let Some(file) = native.ancestors().filter(is_file).last() {
            return Some(plain_path(file)).filter(|file| !is_known(file));
        }
        let inside = WalkDir::new(&place).into_iter().flatten();
        let files = inside.filter(|it| new.mode != Mode::Submodule && !it.file_type().is_dir());
        let mut files =
            files.filter_map(|it| it.path().strip_prefix(&self.root).ok().map(plain_path));
        files.find(|file| !is_known(file))
    }
}

impl Drop for FileUpdate {
    fn drop(&mut self) {
        // If this fails, the folder ignores itself until the next sync removes it.
        let _ = remove_staging(&self.root);
    }
}

/// An empty folder in the working tree that ignores itself.
pub(super) fn make_staging(root: &Path) -> Result<PathBuf> {
    let staging = root.join(STAGING);
    remove(&staging)
        .and_then(|()| fs::create_dir(&staging))
        .and_then(|()| fs::write(staging.join(".gitignore"), "*\n"))
        .at(&staging)?;
    Ok(staging)
}

pub(super) fn remove_staging(root: &Path) -> Result<()> {
    let staging = root.join(STAGING);
    remove(&staging.join("files")).and_then(|()| remove(&staging)).at(&staging)
}
