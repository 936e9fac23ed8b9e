//! Finding programs, and asking one a short question.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use wait_timeout::ChildExt;

use crate::base::failure::{AtPath, Exit, Result};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a command is, as a shell would find it.
pub fn find_program(command: impl AsRef<OsStr>) -> Result<PathBuf> {
    let found = which::which(&command).map_err(|_| {
        Exit::Usage
            .because(format!("there is no program `{}`", command.as_ref().display()))
            .hint("install it, or give its path; Lonca's own flags go before the command")
    })?;
    std::path::absolute(&found).at(&found)
}

/// Where this program was started from. After an upgrade the new one is there, while the system would
/// name a file that has been deleted, so `main` asks first thing.
pub fn own_program() -> Result<PathBuf> {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let path = PATH.get().cloned().map_or_else(std::env::current_exe, Ok).at("lonca".as_ref())?;
    Ok(PATH.get_or_init(|| path).clone())
}

/// What a program prints, if it succeeds in time.
pub fn output_of(program: &Path, arguments: &[&str]) -> Option<String> {
    let (mut file, mut printed) = (tempfile::tempfile().ok()?, String::new());
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(file.try_clone().ok()?);
    let mut child = command.stderr(Stdio::null()).spawn().ok()?;
    let Ok(Some(status)) = child.wait_timeout(ANSWER_TIMEOUT) else {
        drop(child.kill().and_then(|()| child.wait()));
        return None;
    };
    file.rewind().and_then(|()| file.read_to_string(&mut printed)).ok()?;
    status.success().then(|| printed.trim().to_owned())
}
