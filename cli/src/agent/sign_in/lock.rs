//! The locks that harnesses hold while they renew a sign-in. Lonca takes the same ones, so that it
//! and the user's own harness never spend one refresh token twice.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use serde::{Deserialize, Serialize};

use crate::base::failure::{AtPath, Result};

/// A folder that has not been touched for this long was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
const TOUCH_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub enum Lock {
    /// `flock` on a file.
    File(PathBuf),
    /// A folder that exists while the lock is held, and that its holder keeps touching.
    Folder(PathBuf),
}

/// Holds a lock until it is dropped.
pub enum Guard {
    File { _file: File },
    Folder { path: PathBuf, _toucher: mpsc::Sender<()> },
}

impl Lock {
    pub fn take(&self) -> Result<Guard> {
        match self {
            Self::File(path) => {
                let file = File::options().create(true).append(true).open(path).at(path)?;
                file.lock().at(path).map(|()| Guard::File { _file: file })
            }
            Self::Folder(path) => take_folder(path).at(path),
        }
    }
}

fn take_folder(path: &Path) -> io::Result<Guard> {
    while let Err(error) = fs::create_dir(path) {
        if error.kind() != io::ErrorKind::AlreadyExists {
            return Err(error);
        }
        let touched = path.metadata().and_then(|found| found.modified());
        if touched.is_ok_and(|it| it.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
            fs::remove_dir(path)?;
        }
        thread::sleep(RETRY_INTERVAL);
    }
    let (folder, (toucher, dropped)) = (File::open(path)?, mpsc::channel());
    thread::spawn(move || {
        while dropped.recv_timeout(TOUCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let _ = folder.set_modified(SystemTime::now());
        }
    });
    Ok(Guard::Folder { path: path.to_owned(), _toucher: toucher })
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Self::Folder { path, .. } = self {
            // If this fails, the lock counts as abandoned after a minute.
            let _ = fs::remove_dir(path);
        }
    }
}
