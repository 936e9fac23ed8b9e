//! What a sandbox is to see and to run, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{HOME, Toolchains};
use crate::base::files::{Folder, unlock};

const SYSTEM_FOLDERS: [&str; 10] =
    ["/usr", "/etc", "/opt", "/nix", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// Where every sandbox has a folder for temporary files.
pub(super) const TEMPORARY_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

/// The description of a sandbox.
pub struct SandboxSpec {
    /// What is at each path inside. A later mount covers an earlier one.
    pub(super) mounts: Vec<(PathBuf, Mount)>,
    /// All of the command's environment.
    pub env: BTreeMap<String, OsString>,
    /// What runs before the command, inside.
    pub(super) launcher: Vec<OsString>,
    /// The folder beneath all mounts. Without one, what is written there goes with the sandbox.
    pub(super) root: Option<PathBuf>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Mount {
    Readable(PathBuf),
    ReadableIfPresent(PathBuf),
    Writable(PathBuf),
    Overlay { lower: PathBuf, upper: PathBuf, work: PathBuf },
    Link(PathBuf),
    EmptyFolder,
}

impl SandboxSpec {
    /// One with the system and the toolchains, and with `home` as its [`HOME`].
    pub fn new(toolchains: &Toolchains, home: &Path) -> Self {
        let env = toolchains.environment(HOME.as_ref());
        let mut spec = Self { mounts: Vec::new(), env, launcher: Vec::new(), root: None };
        for folder in SYSTEM_FOLDERS.map(Path::new) {
            let itself = |_| Mount::ReadableIfPresent(folder.into());
            spec.mount(folder, folder.read_link().map_or_else(itself, Mount::Link));
        }
        let in_system = toolchains.private().filter(|path| is_in_system(path));
        for secret in in_system.chain(secrets_of_root()) {
            spec.hide(&secret);
        }
        for path in toolchains.visible() {
            spec.mount(&path, Mount::ReadableIfPresent(path.clone()));
        }
        spec.mount_cargo_home(toolchains);
        spec.writable(home, HOME.as_ref());
        spec
    }

    /// Lets it read `outside`, at the path `inside`.
    pub fn readable(&mut self, outside: &Path, inside: &Path) {
        self.mount(inside, Mount::Readable(outside.into()));
    }

    /// Lets it write `outside`, at the path `inside`.
    pub fn writable(&mut self, outside: &Path, inside: &Path) {
        self.mount(inside, Mount::Writable(outside.into()));
    }

    /// Lets it read `lower` at the path `inside`, and has what it writes there go to `upper`. `work`
    /// is an empty folder on the file system of `upper`. It needs [`has_overlays`](super::has_overlays).
    pub fn overlay(&mut self, lower: &Path, [upper, work]: [PathBuf; 2], inside: &Path) {
        self.mount(inside, Mount::Overlay { lower: lower.into(), upper, work });
    }

    /// Gives it a link at `inside` that leads to `target`.
    pub fn link(&mut self, target: &Path, inside: &Path) {
        self.mount(inside, Mount::Link(target.into()));
    }

    /// Covers a file or folder that it could read otherwise.
    pub fn hide(&mut self, path: &Path) {
        if path.is_dir() {
            self.mount(path, Mount::EmptyFolder);
        } else if path.exists() {
            self.readable("/dev/null".as_ref(), path);
        }
    }

    /// Has all that it writes outside its mounts, also in `/tmp`, stay in the folder `root`. Call it
    /// after the last mount.
    pub fn keep_writes_in(&mut self, root: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(root).and_then(|()| unlock(root, &root.metadata()?))?;
        let folder = Folder::new(root);
        let relative = |path: &Path| path.strip_prefix("/").unwrap_or(path).to_owned();
        for temporary in TEMPORARY_FOLDERS {
            folder.make_folder(&relative(temporary.as_ref()))?;
        }
        // An earlier sandbox may have left a link on the way to a mount, which bubblewrap would
        // follow. A mount's own place is cleared after those inside it.
        let places = self.mounts.iter().map(|(place, _)| place.as_path());
        let places: BTreeSet<&Path> = places.chain(["/proc", "/dev"].map(Path::new)).collect();
        places.into_iter().rev().try_for_each(|place| folder.make_room(&relative(place)))?;
        self.root = Some(root.to_owned());
        Ok(())
    }

    /// Whether something is mounted at `path`, or at a folder that holds it.
    pub fn shows(&self, path: &Path) -> bool {
        let last = self.mounts.iter().rfind(|(place, _)| path.starts_with(place));
        last.is_some_and(|(_, mount)| *mount != Mount::EmptyFolder)
    }

    /// Whether something is mounted at `folder` or inside it.
    pub fn has_mount_inside(&self, folder: &Path) -> bool {
        self.mounts.iter().any(|(place, _)| place.starts_with(folder))
    }

    /// Whether `path` is in a folder of the system, which every sandbox has.
    pub fn shows_by_default(path: &Path) -> bool {
        is_in_system(path) || ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder))
    }

    pub(super) fn mount(&mut self, inside: &Path, mount: Mount) {
        self.mounts.push((inside.to_owned(), mount));
    }
}

pub(super) fn is_in_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// What in `/etc` this user may read and others may not. For root that includes `/etc/shadow`.
fn secrets_of_root() -> Vec<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let (mut secrets, mut entries) = (Vec::new(), walkdir::WalkDir::new("/etc").into_iter());
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        if entry.metadata().is_ok_and(|it| it.uid() == user && it.mode() & 0o004 == 0) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            secrets.push(entry.into_path());
        }
    }
    secrets
}
