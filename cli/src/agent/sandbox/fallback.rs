//! Running a command where Lonca has no sandbox.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use lonca_daemon::sandbox;

/// Why there is no sandbox, if there is none. It is found out once, so that a passing error cannot
/// switch the sandbox off for a later step of the same command.
pub fn cause() -> Option<&'static str> {
    static CAUSE: LazyLock<Option<String>> =
        LazyLock::new(|| sandbox::probe().err().map(|cause| cause.to_string()));
    CAUSE.as_deref()
}

/// A command that runs in `folder` with all of the user's rights.
pub fn command(program: impl AsRef<OsStr>, arguments: &[OsString], folder: &Path) -> Command {
    let mut command = Command::new(program);
    // OpenCode believes this variable rather than the system.
    command.args(arguments).current_dir(folder).env("PWD", folder);
    command
}
