//! Runs a [`SandboxSpec`] with bubblewrap.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::SandboxSpec;
use super::spec::{Mount, TEMPORARY_FOLDERS};
use crate::base::files::remove;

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

/// Whether a sandbox can have overlays whose writes go in `folder`. That takes bubblewrap 0.10,
/// Linux 5.11, and a file system that is no overlay itself. It is found out once.
pub fn has_overlays(folder: &Path) -> bool {
    static WORKS: OnceLock<bool> = OnceLock::new();
    let try_one = || {
        let trial = tempfile::tempdir_in(folder)?;
        let [lower, upper, work] = ["lower", "upper", "work"].map(|it| trial.path().join(it));
        [&lower, &upper, &work].into_iter().try_for_each(std::fs::create_dir)?;
        let mut command = Command::new("bwrap");
        command.args(ISOLATION).args(["--ro-bind", "/", "/", "--overlay-src"]).arg(&lower);
        command.arg("--overlay").args([&upper, &work, &lower]).arg("mkdir").arg(lower.join("new"));
        let output = command.stdin(Stdio::null()).output()?;
        remove(&work).map(|()| output.status.success())
    };
    *WORKS.get_or_init(|| try_one().unwrap_or(false))
}

impl SandboxSpec {
    /// The command that runs `words` in `folder` of the sandbox.
    pub fn command(&self, folder: &Path, words: &[OsString]) -> Command {
        // Looked up now, since the sandbox's own `PATH` is about to replace this process's. A
        // relative entry of the `PATH` could name a folder that an agent writes.
        let found =
            which::which_all_global("bwrap").into_iter().flatten().find(|it| it.is_absolute());
        let mut command = Command::new(found.unwrap_or_else(|| "bwrap".into()));
        command.env_clear().envs(&self.env).args(ISOLATION);
        match &self.root {
            Some(root) => command.arg("--bind").arg(root).arg("/"),
            None => command.args(TEMPORARY_FOLDERS.iter().flat_map(|it| ["--tmpfs", it])),
        };
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        for (place, mount) in &self.mounts {
            match mount {
                Mount::Readable(outside) => command.arg("--ro-bind").arg(outside),
                Mount::ReadableIfPresent(outside) => command.arg("--ro-bind-try").arg(outside),
                Mount::Writable(outside) => command.arg("--bind").arg(outside),
                Mount::Link(target) => command.arg("--symlink").arg(target),
                Mount::Overlay { lower, upper, work } => {
                    command.arg("--overlay-src").arg(lower).arg("--overlay").args([upper, work])
                }
                Mount::EmptyFolder => command.arg("--tmpfs"),
            }
            .arg(place);
        }
        command.arg("--chdir").arg(folder);
        // A session of its own keeps it from typing into the terminal that Lonca was started from.
        command.args(["--new-session", "--"]).args(&self.launcher).args(words);
        command
    }
}
