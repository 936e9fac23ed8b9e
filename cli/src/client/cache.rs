//! The client's one copy of trunk's history, from which every workspace borrows its objects.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use git2::Repository;
use lonca_core::{Name, ObjectId};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::GetObjects;
use lonca_daemon::{ErrorKind, Home};
use lonca_store::{Store, oid};

use crate::base::failure::{AtPath, Result};
use crate::client::connection::Connection;
use crate::git::{git, remove_ref_locks};

const TRUNK_REF: &str = "refs/lonca/trunk";
const CHECKOUT_SETTING: &str = "lonca.checkout";
/// Every fetch adds a pack, and every pack slows lookups.
const PACKS_MAX: usize = 32;

/// The cache, locked against other commands until it is dropped. Nobody has it across a call to a
/// remote.
pub struct Cache {
    pub path: PathBuf,
    pub store: Store,
    repo: Name,
    _lock: File,
}

/// Where a workspace in a sandbox keeps the objects that it fetches.
#[derive(Clone)]
pub struct SandboxCache {
    pub git_folder: PathBuf,
    pub repo: Name,
    pub base: ObjectId,
}

impl Cache {
    pub fn open(home: &Home, repo: Name) -> Result<Self> {
        let folder = home.root().join("cache");
        home.create()?;
        fs::create_dir_all(&folder).at(&folder)?;
        let (path, lock) =
            (folder.join(format!("{repo}.git")), folder.join(format!("{repo}.lock")));
        let file = File::create(&lock).and_then(|file| file.lock().map(|()| file)).at(&lock)?;
        // Its refs and settings are written only under that lock, so any lock file is a dead one's.
        remove_ref_locks(&path)?;
        remove(&path.join("config.lock")).at(&path)?;
        if !path.join("HEAD").exists() {
            Repository::init_bare(&path)?;
        }
        Ok(Self { store: Store::open(&path)?, path, repo, _lock: file })
    }

    /// A sandbox can only read the cache, so there a workspace keeps what is new itself.
    pub fn within(SandboxCache { git_folder: path, repo, base }: SandboxCache) -> Result<Self> {
        let file = File::open(&path).and_then(|file| file.lock().map(|()| file)).at(&path)?;
        remove(&path.join(format!("{TRUNK_REF}.lock"))).at(&path)?;
        let store = Store::open(&path)?;
        if store.read_ref(TRUNK_REF)?.is_none() {
            store.git().reference(TRUNK_REF, oid(base), true, "")?;
        }
        Ok(Self { store, path, repo, _lock: file })
    }

    /// Gets trunk, and any of `also` that is missing.
    pub fn fetch(
        &self,
        connection: &mut Connection,
        trunk: ObjectId,
        also: &[ObjectId],
    ) -> Result<()> {
        let mut want = Vec::new();
        for id in also.iter().copied().chain([trunk]) {
            want.extend((!self.store.has(id)?).then_some(id));
        }
        if want.is_empty() {
            return Ok(());
        }
        let have = self.store.read_ref(TRUNK_REF)?.into_iter().collect();
        download(connection, &self.store, &GetObjects { repo: self.repo.clone(), want, have })?;
        self.store.git().reference(TRUNK_REF, oid(trunk), true, "")?;

        let files = fs::read_dir(self.path.join("objects/pack")).map_or(0, Iterator::count);
        if files > 2 * PACKS_MAX {
            // Workspaces rely on objects that no ref here reaches, and this drops none.
            git(&self.path, &["repack", "-d", "--geometric=2", "--local", "--quiet"])?;
        }
        Ok(())
    }

    /// The checkout that the repository was imported from.
    pub fn checkout(&self) -> Option<PathBuf> {
        self.store.git().config().ok()?.get_path(CHECKOUT_SETTING).ok()
    }

    pub fn remember_checkout(&self, root: &Path) -> Result<()> {
        Ok(self.store.git().config()?.set_str(CHECKOUT_SETTING, &root.to_string_lossy())?)
    }
}

/// Writes the pack that the daemon sends into `store`.
pub fn download(connection: &mut Connection, store: &Store, call: &GetObjects) -> Result<()> {
    connection.retrying(|client| {
        let objects = store.git().odb()?;
        let mut pack = objects.packwriter()?;
        client.stream(call, |chunk| {
            pack.write_all(&chunk.0).map_err(|it| ErrorKind::Failed.error(it))
        })?;
        Ok(pack.commit().map(drop)?)
    })
}
