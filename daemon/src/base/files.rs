//! Writing into a folder that sandboxed code has written too, without following its links.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// A folder whose content is not trusted. No sandbox may be running in it meanwhile.
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `root`, which exists.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    /// Where a path inside it is.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    /// Makes each step of `path` a real folder, in place of whatever else is there.
    pub fn make_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let mut place = self.0.clone();
        for step in path.components() {
            place.push(plain(step)?);
            if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove(&place)?;
                fs::create_dir(&place)?;
            }
        }
        Ok(place)
    }

    /// Writes a new file.
    pub fn write(&self, path: &Path, bytes: &[u8], is_executable: bool) -> io::Result<()> {
        let mode = if is_executable { 0o755 } else { 0o644 };
        File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(self.clear(path)?)?
            .write_all(bytes)
    }

    /// Makes a symbolic link.
    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        symlink(target, self.clear(path)?)
    }

    /// Copies a file with its time, or a link as a link. Where it can, the system shares the blocks.
    pub fn copy(&self, source: &Path, path: &Path) -> io::Result<()> {
        let found = source.symlink_metadata()?;
        if found.is_symlink() {
            return self.link(path, &source.read_link()?);
        }
        let place = self.clear(path)?;
        fs::copy(source, &place)?;
        File::open(place)?.set_modified(found.modified()?)
    }

    /// Makes room for a file.
    fn clear(&self, path: &Path) -> io::Result<PathBuf> {
        let mut steps = path.components();
        let name = plain(steps.next_back().unwrap_or(Component::CurDir))?;
        let place = self.make_folder(steps.as_path())?.join(name);
        remove(&place).map(|()| place)
    }
}

fn plain(step: Component<'_>) -> io::Result<&std::ffi::OsStr> {
    match step {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("a path leads out of its folder")),
    }
}

/// When a file was last written, if it is there.
pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

/// Lets the owner list and change a folder. Go, for one, leaves its folders read-only.
pub(crate) fn unlock(folder: &Path, found: &fs::Metadata) -> io::Result<()> {
    match found.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700)),
    }
}

/// Removes whatever is at `path`, if anything is.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() => {
            unlock(path, &found)?;
            fs::remove_dir_all(path).or_else(|_| {
                path.read_dir()?.try_for_each(|entry| remove(&entry?.path()))?;
                fs::remove_dir(path)
            })
        }
        Ok(_) => fs::remove_file(path),
    }
}
