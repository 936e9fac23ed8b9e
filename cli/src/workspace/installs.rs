//! Installed dependencies, which sandboxed workspaces share.
//!
//! The first workspace to be set up gives its large ignored folders away, before any agent has run in
//! it. From then on it and all later ones see those through overlays, and each keeps only what it writes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lonca_core::policy::Config;
use lonca_core::{Hash, ObjectId, PathSet};
use lonca_daemon::files::{Folder, remove};
use lonca_daemon::sandbox::{SandboxSpec, has_overlays};
use lonca_store::Store;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Workspace, plain_path};
use crate::base::failure::{AtPath, Result};
use crate::base::json_file;

const MANIFEST: &str = "install.json";
const FILES: &str = "files";
/// A mounted folder cannot be removed or renamed, which is not worth it for a small one.
const FOLDER_BYTES_MIN: u64 = 1 << 20;

/// The folder that has a repository's installs, each under the hash of what it was made from.
pub struct Installs(pub(super) PathBuf);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Install {
    /// The workspace in which it was made. Scripts and editable packages name that path.
    root: PathBuf,
    pub(super) folders: BTreeSet<PathBuf>,
}

/// The install that suits a new workspace.
pub struct Claim {
    folder: PathBuf,
    /// It is held while the install has yet to be made, so that other new workspaces wait for it.
    lock: Option<File>,
}

impl Installs {
    /// The install for a workspace at `trunk`. There is none if the policy installs nothing, or the
    /// machine has no overlays.
    pub fn claim(&self, config: &Config, store: &Store, trunk: ObjectId) -> Result<Option<Claim>> {
        let settings = &config.workspace;
        if settings.setup.trim().is_empty() && settings.seed.globs().is_empty() {
            return Ok(None);
        }
        fs::create_dir_all(&self.0).at(&self.0)?;
        if !has_overlays(&self.0) {
            return Ok(None);
        }
        // Manifests and lockfiles are among the paths that are critical by default.
        let (mut files, manifests) =
            (store.files(store.tree_of(trunk)?)?, Config::default().paths.critical);
        files.retain(|path, _| manifests.contains(path));
        let files: Vec<_> = files.iter().map(|(path, file)| (path, file.id)).collect();
        let key = Hash::of(serde_json::json!([settings, files]).to_string().as_bytes());
        let folder = self.0.join(key.to_string());
        let lock = File::open(&self.0).and_then(|it| it.lock().map(|()| it)).at(&self.0)?;
        Ok(Some(Claim { lock: (!folder.exists()).then_some(lock), folder }))
    }

    /// Removes the installs that none of `workspaces` has. It does nothing while one is being made.
    pub fn remove_unused(&self, workspaces: &[Workspace]) -> Result<()> {
        let Some(_lock) = File::open(&self.0).ok().filter(|it| it.try_lock().is_ok()) else {
            return Ok(());
        };
        let used: BTreeSet<_> =
            workspaces.iter().filter_map(|it| it.marker.install.as_ref()).collect();
        for folder in self.0.read_dir().at(&self.0)?.flatten().map(|entry| entry.path()) {
            if !used.contains(&folder) {
                // First, so that half of one is never taken for a whole.
                let gone = folder.with_extension("gone");
                let renamed = if gone == folder { Ok(()) } else { fs::rename(&folder, &gone) };
                renamed.and_then(|()| remove(&gone)).at(&folder)?;
            }
        }
        Ok(())
    }
}

impl Claim {
    /// The install's folder, if it has been made.
    pub fn existing(&self) -> Option<PathBuf> {
        self.lock.is_none().then(|| self.folder.clone())
    }

    /// Makes the install of what `workspace` has just been set up with, unless it exists. The folders
    /// that `copy` names stay the workspace's own.
    pub fn publish(self, workspace: &mut Workspace, copy: &PathSet) -> Result<()> {
        if self.lock.is_none() {
            return Ok(());
        }
        let (new, mut folders) = (self.folder.with_extension("new"), BTreeSet::new());
        remove(&new).and_then(|()| fs::create_dir(&new)).at(&new)?;
        for path in workspace.paths_with(git2::Status::IGNORED)? {
            let (own, shared) = (workspace.root.join(&path), Path::new(FILES).join(&path));
            if !copy.contains(&plain_path(&path)) && is_large_folder(&own) {
                Folder::new(&new).make_room(&shared).at(&new)?;
                // It fails for a workspace on another file system, which then keeps its folder.
                folders.extend(fs::rename(own, new.join(shared)).ok().map(|()| path));
            }
        }
        if folders.is_empty() {
            return remove(&new).at(&new);
        }
        json_file::write(&new.join(MANIFEST), &Install { root: workspace.root.clone(), folders })?;
        workspace.marker.install = Some(self.folder.clone());
        workspace.save()?;
        fs::rename(&new, &self.folder).at(&new)
    }
}

impl Workspace {
    pub(super) fn shared_install(&self) -> Install {
        let folder = self.marker.install.as_ref();
        folder.and_then(|it| json_file::read(&it.join(MANIFEST))).unwrap_or_default()
    }

    /// Lets a sandbox see its install. What it writes there goes in `scratch`.
    pub fn mount_install(&self, spec: &mut SandboxSpec, scratch: &Path) -> Result<()> {
        let Some(install) = &self.marker.install else { return Ok(()) };
        let Install { root, folders } = self.shared_install();
        let real_root = self.root.canonicalize().at(&self.root)?;
        for (index, path) in folders.iter().enumerate() {
            let place = real_root.join(path);
            let is_plain = |it: &Path| it.canonicalize().is_ok_and(|real| real == it);
            if place.parent().is_some_and(is_plain) && place.symlink_metadata().is_err() {
                fs::create_dir(&place).at(&place)?;
            }
            // Whatever somebody has put there outside the sandbox comes first.
            if is_plain(&place) && place.read_dir().is_ok_and(|mut it| it.next().is_none()) {
                let own = ["upper", "work"].map(|it| scratch.join(format!("install/{index}/{it}")));
                own.iter().try_for_each(fs::create_dir_all).at(scratch)?;
                spec.overlay(&install.join(FILES).join(path), own, &self.root.join(path));
            }
        }
        if !folders.is_empty() && !spec.shows(&root) && !spec.has_mount_inside(&root) {
            spec.link(&self.root, &root);
        }
        Ok(())
    }
}

fn is_large_folder(folder: &Path) -> bool {
    let (mut sizes, mut bytes) =
        (WalkDir::new(folder).into_iter().flatten().flat_map(|it| it.metadata()), 0);
    folder.symlink_metadata().is_ok_and(|it| it.is_dir())
        && sizes.any(|found| {
            bytes += found.len();
            bytes >= FOLDER_BYTES_MIN
        })
}
