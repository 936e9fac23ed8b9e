//! Writing into a folder that sandboxed code has written too, without following its links.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

/// Each level of a removal holds files open, and a process may open only so many.
const REMOVAL_DEPTH_MAX: usize = 32;

/// A folder whose content is not trusted. No write leaves it, whatever changes in it meanwhile.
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
        self.open_folder(path).map(|_| self.0.iter().chain(path).collect())
    }

    /// Writes a new file.
    pub fn write(&self, path: &Path, bytes: &[u8], is_executable: bool) -> io::Result<()> {
        self.create(path, is_executable)?.write_all(bytes)
    }

    /// Writes a new file with the content of `source`, and a time and a mode of its own.
    pub fn write_from(&self, source: &Path, path: &Path, is_executable: bool) -> io::Result<()> {
        io::copy(&mut fs::File::open(source)?, &mut self.create(path, is_executable)?).map(drop)
    }

    /// Makes a symbolic link.
    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (folder, name) = self.clear(path)?;
        folder.symlink_contents(target, name)
    }

    /// Copies a file with its time, or a link as a link. Where it can, the system shares the blocks.
    pub fn copy(&self, source: &Path, path: &Path) -> io::Result<()> {
        let found = source.symlink_metadata()?;
        if found.is_symlink() {
            return self.link(path, &source.read_link()?);
        }
        let (folder, name) = self.clear(path)?;
        let source = std::path::absolute(source)?;
        let from = Dir::open_ambient_dir(source.parent().unwrap_or(&source), ambient_authority())?;
        from.copy(source.file_name().unwrap_or_default(), &folder, name)?;
        folder.open(name)?.into_std().set_modified(found.modified()?)
    }

    /// Copies a file, or a folder with all that is in it, and returns the paths of the copies.
    pub fn copy_all(&self, source: &Path, path: &Path) -> io::Result<Vec<PathBuf>> {
        // A link to a file elsewhere would dangle in a sandbox.
        let (source, mut copies) = (source.canonicalize().unwrap_or(source.into()), Vec::new());
        let entries = walkdir::WalkDir::new(&source).into_iter().flatten();
        for entry in entries.filter(|it| it.file_type().is_file() || it.path_is_symlink()) {
            let within = entry.path().strip_prefix(&source).unwrap_or(entry.path());
            let target: PathBuf = path.join(within).components().collect();
            match self.copy(entry.path(), &target) {
                // A build may be running there.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                copied => copied.map(|()| copies.push(target))?,
            }
        }
        Ok(copies)
    }

    /// Removes whatever is at `path`, and leaves real folders above it.
    pub fn make_room(&self, path: &Path) -> io::Result<()> {
        self.clear(path).map(drop)
    }

    fn create(&self, path: &Path, is_executable: bool) -> io::Result<fs::File> {
        let (folder, name) = self.clear(path)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if is_executable { 0o755 } else { 0o644 });
        Ok(folder.open_with(name, &options)?.into_std())
    }

    fn open_folder(&self, path: &Path) -> io::Result<Dir> {
        let mut folder = Dir::open_ambient_dir(&self.0, ambient_authority())?;
        for step in path.components() {
            let name = plain(step)?;
            if !folder.symlink_metadata(name).is_ok_and(|found| found.is_dir()) {
                remove_from(&folder, name)?;
                folder.create_dir(name)?;
            }
            folder = folder.open_dir(name)?;
        }
        Ok(folder)
    }

    /// Makes room for a file, and returns its folder and its name.
    fn clear<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let mut steps = path.components();
        let name = plain(steps.next_back().unwrap_or(Component::CurDir))?;
        let folder = self.open_folder(steps.as_path())?;
        remove_from(&folder, name).map(|()| (folder, name))
    }
}

fn plain(step: Component<'_>) -> io::Result<&OsStr> {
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
pub fn unlock(folder: &Path, found: &fs::Metadata) -> io::Result<()> {
    match found.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700)),
    }
}

/// Removes whatever is at `path`, if anything is.
pub fn remove(path: &Path) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return fs::remove_file(path);
    }
    unlock(path, &found)?;
    empty(&Dir::open_ambient_dir(path, ambient_authority())?)?;
    fs::remove_dir(path)
}

fn remove_from(folder: &Dir, name: &OsStr) -> io::Result<()> {
    match folder.symlink_metadata(name) {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() => {
            empty(&open_unlocked(folder, name)?)?;
            folder.remove_dir(name)
        }
        Ok(_) => folder.remove_file(name),
    }
}

fn open_unlocked(folder: &Dir, name: &OsStr) -> io::Result<Dir> {
    let unlocked = Permissions::from_std(PermissionsExt::from_mode(0o700));
    // Somebody else's folder may be open already.
    let _ = folder.set_permissions(name, unlocked);
    folder.open_dir(name)
}

fn empty(top: &Dir) -> io::Result<()> {
    while empty_or_lift(top, top, 0)? {}
    Ok(())
}

/// Empties `folder`. What lies too deep is moved up into `top`, and then it returns true.
fn empty_or_lift(top: &Dir, folder: &Dir, depth: usize) -> io::Result<bool> {
    let mut has_lifted = false;
    for entry in folder.entries()? {
        let name = entry?.file_name();
        if !folder.symlink_metadata(&name)?.is_dir() {
            folder.remove_file(&name)?;
            continue;
        }
        let inner = open_unlocked(folder, &name)?;
        if depth < REMOVAL_DEPTH_MAX {
            has_lifted |= empty_or_lift(top, &inner, depth + 1)?;
            folder.remove_dir(&name)?;
        } else {
            folder.rename(&name, top, getrandom::u64().map_err(io::Error::other)?.to_string())?;
            has_lifted = true;
        }
    }
    Ok(has_lifted)
}

/// Gives a file a time that is later than all that was written before. A file system's clock moves
/// only every few milliseconds, so this waits until it has.
pub fn touch_on_next_tick(path: &Path) -> io::Result<fs::Metadata> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let touch = || {
        let times = Timestamps { last_access: now, last_modification: now };
        utimensat(CWD, path, &times, AtFlags::empty())?;
        path.metadata()
    };
    let first = touch()?.modified()?;
    loop {
        match touch()? {
            same if same.modified()? == first => std::thread::sleep(Duration::from_millis(1)),
            later => return Ok(later),
        }
    }
}
