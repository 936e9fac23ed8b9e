//! `git status` looks into a repository inside a checkout, and obeys that one's settings. So between
//! two runs, whatever a sandbox left there that could make Git run a command has another name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lonca_daemon::files::unlock;

use crate::workspace::nested::SET_ASIDE_SUFFIX;

const SETTINGS: [&str; 7] = [
    "config",
    "config.worktree",
    "commondir",
    "hooks",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

pub(super) fn set_aside(root: &Path) -> io::Result<()> {
    for path in settings_in(root)? {
        if exists(&path) {
            move_aside(&path)?;
        }
    }
    Ok(())
}

pub(super) fn put_back(root: &Path) -> io::Result<()> {
    for path in settings_in(root)? {
        if !exists(&path) && exists(&aside(&path)) {
            fs::rename(aside(&path), path)?;
        }
    }
    Ok(())
}

/// The latest always has the shortest name, and is the one that is put back.
fn move_aside(path: &Path) -> io::Result<()> {
    if exists(&aside(path)) {
        move_aside(&aside(path))?;
    }
    fs::rename(path, aside(path))
}

/// Where such settings are or were. No folder can hide from this by being unreadable.
fn settings_in(root: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let found_folder = folder.metadata()?;
        if found_folder.uid() == rustix::process::geteuid().as_raw() {
            unlock(&folder, &found_folder)?;
        } else if folder.read_dir().is_err() {
            // Docker leaves such folders. The agent is this same user, and could not get in either.
            continue;
        }
        let git = folder.join(".git");
        match git.symlink_metadata() {
            _ if folder == root => {}
            Ok(it) if it.is_dir() => {
                unlock(&git, &it)?;
                found.extend(SETTINGS.map(|name| git.join(name)));
            }
            // A worktree's or a submodule's `.git` is a file, which may lead anywhere.
            _ if exists(&git) || exists(&aside(&git)) => found.push(git.clone()),
            _ => {}
        }
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && entry.path() != git {
                folders.push(entry.path());
            }
        }
    }
    Ok(found)
}

fn aside(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(SET_ASIDE_SUFFIX);
    name.into()
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
