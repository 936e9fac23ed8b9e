//! Files and folders that one daemon has to itself. Anybody can delete one or put another in its
//! place, so a path alone does not say that it is still the daemon's.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long a daemon that is ending may take to let go.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// Which file a path led to. Its number is not used again for as long as the file is open.
pub(crate) struct Place {
    path: PathBuf,
    inode: (u64, u64),
}

impl Place {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), inode: inode(path.metadata()?) })
    }

    /// Whether the path still leads there.
    pub(crate) fn holds(&self) -> bool {
        self.path.metadata().is_ok_and(|found| inode(found) == self.inode)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

fn inode(metadata: std::fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// A locked file or folder. The system frees it if the process dies.
pub(crate) struct Claim {
    file: File,
    pub(crate) place: Place,
}

impl Claim {
    /// Locks `file`, which was opened at `path`. It waits a while for a holder that `may_be_ending`.
    pub(crate) fn take(
        file: File,
        path: &Path,
        may_be_ending: impl Fn() -> bool,
    ) -> io::Result<Option<Self>> {
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock)
                    if started.elapsed() < PATIENCE && may_be_ending() =>
                {
                    std::thread::sleep(LOOK_INTERVAL);
                }
                Err(TryLockError::WouldBlock) => return Ok(None),
            }
        }
        let place = Place { path: path.to_owned(), inode: inode(file.metadata()?) };
        Ok(Some(Self { file, place }))
    }

    pub(crate) fn release(&self) {
        // Closing it would not do: a child that has yet to `exec` shares the descriptor.
        let _ = self.file.unlock();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}
