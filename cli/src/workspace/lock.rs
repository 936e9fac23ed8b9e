//! Keeping other commands out of a workspace while Lonca changes it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lonca_daemon::files::remove;
use tempfile::NamedTempFile;

use super::Workspace;
use crate::base::failure::{AtPath, Exit, Result, STALE_LOCK};
use crate::git::remove_ref_locks;

/// What Lonca writes into `index.lock`, so that it knows its own from Git's.
const SIGNATURE: &[u8] = b"Lonca made this lock. The next `lonca sync` removes it.\n";
/// An editor's `git status` has the lock for a moment.
const ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// Keeps Lonca's other commands out. The system releases it when its process dies.
pub struct WorkspaceLock {
    git_folder: PathBuf,
    _root: File,
}

/// Git's `index.lock`, which keeps Git's commands out too. Lonca writes refs only while it has this.
pub struct GitLock(PathBuf);

impl Workspace {
    /// Waits for the lock, and reads the marker again, which another command may have changed.
    pub fn locked(self) -> Result<(Self, WorkspaceLock)> {
        let lock = self.lock()?;
        Ok((Self::open(&self.root)?, lock))
    }

    /// Waits for the lock, and clears the lock files of a Lonca that was killed.
    pub fn lock(&self) -> Result<WorkspaceLock> {
        let root = File::open(&self.root).and_then(|it| it.lock().map(|()| it)).at(&self.root)?;
        let lock = WorkspaceLock { git_folder: self.git_folder(), _root: root };
        let index_lock = lock.git_folder.join("index.lock");
        if fs::read(&index_lock).is_ok_and(|it| it == SIGNATURE) && lock.can_write_git() {
            remove_ref_locks(&lock.git_folder)?;
            remove(&index_lock).at(&index_lock)?;
        }
        Ok(lock)
    }
}

impl WorkspaceLock {
    /// A harness's own sandbox may have made `.git` read-only.
    pub fn can_write_git(&self) -> bool {
        !tempfile::tempfile_in(&self.git_folder).is_err_and(|error| {
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        })
    }

    pub fn lock_git(&self) -> Result<GitLock> {
        let path = self.git_folder.join("index.lock");
        let mut file = NamedTempFile::new_in(&self.git_folder).at(&self.git_folder)?;
        file.write_all(SIGNATURE).at(&path)?;
        for _ in 0..ATTEMPTS {
            match file.persist_noclobber(&path) {
                Ok(_) => return Ok(GitLock(path)),
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                    file = failure.file;
                    std::thread::sleep(PAUSE);
                }
                Err(failure) => return Err(failure.error).at(&path),
            }
        }
        Err(Exit::Failed
            .because(format!("nothing was changed, since Git has the lock {}", path.display()))
            .hint(STALE_LOCK))
    }
}

impl GitLock {
    pub fn git_folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }
}

impl Drop for GitLock {
    fn drop(&mut self) {
        // If this fails, the next command clears it.
        let _ = fs::remove_file(&self.0);
    }
}
