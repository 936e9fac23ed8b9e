//! Git LFS in a workspace. libgit2 runs no filter, and `git-lfs` would obey the agent's settings, so
//! Lonca turns files into pointers and back by itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use git2::{AttrCheckFlags, Index, Repository};
use lonca_core::{RepoPath, Work};
use lonca_daemon::checkout::index_entry;
use lonca_daemon::checkout::lfs::{self, Pointer};
use lonca_daemon::limits::{FOLDER_LEVELS_MAX, OBJECT_BYTES_MAX, PACK_BYTES_MAX};
use lonca_store::{Mode, Store, object_id};

use super::update_files::{make_staging, remove_staging};
use super::{Workspace, native_path, plain_path};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::text::listed;
use crate::client::repo::RepoClient;

/// Stages a file of `git`'s working tree, as `git add` would with `git-lfs` installed. One that is past
/// a limit is bad input, and is not read.
pub(super) fn add_file(git: &Repository, index: &mut Index, path: &Path) -> Result<()> {
    let file = git.workdir().unwrap_or(git.path()).join(path);
    let is_large = |found: &fs::Metadata| {
        found.is_file()
            && found.len() > 0
            && lfs::is_filtered(git, path, AttrCheckFlags::FILE_THEN_INDEX)
            && !lfs::has_pointer(&file)
    };
    let found = file.symlink_metadata().at(&file)?;
    let is_in_lfs = is_large(&found);
    require_within_limits(path, found.len(), is_in_lfs)?;
    if !is_in_lfs {
        return Ok(index.add_path(path)?);
    }
    let pointer = File::open(&file).and_then(|it| Pointer::of(it, io::sink())).at(&file)?;
    let folder = lfs::folder_of(git.path());
    if pointer.find_in(std::slice::from_ref(&folder)).is_none() {
        match File::open(&file).and_then(|it| Pointer::keep(it, &folder)) {
            // Nothing can replace the file while `.git` is read-only, and it is sent from where it is.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                ) => {}
            kept => kept.map(drop).at(&folder)?,
        }
    }
    let is_executable = std::os::unix::fs::MetadataExt::mode(&found) & 0o100 != 0;
    let mode = if is_executable { Mode::Executable } else { Mode::Plain };
    let id = object_id(git.blob(pointer.to_string().as_bytes())?);
    Ok(index.add(&index_entry(path, lonca_store::File { mode, id }, &found))?)
}

/// The daemon would refuse it too, but only after all of it had been read, packed and sent.
fn require_within_limits(path: &Path, bytes: u64, is_in_lfs: bool) -> Result<()> {
    let bytes_max = if is_in_lfs { PACK_BYTES_MAX } else { OBJECT_BYTES_MAX };
    let cause = if bytes > bytes_max {
        format!("is larger than {} MiB, the limit for a file", bytes_max >> 20)
    } else if path.components().count() > FOLDER_LEVELS_MAX + 1 {
        format!("is more than {FOLDER_LEVELS_MAX} folders deep, which is the limit")
    } else {
        return Ok(());
    };
    Err(Exit::BadInput
        .because(format!("{} {cause}", plain_path(path)))
        .hint("move it out of the workspace, or have Git ignore it"))
}

/// Replaces each of `pointers` that is in the working tree at `root` by its file, and tells `index`.
pub(super) fn fill(
    client: &mut RepoClient,
    root: &Path,
    index: &mut Index,
    pointers: &BTreeMap<RepoPath, Pointer>,
) -> Result<()> {
    if pointers.is_empty() {
        return Ok(());
    }
    let (folder, mut missing) = (lfs::folder_of(&client.cache()?.path), Vec::new());
    let own = [lfs::folder_of(&root.join(".git"))];
    let new = make_staging(root)?.join("large");
    for (name, &pointer) in pointers {
        let path = native_path(name);
        let place = root.join(&path);
        if Pointer::in_file(&place) != Some(pointer) {
            continue;
        }
        let kept = pointer.find_in(&own);
        let Some(source) =
            kept.map_or_else(|| client.large_file(pointer, &folder), |it| Ok(Some(it)))?
        else {
            missing.push(name);
            continue;
        };
        let blob = git2::Oid::hash_file(git2::ObjectType::Blob, &place)?;
        let replace = || {
            fs::copy(&source, &new)?;
            fs::set_permissions(&new, place.metadata()?.permissions())?;
            fs::rename(&new, &place).and_then(|()| place.metadata())
        };
        let found = replace().at(&place)?;
        // Git takes a file whose size is not that of its entry for changed, without a look.
        if let Some(staged) = index.get_path(&path, 0).filter(|it| it.id == blob) {
            let file = lonca_store::File { mode: Mode::Plain, id: object_id(blob) };
            index
                .add(&git2::IndexEntry { mode: staged.mode, ..index_entry(&path, file, &found) })?;
        }
    }
    if !missing.is_empty() {
        let note = format!(
            "only the LFS pointer is here of {}; `git lfs fetch` in your checkout gets the files",
            listed(missing.iter().take(5))
        );
        client.reporter.notice("note", note);
    }
    remove_staging(root)
}

impl Workspace {
    /// Has the daemon keep the large files that `work` brings.
    pub fn send_large_files(
        &self,
        client: &mut RepoClient,
        store: &Store,
        work: Work,
    ) -> Result<()> {
        let new = lfs::new_pointers(store, store.tree_of(work.base)?, work.tree)?;
        let own = [lfs::folder_of(&self.git_folder())];
        client.send_large_files(&new, |path, pointer| {
            let is_whole = |it: fs::Metadata| it.is_file() && it.len() == pointer.size;
            let file = Some(self.file(path)).filter(|it| it.symlink_metadata().is_ok_and(is_whole));
            pointer.find_in(&own).or(file)
        })
    }
}
