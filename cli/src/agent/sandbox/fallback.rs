//! Running a command where Lonca has no sandbox.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use lonca_daemon::sandbox;

use crate::base::failure::{Exit, Result};
use crate::base::preferences::config_folder;

/// Why there is no sandbox, if there is none. It is found out once, so that a passing error cannot
/// switch the sandbox off for a later step of the same command.
pub fn cause() -> Option<&'static str> {
    static CAUSE: LazyLock<Option<String>> =
        LazyLock::new(|| sandbox::probe().err().map(|cause| cause.to_string()));
    CAUSE.as_deref()
}

/// The file that records the user's consent that agents' code runs without a sandbox.
pub fn consent_file() -> Result<PathBuf> {
    Ok(config_folder()?.join("without-sandbox"))
}

/// Fails unless the user has given it.
pub fn require_consent(cause: &str) -> Result<()> {
    if consent_file()?.exists() {
        return Ok(());
    }
    Err(Exit::Failed
        .because(format!("this would run agents' code, and there is no sandbox: {cause}"))
        .hint("`lonca run --without-sandbox true` accepts that, and remembers your choice"))
}

/// A command that runs in `folder` with all of the user's rights.
pub fn command(program: impl AsRef<OsStr>, arguments: &[OsString], folder: &Path) -> Command {
    let mut command = Command::new(program);
    // OpenCode believes this variable rather than the system.
    command.args(arguments).current_dir(folder).env("PWD", folder);
    command
}
