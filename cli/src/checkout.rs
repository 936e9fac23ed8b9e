//! The user's own checkout. Lonca asks the user's `git` about it, and never changes its files.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lonca_core::{Line, Name, ObjectId};

use crate::failure::{AtPath, Exit, Result};

const REPO_SETTING: &str = "lonca.repo";

pub struct Checkout {
    pub root: PathBuf,
}

/// The repository that the checkout around `folder` was imported as.
pub fn imported_as(folder: &Path) -> Option<Name> {
    git2::Repository::discover(folder)
        .ok()?
        .config()
        .ok()?
        .get_string(REPO_SETTING)
        .ok()?
        .parse()
        .ok()
}

impl Checkout {
    /// The checkout around `folder`, or the bare repository that it is.
    pub fn find(folder: &Path) -> Result<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])
            .or_else(|_| git(folder, &["rev-parse", "--absolute-git-dir"]))?;
        Ok(Self { root: std::ffi::OsString::from_vec(root).into() })
    }

    /// The current branch, and its commit unless it has none yet.
    pub fn head(&self) -> Result<(Line, Option<ObjectId>)> {
        let refuse = |cause: &str, hint| {
            Err(Exit::BadInput.because(format!("{} {cause}", self.root.display())).hint(hint))
        };
        if self.ask(&["rev-parse", "--show-object-format"])? != "sha1" {
            return refuse("uses SHA-256 object ids", "Lonca takes only SHA-1 repositories");
        }
        if self.ask(&["rev-parse", "--is-shallow-repository"])? == "true" {
            return refuse("is a shallow clone", "run `git fetch --unshallow` first");
        }
        let Ok(head) = self.ask(&["symbolic-ref", "HEAD"]) else {
            return refuse("is on no branch", "`git switch` to the one that should be trunk");
        };
        let commit = self.ask(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]).ok();
        let branch = head.strip_prefix("refs/heads/").unwrap_or(&head).parse()?;
        Ok((branch, commit.map(|id| id.parse()).transpose()?))
    }

    pub fn has_uncommitted_work(&self) -> bool {
        self.ask(&["--no-optional-locks", "status", "--porcelain"]).is_ok_and(|it| !it.is_empty())
    }

    pub fn remember_repo(&self, name: &Name) -> Result<()> {
        self.ask(&["config", "--local", REPO_SETTING, name.as_str()]).map(drop)
    }

    /// A pack of a commit's whole history.
    pub fn pack(&self, commit: ObjectId) -> Result<File> {
        let pack = tempfile::tempfile().at(&std::env::temp_dir())?;
        let mut packing = command(&self.root)
            .args([
                "--no-replace-objects",
                "pack-objects",
                "--revs",
                "--stdout",
                "--quiet",
                "--delta-base-offset",
            ])
            .stdin(Stdio::piped())
            .stdout(pack.try_clone().at(&self.root)?)
            .stderr(Stdio::piped())
            .spawn()
            .at("git".as_ref())?;
        packing
            .stdin
            .take()
            .map(|mut it| writeln!(it, "{commit}"))
            .transpose()
            .at("git".as_ref())?;
        succeeded(packing.wait_with_output())?;
        Ok(pack)
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&git(&self.root, arguments)?).into_owned())
    }
}

/// What `git` prints in `folder`, without the last newline.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut printed = succeeded(command(folder).args(arguments).output())?;
    printed.pop_if(|byte| *byte == b'\n');
    Ok(printed)
}

fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // Inside a Git hook these are set, and would win over the folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.arg("-C").arg(folder);
    command
}

fn succeeded(output: std::io::Result<std::process::Output>) -> Result<Vec<u8>> {
    let output = output.at("git".as_ref())?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Exit::Trouble.because(format!("git says: {}", said.trim().trim_start_matches("fatal: "))))
}
