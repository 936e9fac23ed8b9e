//! What a new workspace gets from the user's checkout, so that it is ready to work in.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{IndexEntry, Repository, Status, StatusOptions};
use lonca_core::Format;
use lonca_daemon::checkout::lfs;
use lonca_daemon::files::Folder;
use lonca_store::{Store, object_id};

use super::working_tree::blob_of;
use super::{Workspace, ignore_line, large_files, plain_path};
use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;
use crate::git::git;

/// Files in which harnesses look for a project's instructions.
const INSTRUCTIONS: [&str; 8] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".github/copilot-instructions.md",
];
/// Claude Code's list of the ignored files that a new worktree needs, in the syntax of `.gitignore`.
const INCLUDE_LIST: &str = ".worktreeinclude";

/// What a checkout holds and ignores. An ignored folder is listed, and not looked into.
pub fn ignored_paths(checkout: &Path) -> Result<Vec<PathBuf>> {
    untracked_paths(checkout, &["--exclude-standard", "--directory"])
}

/// The untracked paths that the rules which `flags` give ignore.
fn untracked_paths(checkout: &Path, flags: &[&str]) -> Result<Vec<PathBuf>> {
    let listed = git(checkout, &[&["ls-files", "-z", "--others", "--ignored"], flags].concat())?;
    let paths = listed.split(|it| *it == 0).filter(|it| !it.is_empty());
    Ok(paths.map(|it| Path::new(OsStr::from_bytes(it)).components().collect()).collect())
}

/// The ignored files and folders of `checkout` that a new workspace gets.
fn wanted_paths(client: &mut RepoClient, checkout: &Path) -> Result<BTreeSet<PathBuf>> {
    let (settings, ignored) = (client.config()?.workspace, ignored_paths(checkout)?);
    let is_named = |it: &&PathBuf| {
        let path = plain_path(it);
        settings.copy.contains(&path)
            || settings.seed.contains(&path)
            || INSTRUCTIONS.iter().any(|name| it.ends_with(name))
    };
    // These are looked for inside an ignored folder too.
    let mut others = Vec::from(INSTRUCTIONS.map(PathBuf::from));
    // Format 1 lets an agent's change to the list land unread, and so choose what later agents get.
    if checkout.join(INCLUDE_LIST).is_file() && Format::V2 <= client.format()? {
        others.extend(untracked_paths(checkout, &[&format!("--exclude-from={INCLUDE_LIST}")])?);
    }
    let ignored: BTreeSet<PathBuf> = ignored.into_iter().collect();
    let is_ignored = |path: &PathBuf| path.ancestors().any(|it| ignored.contains(it));
    let others = others.into_iter().filter(|it| is_ignored(it) && checkout.join(it).exists());
    Ok(ignored.iter().filter(is_named).cloned().chain(others).collect())
}

impl Workspace {
    /// Gives it what its tree only points at, and the ignored files that it needs.
    pub fn populate(&mut self, client: &mut RepoClient) -> Result<()> {
        let store = Store::open(&self.root)?;
        let mut index = store.git().index()?;
        let names_filters = |it: IndexEntry| it.path.ends_with(b".gitattributes");
        if index.iter().any(names_filters) {
            let pointers = lfs::pointers(&store, object_id(index.write_tree()?))?;
            large_files::fill(client, &self.root, &mut index, &pointers)?;
            (!pointers.is_empty()).then(|| index.write()).transpose()?;
        }
        self.fill_submodules(client)?;
        self.copy_ignored_files(client)
    }

    /// Notes them in the marker. Where the file system can, the copies share their blocks; they never
    /// share a write.
    fn copy_ignored_files(&mut self, client: &mut RepoClient) -> Result<()> {
        let Some(checkout) = self.marker.checkout.clone().filter(|it| it.join(".git").exists())
        else {
            return Ok(());
        };
        let (root, mut excludes) = (Folder::new(&self.root), Vec::new());
        let (seed, shared) = (client.config()?.workspace.seed, self.shared_install().folders);
        for ignored in wanted_paths(client, &checkout)? {
            if root.join(&ignored).symlink_metadata().is_ok() {
                continue;
            }
            if !shared.contains(&ignored) {
                // Times are kept, so that the files just checked out are newer than what was built.
                let source = checkout.join(&ignored);
                let copies = root.copy_all(&source, &ignored).at(&source)?;
                let copies = copies.iter().filter(|_| !seed.contains(&plain_path(&ignored)));
                self.marker.withheld_blobs.extend(copies.filter_map(|it| blob_of(&root.join(it))));
            }
            excludes.extend(ignore_line(&ignored));
            self.marker.withheld.insert(plain_path(&ignored));
        }
        self.exclude(&excludes)
    }

    /// The files and folders that Git would offer to add.
    pub fn untracked(&self) -> Result<BTreeSet<PathBuf>> {
        self.paths_with(Status::WT_NEW)
    }

    /// Has Git ignore what is untracked now and was not `before`, such as a lockfile that an install
    /// has written. It is none of the agent's work, and `git add -f` still adds it.
    pub fn ignore_new_since(&self, before: &BTreeSet<PathBuf>) -> Result<()> {
        let now = self.untracked()?;
        self.exclude(&now.difference(before).flat_map(|it| ignore_line(it)).collect::<Vec<_>>())
    }

    /// The paths that have `status`. A folder is not looked into if all that is in it has.
    pub(super) fn paths_with(&self, status: Status) -> Result<BTreeSet<PathBuf>> {
        let (git, mut options) = (Repository::open(&self.root)?, StatusOptions::new());
        options.include_ignored(true).include_untracked(true).exclude_submodules(true);
        let statuses = git.statuses(Some(&mut options))?;
        let found = statuses.iter().filter(|it| it.status() == status);
        Ok(found
            .map(|it| Path::new(OsStr::from_bytes(it.path_bytes())).components().collect())
            .collect())
    }

    fn exclude(&self, lines: &[u8]) -> Result<()> {
        let exclude = self.root.join(".git/info/exclude");
        let file = File::options().create(true).append(true).open(&exclude);
        file.and_then(|mut it| it.write_all(&[b"\n", lines].concat())).at(&exclude)
    }
}
