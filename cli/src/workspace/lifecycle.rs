//! Making and removing a workspace.
//!
//! While either is under way, the marker lies at the top of the folder under another name. So one
//! rename turns the folder into a workspace or back, and a later command can tell what was cut short.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use git2::{Repository, RepositoryInitOptions};
use lonca_core::Name;
use lonca_daemon::checkout::{GitFolder, UsersCopies};
use lonca_daemon::files::{remove, touch_on_next_tick};
use lonca_store::{Store, oid};

use super::{MARKER, Marker, Workspace};
use crate::base::failure::{AtPath, Exit, Result};
use crate::git;

const UNFINISHED: &str = ".lonca-unfinished";

impl Workspace {
    /// Checks trunk out in the empty folder `root`, on a branch of trunk's name, and lets `fill`
    /// add to it. A failure leaves the folder empty.
    pub fn create(
        root: PathBuf,
        marker: Marker,
        (branch, agent): (&str, &Name),
        cache: &Path,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let in_use = || Exit::Usage.because(format!("{} is in use", root.display()));
        let _lock = try_lock(&root).ok_or_else(in_use)?;
        if root.read_dir().at(&root)?.next().is_some() {
            return Err(in_use());
        }
        let mut workspace = Self { root, marker };
        let unfinished = workspace.root.join(UNFINISHED);
        let make = || {
            let mut options = File::options();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&unfinished)
                .at(&unfinished)?;
            workspace.check_out(branch, agent, cache)?;
            fill(&mut workspace)?;
            writeln!(file, "{:#}", serde_json::json!(workspace.marker))
                .and_then(|()| fs::rename(&unfinished, workspace.root.join(MARKER)))
                .at(&unfinished)
        };
        match make() {
            Ok(()) => Ok(workspace),
            Err(failure) => empty(&workspace.root).and(Err(failure)),
        }
    }

    /// Removes it, with the folder that its sandbox keeps.
    pub fn remove(&self, scratch: &Path) -> Result<()> {
        let _lock = self.lock()?;
        fs::rename(self.root.join(MARKER), self.root.join(UNFINISHED)).at(&self.root)?;
        remove(scratch).at(scratch)?;
        empty(&self.root)?;
        fs::remove_dir(&self.root).at(&self.root)
    }

    fn check_out(&self, branch: &str, agent: &Name, cache: &Path) -> Result<()> {
        let (branch, git_folder) = (format!("refs/heads/{branch}"), self.git_folder());
        let mut options = RepositoryInitOptions::new();
        Repository::init_opts(&self.root, options.external_template(false).initial_head(&branch))?;
        let checkout = self.marker.checkout.as_ref().and_then(|path| Repository::open(path).ok());
        let users = |name| fs::read(checkout.as_ref()?.commondir().join(name)).ok();
        let users = |name| users(name).unwrap_or_default();
        for (name, bytes) in [
            (
                "objects/info/alternates",
                [cache.join("objects").as_os_str().as_bytes(), b"\n"].concat(),
            ),
            ("info/exclude", users("info/exclude")),
            // libgit2 reads the files back, and knows no other encodings.
            (
                "info/attributes",
                [&users("info/attributes")[..], b"\n* -working-tree-encoding\n"].concat(),
            ),
        ] {
            let file = git_folder.join(name);
            fs::write(&file, bytes).at(&file)?;
        }

        let repo = Repository::open(&self.root)?;
        let mut config = repo.config()?;
        config.set_str("user.name", agent.as_str())?;
        config.set_str("user.email", &format!("{agent}@lonca.invalid"))?;
        repo.reference(&branch, oid(self.marker.last_trunk), true, "lonca session start")?;

        // Git writes the files on all cores, and libgit2 takes twice its time on one.
        let mut command = git::command(&self.root);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", "HEAD"]);
        git::printed(&mut command)?;
        // Or each look at the workspace would read all the files that are as new as its index.
        touch_on_next_tick(&git_folder.join("index")).at(&git_folder)?;

        // A sub-agent's workspace gets the tags of its parent's, which is the cache there.
        let tagged = self.marker.checkout.as_deref().or(self.marker.is_inside.then_some(cache));
        let tags = UsersCopies::of(tagged).copy_tags(&Store::open(cache)?)?;
        let settings = File::options().append(true).open(git_folder.join("config"));
        // Only now, or the checkout would have run `git-lfs`.
        settings
            .and_then(|mut it| it.write_all(GitFolder::settings().as_bytes()))
            .and_then(|()| fs::write(git_folder.join("packed-refs"), tags))
            .at(&git_folder)
    }
}

/// Whether a workspace was being made or removed in `root` by a command that has died.
pub fn is_unfinished(root: &Path) -> bool {
    root.join(UNFINISHED).is_file() && !root.join(MARKER).exists() && try_lock(root).is_some()
}

/// Empties `root` if it is unfinished, and returns whether it was.
pub fn clear_unfinished(root: &Path) -> Result<bool> {
    let lock = is_unfinished(root).then(|| try_lock(root)).flatten();
    lock.map_or(Ok(false), |_lock| empty(root).map(|()| true))
}

fn try_lock(root: &Path) -> Option<File> {
    File::open(root).ok().filter(|folder| folder.try_lock().is_ok())
}

fn empty(root: &Path) -> Result<()> {
    for entry in root.read_dir().at(root)? {
        let path = entry.at(root)?.path();
        if !path.ends_with(UNFINISHED) {
            remove(&path).at(&path)?;
        }
    }
    remove(&root.join(UNFINISHED)).at(root)
}
