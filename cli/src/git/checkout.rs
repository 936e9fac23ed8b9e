//! The user's own checkout. Only the user's `git` touches it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use lonca_core::{Line, Name, ObjectId};
use lonca_daemon::Home;

use crate::base::failure::{AtPath, Exit, Result};
use crate::git::{self, git};

const REPO_SETTING: &str = "lonca.repo";
const REMOTE_SETTING: &str = "remote.lonca.url";

pub struct Checkout {
    pub root: PathBuf,
}

/// The repository that the checkout around `folder` was imported as, or cloned from.
pub fn imported_as(folder: &Path) -> Option<Name> {
    let config = git2::Repository::discover(folder).ok()?.config().ok()?;
    let cloned_from =
        || Some(config.get_string("remote.origin.url").ok()?.strip_prefix("lonca::")?.to_owned());
    config.get_string(REPO_SETTING).ok().or_else(cloned_from)?.parse().ok()
}

/// Whether `folder` is in a checkout that Lonca has neither imported nor made.
pub fn is_foreign(folder: &Path, home: &Home) -> bool {
    let is_own = |root: &Path| root.starts_with(home.root());
    let found = git2::Repository::discover(folder);
    imported_as(folder).is_none()
        && found.is_ok_and(|it| it.workdir().is_some_and(|it| !is_own(it)))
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
        let branch = head.strip_prefix("refs/heads/").unwrap_or(&head).parse()?;
        Ok((branch, self.commit("HEAD")))
    }

    pub fn uses_lfs(&self, commit: ObjectId) -> bool {
        self.filters(commit).contains("lfs")
    }

    /// The filters that the `.gitattributes` files of a commit name.
    pub fn filters(&self, commit: ObjectId) -> BTreeSet<String> {
        let commit = commit.to_string();
        let lines =
            ["grep", "-h", "-E", "^[^#]*filter=", &commit, "--", ":(glob)**/.gitattributes"];
        let lines = self.ask(&lines).unwrap_or_default();
        lines
            .split_whitespace()
            .filter_map(|it| Some(it.strip_prefix("filter=")?.to_owned()))
            .collect()
    }

    pub fn has_uncommitted_work(&self) -> bool {
        self.ask(&["--no-optional-locks", "status", "--porcelain"]).is_ok_and(|it| !it.is_empty())
    }

    /// Names the repository in the checkout's settings, and adds the remote `lonca`.
    pub fn attach(&self, name: &Name) -> Result<()> {
        self.ask(&["config", "--local", REPO_SETTING, name.as_str()])?;
        let url = self.ask(&["config", REMOTE_SETTING]).ok();
        if url.is_some_and(|url| !url.starts_with("lonca::")) {
            return Err(
                Exit::Failed.because("it has a remote `lonca` of its own, which is left alone")
            );
        }
        // With no refspec beside it, `git pull lonca` takes the remote's HEAD and needs no
        // upstream.
        self.ask(&["config", "--local", REMOTE_SETTING, &format!("lonca::{name}")])?;
        // Without it, `git push lonca` refuses a branch that has no upstream.
        self.ask(&["config", "--local", "remote.lonca.push", "HEAD"]).map(drop)
    }

    /// Gives the push hook of `git-lfs` a place to send to for `remote`. That is the checkout itself,
    /// from which Lonca takes the files.
    pub fn satisfy_lfs_hook(&self, remote: &str) -> Result<()> {
        let is_named = self.ask(&["config", &format!("remote.{remote}.url")]).is_ok();
        let own = self.ask(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?;
        if is_named && Path::new(&own).join("lfs").exists() {
            let key = format!("remote.{remote}.lfspushurl");
            self.ask(&["config", "--local", &key, &format!("file://{own}")])?;
        }
        Ok(())
    }

    pub fn detach(&self) {
        // Either may have been removed by hand.
        let _ = self.ask(&["config", "--local", "--unset", REPO_SETTING]);
        if self.ask(&["config", REMOTE_SETTING]).is_ok_and(|url| url.starts_with("lonca::")) {
            let _ = self.ask(&["config", "--local", "--remove-section", "remote.lonca"]);
        }
    }

    pub fn has(&self, object: ObjectId) -> bool {
        self.ask(&["cat-file", "-e", &object.to_string()]).is_ok()
    }

    pub fn commit(&self, revision: &str) -> Option<ObjectId> {
        let revision = format!("{revision}^{{commit}}");
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision])
            .ok()?
            .parse()
            .ok()
    }

    /// A pack of a commit's history, less that of `known`.
    pub fn pack(&self, commit: ObjectId, known: Option<ObjectId>) -> Result<File> {
        let pack = tempfile::tempfile().at(&std::env::temp_dir())?;
        let known = known.map(|known| format!("^{known}\n")).unwrap_or_default();
        let mut command = git::command(&self.root);
        command.args(["--no-replace-objects", "pack-objects", "--revs", "--stdout", "--quiet"]);
        command.arg("--delta-base-offset").stdin(git::input(&format!("{commit}\n{known}"))?);
        git::printed(command.stdout(pack.try_clone().at(&self.root)?)).map(|_| pack)
    }

    /// Copies a commit from the cache, and moves no branch unless `refspec` says so.
    pub fn fetch(&self, cache: &Path, refspec: &str) -> Result<()> {
        let quiet = [
            "-c",
            "protocol.version=2",
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
        ];
        self.ask(
            &[&quiet[..], &["--no-write-fetch-head", &cache.to_string_lossy(), refspec]].concat(),
        )
        .map(drop)
    }

    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        git::ask(&self.root, arguments)
    }
}
