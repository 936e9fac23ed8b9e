//! Where the daemon's files are.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use lonca_core::Name;

use crate::base::{AtPath, Error, ErrorKind};

/// A `LONCA_HOME`. But for the stores and the keys, all that is in it can be deleted.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
    socket: PathBuf,
}

impl Home {
    /// The home at `root`, with its socket there too unless another is given.
    pub fn new(root: PathBuf, socket: Option<PathBuf>) -> Result<Self, Error> {
        let socket = socket.unwrap_or_else(|| root.join("lonca.sock"));
        if SocketAddr::from_pathname(&socket).is_err() {
            return Err(ErrorKind::Failed.error(format!(
                "{} is too long for a socket's path, which holds about 100 bytes; \
                 set LONCA_SOCKET to a shorter one",
                socket.display()
            )));
        }
        Ok(Self { root, socket })
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The daemon's socket.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// A repository's bare store.
    pub fn store(&self, name: &Name) -> PathBuf {
        self.stores().join(format!("{name}.git"))
    }

    /// A repository's daemon key.
    pub fn key(&self, name: &Name) -> PathBuf {
        self.root.join("keys").join(format!("{name}.key"))
    }

    /// A repository's state snapshot.
    pub fn snapshot(&self, name: &Name) -> PathBuf {
        self.root.join("snapshots").join(format!("{name}.bin"))
    }

    /// The index of a repository's log.
    pub fn index(&self, name: &Name) -> PathBuf {
        self.snapshot(name).with_extension("index")
    }

    /// The upgrade for which a repository's humans are gathering signatures.
    pub(crate) fn upgrade_draft(&self, name: &Name) -> PathBuf {
        self.snapshot(name).with_extension("upgrade")
    }

    /// When the daemon last had a repository open.
    pub(crate) fn alive(&self, name: &Name) -> PathBuf {
        self.snapshot(name).with_extension("alive")
    }

    /// What each family of sessions has added to a repository's store.
    pub(crate) fn usage(&self, name: &Name) -> PathBuf {
        self.snapshot(name).with_extension("usage")
    }

    /// The last commit that the daemon added to a repository's log.
    pub fn anchor(&self, name: &Name) -> PathBuf {
        self.snapshot(name).with_extension("head")
    }

    /// Where a repository's checks run, and keep their caches.
    pub fn checks(&self, name: &Name) -> PathBuf {
        self.root.join("checks").join(name.as_str())
    }

    /// The file that records a human's consent that a repository's checks run without a sandbox.
    pub fn sandbox_waiver(&self, name: &Name) -> PathBuf {
        self.checks(name).join("without-sandbox")
    }

    /// The settings for runners, replicas and SSH.
    pub fn server_settings(&self) -> PathBuf {
        self.root.join("server.toml")
    }

    /// Whether a daemon has ever run here.
    pub fn has_stores(&self) -> bool {
        self.stores().exists()
    }

    pub(crate) fn stores(&self) -> PathBuf {
        self.root.join("repos")
    }

    /// For uploads and half-made stores. It is emptied at each start, and made whenever it is missing.
    pub(crate) fn scratch(&self) -> Result<PathBuf, Error> {
        let path = self.root.join("tmp");
        if !path.is_dir() {
            // A file may be in the way, and another thread may be faster.
            let _ = std::fs::remove_file(&path);
            let made = DirBuilder::new().mode(0o700).create(&path);
            made.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) }).at(&path)?;
        }
        Ok(path)
    }

    /// The file that a running daemon keeps locked.
    pub fn lock(&self) -> PathBuf {
        self.root.join("daemon.lock")
    }

    /// Makes the folder, for its owner alone.
    pub fn create(&self) -> Result<(), Error> {
        create_private_folder(&self.root)
    }
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Makes a file's content, or a folder's list of names, durable.
pub(crate) fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}
