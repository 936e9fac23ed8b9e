//! Running the user's own `git`, with their settings and credentials.

pub mod checkout;
pub mod commit;
pub mod forge;
pub mod pack;
pub mod remote;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::base::failure::{AtPath, Exit, Result};

/// What `git` prints in `folder`, without the last newline.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    printed(command(folder).args(arguments))
}

/// What `git` prints in `folder`, as text.
pub fn ask(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&git(folder, arguments)?).into_owned())
}

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // Inside a Git hook these are set, and would win over the folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.arg("-C").arg(folder);
    command
}

/// `text` as a command's input. A file cannot fill up as a pipe can.
pub fn input(text: &str) -> Result<Stdio> {
    let write = |mut file: std::fs::File| {
        file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map(|()| file.into())
    };
    tempfile::tempfile().and_then(write).at(&std::env::temp_dir())
}

pub fn printed(command: &mut Command) -> Result<Vec<u8>> {
    let mut output = command.output().at("git".as_ref())?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.trim().trim_start_matches("fatal: ").trim_start_matches("error: ");
        return Err(Exit::Failed.because(format!("git says: {said}")));
    }
    output.stdout.pop_if(|byte| *byte == b'\n');
    Ok(output.stdout)
}

/// Removes the lock files of a repository's refs. The caller knows that their owner has died.
pub fn remove_ref_locks(git_folder: &Path) -> Result<()> {
    let refs = walkdir::WalkDir::new(git_folder.join("refs")).into_iter().flatten();
    let locks = refs.map(walkdir::DirEntry::into_path).filter(|it| is_lock(it));
    let others = ["HEAD.lock", "packed-refs.lock"].map(|name| git_folder.join(name));
    locks.chain(others).try_for_each(|lock| lonca_daemon::files::remove(&lock).at(&lock))
}

/// No ref may have such a name.
pub fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "lock")
}
