//! Bubblewrap, for checks and for agents.
//!
//! A sandbox starts empty. It gets the system's folders and the user's toolchains to read, and
//! what its maker mounts. Its network is a loopback of its own, and a [`Doors`] is the way out.

mod cargo;
mod doors;
mod proxy;
mod toolchains;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use doors::{Doors, Forward, open_inside, splice};
pub use proxy::{Admission, is_public};
pub use toolchains::Toolchains;

/// The sandbox's `HOME`. A link planted there would mislead a later mount inside it.
pub const HOME: &str = "/lonca/home";
/// Where a sandbox sees the `lonca` program.
pub const PROGRAM: &str = "/lonca/bin/lonca";

const SYSTEM_FOLDERS: [&str; 10] =
    ["/usr", "/etc", "/opt", "/nix", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// Without `--cap-drop`, root could undo the mounts.
const ISOLATION: [&str; 4] = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"];

/// Why there is no sandbox here, with the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoSandbox {
    /// Bubblewrap is for Linux.
    #[error("bubblewrap runs only on Linux; for a sandbox, run Lonca in a Linux virtual machine")]
    NotLinux,
    /// It is not on the `PATH`.
    #[error("bubblewrap is not installed; install the package `bubblewrap`")]
    NotInstalled,
    /// The system does not let it work.
    #[error(
        "bubblewrap does not start ({0}); it needs user namespaces. On Ubuntu 24.04, load the \
         profile `bwrap-userns-restrict` of the package `apparmor-profiles`; a container must \
         allow `unshare` and `mount`"
    )]
    Blocked(String),
}

/// Starts an empty sandbox, to see whether one can be had.
pub fn probe() -> Result<(), NoSandbox> {
    if !cfg!(target_os = "linux") {
        return Err(NoSandbox::NotLinux);
    }
    let mut command = Command::new("bwrap");
    command.args(ISOLATION).args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]);
    let output = command.args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    let output = output.map_err(|_| NoSandbox::NotInstalled)?;
    let said = || NoSandbox::Blocked(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    output.status.success().then_some(()).ok_or_else(said)
}

/// A sandbox that is being furnished.
pub struct Jail {
    arguments: Vec<OsString>,
    /// Where each mount is, in order, and whether it has content.
    mounts: Vec<(PathBuf, bool)>,
    /// All of the command's environment.
    pub env: BTreeMap<String, OsString>,
    /// What runs before the command, inside.
    launcher: Vec<OsString>,
}

impl Jail {
    /// One with the system and the toolchains, and with `home` as its [`HOME`].
    pub fn new(toolchains: &Toolchains, home: &Path) -> Self {
        let arguments = ISOLATION.into_iter().chain(["--proc", "/proc", "--dev", "/dev"]);
        let mut jail = Self {
            arguments: arguments
                .chain(["--tmpfs", "/tmp", "--tmpfs", "/var/tmp"])
                .map(Into::into)
                .collect(),
            mounts: Vec::new(),
            env: toolchains.environment(HOME.as_ref()),
            launcher: Vec::new(),
        };
        for folder in SYSTEM_FOLDERS.map(Path::new) {
            match folder.read_link() {
                Ok(target) => jail.option("--symlink", &[&target, folder]),
                Err(_) => jail.option("--ro-bind-try", &[folder, folder]),
            }
        }
        let in_system = toolchains.private().filter(|path| is_in_system(path));
        for secret in in_system.chain(secrets_of_root()) {
            jail.hide(&secret);
        }
        for path in toolchains.visible() {
            jail.option("--ro-bind-try", &[&path, &path]);
        }
        jail.mount_cargo_home(toolchains);
        jail.writable(home, HOME.as_ref());
        jail
    }

    /// Lets it read `outside`, at the path `inside`.
    pub fn readable(&mut self, outside: &Path, inside: &Path) {
        self.option("--ro-bind", &[outside, inside]);
    }

    /// Lets it write `outside`, at the path `inside`.
    pub fn writable(&mut self, outside: &Path, inside: &Path) {
        self.option("--bind", &[outside, inside]);
    }

    /// Gives it a link at `inside` that leads to `target`.
    pub fn link(&mut self, target: &Path, inside: &Path) {
        self.option("--symlink", &[target, inside]);
    }

    /// Covers a file or folder that it could read otherwise.
    pub fn hide(&mut self, path: &Path) {
        if path.is_dir() {
            self.option("--tmpfs", &[path]);
        } else if path.exists() {
            self.readable("/dev/null".as_ref(), path);
        }
    }

    /// Whether something is mounted at `path`, or at a folder that holds it.
    pub fn shows(&self, path: &Path) -> bool {
        let last = self.mounts.iter().rfind(|(place, _)| path.starts_with(place));
        last.is_some_and(|(_, has_content)| *has_content)
    }

    /// Whether something is mounted at `folder` or inside it.
    pub fn has_mount_inside(&self, folder: &Path) -> bool {
        self.mounts.iter().any(|(place, _)| place.starts_with(folder))
    }

    /// Whether `path` is in a folder of the system, which every sandbox has.
    pub fn shows_by_default(path: &Path) -> bool {
        is_in_system(path) || ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder))
    }

    /// The command that runs `words` in `folder` of the sandbox.
    pub fn command(&self, folder: &Path, words: &[OsString]) -> Command {
        // Looked up now, since the sandbox's own `PATH` is about to replace this process's.
        let found = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join("bwrap"))
            .find(|program| program.is_absolute() && program.is_file());
        let mut command = Command::new(found.unwrap_or_else(|| "bwrap".into()));
        command.env_clear().envs(&self.env).args(&self.arguments).arg("--chdir").arg(folder);
        // A session of its own keeps it from typing into the terminal that Lonca was started from.
        command.args(["--new-session", "--"]).args(&self.launcher).args(words);
        command
    }

    fn option(&mut self, name: &str, paths: &[&Path]) {
        self.mounts.extend(paths.last().map(|place| (place.to_path_buf(), name != "--tmpfs")));
        self.arguments.push(name.into());
        self.arguments.extend(paths.iter().map(|path| path.as_os_str().to_owned()));
    }
}

fn is_in_system(path: &Path) -> bool {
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
