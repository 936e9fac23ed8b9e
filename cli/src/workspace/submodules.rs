//! Filling a workspace's submodules from the user's own copies, and keeping them at trunk's commits.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::build::CheckoutBuilder;
use git2::{Oid, Repository};
use lonca_daemon::checkout::{GitFolder, UsersCopies, lfs};
use lonca_daemon::files::Folder;
use lonca_store::{Mode, Store, object_id, oid};

use super::nested::{self, Submodule};
use super::{Workspace, large_files};
use crate::base::failure::{AtPath, Result};
use crate::base::text::quoted;
use crate::client::repo::RepoClient;

/// In a submodule: the commit that Lonca has checked out there.
pub(super) const FILLED_REF: &str = "refs/lonca/filled";

/// Whether the submodule in `folder` is where Lonca put it. Then it says nothing about what the agent
/// wants, even if its pointer has moved on.
pub(super) fn is_as_filled(folder: &Path) -> bool {
    Repository::open(folder).is_ok_and(|git| {
        git.refname_to_id(FILLED_REF).is_ok_and(|filled| git.refname_to_id("HEAD") == Ok(filled))
    })
}

/// One submodule of a repository in the workspace.
struct Place<'a> {
    parent: &'a Repository,
    /// Its working tree, with no link on the way to it.
    folder: PathBuf,
    named: Submodule,
    commit: Oid,
}

impl Workspace {
    /// Checks out each submodule at the commit that the index has for it, unless the agent has moved it.
    pub fn fill_submodules(&self, client: &mut RepoClient) -> Result<()> {
        if !self.root.join(".gitmodules").exists() {
            return Ok(());
        }
        let (users, top) = (
            UsersCopies::of(self.marker.checkout.as_deref()),
            self.root.canonicalize().at(&self.root)?,
        );
        let mut parents = vec![(Repository::open(&top)?, top.clone())];
        while let Some((parent, root)) = parents.pop() {
            for entry in parent.index()?.iter().filter(|it| it.mode == Mode::Submodule as u32) {
                let path = Path::new(OsStr::from_bytes(&entry.path));
                let folder = root.join(path);
                let is_there = Repository::open(&folder)
                    .is_ok_and(|it| it.refname_to_id("HEAD") == Ok(entry.id));
                let is_plain = folder.canonicalize().is_ok_and(|real| real == folder);
                let Some(named) = nested::submodule(&root, path).filter(|_| is_plain && !is_there)
                else {
                    continue;
                };
                let place = Place { parent: &parent, folder, named, commit: entry.id };
                let shown = place.folder.strip_prefix(&top).unwrap_or(path).display().to_string();
                let note = match (place.is_empty(), place.fill(client, &users, &top)) {
                    (_, Ok(Some(git))) => {
                        parents.push((git, place.folder));
                        continue;
                    }
                    (true, Ok(None)) => format!(
                        "the submodule {shown} is empty, since your checkout lacks its commit; \
                         run `git submodule update --init --recursive` there"
                    ),
                    (true, Err(failure)) => {
                        format!("the submodule {shown} is not filled: {}", failure.cause)
                    }
                    (false, _) => format!(
                        "trunk has moved the submodule {shown}; run `git submodule update {}`",
                        quoted(&shown)
                    ),
                };
                client.reporter.notice("note", note);
            }
        }
        Ok(())
    }
}

impl Place<'_> {
    fn is_empty(&self) -> bool {
        self.folder.read_dir().is_ok_and(|mut files| files.next().is_none())
    }

    /// Returns the submodule, unless the agent has moved it or its commit is not to be had.
    fn fill(
        &self,
        client: &mut RepoClient,
        users: &UsersCopies,
        top: &Path,
    ) -> Result<Option<Repository>> {
        let (is_new, commit) = (self.is_empty(), object_id(self.commit));
        if !is_new && !is_as_filled(&self.folder) {
            return Ok(None);
        }
        let cache = client.cache()?;
        let tags = users.copy_submodule(commit, &cache.store)?;
        // A sandbox has none of the user's copies, and only what a command outside has put in the cache.
        if !cache.store.has(commit)? {
            return Ok(None);
        }
        if is_new {
            let refs = tags.unwrap_or_default();
            self.create(top, &GitFolder { head: commit.to_string(), lender: &cache.path, refs })?;
            if let Some((branch, tip)) = users.copy_remote_head(commit, &cache.store)? {
                let git = Repository::open(&self.folder)?;
                git.reference(&branch, oid(tip), true, "")?;
                git.reference_symbolic("refs/remotes/origin/HEAD", &branch, true, "")?;
            }
        }
        drop(cache);
        // An agent may have pointed it at another repository, or at another working tree.
        let own = Repository::open(&self.folder)?.path().canonicalize().at(&self.folder)?;
        if !own.starts_with(top) {
            return Ok(None);
        }
        let (git, mut options) = (Repository::open_bare(&own)?, CheckoutBuilder::new());
        git.set_workdir(&self.folder, false)?;
        // A checkout that is not forced stops at any edit.
        git.checkout_tree(
            &git.find_object(self.commit, None)?,
            Some(options.recreate_missing(is_new)),
        )?;
        git.set_head_detached(self.commit)?;
        git.reference(FILLED_REF, self.commit, true, "")?;
        let (store, mut index) = (Store::open(&own)?, git.index()?);
        let pointers = lfs::pointers(&store, store.tree_of(commit)?)?;
        large_files::fill(client, &self.folder, &mut index, &pointers)?;
        index.write()?;
        Ok(Some(git))
    }

    /// Lays it out as Git would, so that `git mv` and `git rm` need not move its repository.
    fn create(&self, top: &Path, content: &GitFolder) -> Result<()> {
        let within = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_owned();
        let (root, folder) = (Folder::new(top), within(&self.folder));
        let mut names = (1..).map(|number| match number {
            1 => self.named.name.clone(),
            // That one was moved or removed, and may have the agent's commits.
            _ => format!("{}-{number}", self.named.name),
        });
        let modules = self.parent.path().join("modules");
        let name = names.find(|name| !modules.join(name).exists()).unwrap_or_default();
        let git_folder = within(&modules.join(name));
        let relative = |from: &Path, to: &Path| {
            format!("{}{}", "../".repeat(from.iter().count()), to.display())
        };
        content.write(&root, &git_folder).at(&git_folder)?;

        let mut config = git2::Config::open(&top.join(&git_folder).join("config"))?;
        config.set_str("core.worktree", &relative(&git_folder, &folder))?;
        config.set_str("remote.origin.url", &self.named.url)?;
        config.set_str("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")?;
        for key in ["user.name", "user.email"] {
            config.set_str(key, &self.parent.config()?.get_string(key)?)?;
        }
        let link = format!("gitdir: {}\n", relative(&folder, &git_folder));
        root.write(&folder.join(".git"), link.as_bytes(), false).at(&self.folder)
    }
}
