//! Where each session's workspace is. The daemon never knows, so the client keeps a link for each.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lonca_core::{Name, SessionId};
use lonca_daemon::Home;
use lonca_daemon::files::remove;

use super::{Installs, Workspace, clear_unfinished};
use crate::base::failure::{AtPath, Exit, Result};

pub struct Registry(PathBuf);

impl Registry {
    pub fn of(home: &Home, repo: &Name) -> Self {
        Self(home.root().join("workspaces").join(repo.as_str()))
    }

    /// Where a new workspace goes unless the user says.
    pub fn default_root(&self, agent: &Name, session: SessionId) -> PathBuf {
        self.0.join(format!("{agent}-{session}"))
    }

    /// Where a checkout for the human goes.
    pub fn scratch_checkout(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// What belongs to a workspace and is not in it: its sandbox's home, and its harness's
    /// settings.
    pub fn scratch(&self, workspace: &Workspace) -> PathBuf {
        self.scratch_of(workspace.marker.first_session.to_string())
    }

    /// The installs that its workspaces share.
    pub fn installs(&self) -> Installs {
        Installs(self.0.join(".installs"))
    }

    /// Notes where `session` works. The folder must exist, and need not be a workspace yet.
    pub fn add(&self, session: SessionId, root: &Path) -> Result<()> {
        let link = self.links().join(session.to_string());
        fs::create_dir_all(self.links())
            .and_then(|()| std::os::unix::fs::symlink(root, &link))
            .at(&link)
    }

    /// The workspace that a session has or had.
    pub fn find(&self, session: SessionId) -> Result<Workspace> {
        let root = self
            .links()
            .join(session.to_string())
            .read_link()
            .ok()
            .filter(|it| Workspace::is_at(it));
        Workspace::open(&root.ok_or_else(|| {
            Exit::Failed
                .because(format!("the workspace of {session} is gone, or has moved"))
                .hint("give its folder instead")
        })?)
    }

    /// Every workspace that is still there. Links to those that are not are removed.
    pub fn all(&self) -> Vec<Workspace> {
        let mut roots = BTreeSet::new();
        for link in fs::read_dir(self.links()).into_iter().flatten().flatten().map(|it| it.path()) {
            match link.read_link() {
                Ok(root) if root.exists() => drop(roots.insert(root)),
                _ => drop(fs::remove_file(link)),
            }
        }
        roots.iter().filter_map(|root| Workspace::open(root).ok()).collect()
    }

    /// Removes what is left of the workspaces whose making or removal was cut short.
    pub fn remove_unfinished(&self) -> Result<()> {
        let links = fs::read_dir(self.links()).into_iter().flatten().flatten();
        let links: Vec<_> =
            links.filter_map(|it| Some((it.file_name(), it.path().read_link().ok()?))).collect();
        for (_, root) in links.iter().filter(|(_, root)| super::is_unfinished(root)) {
            for (session, _) in links.iter().filter(|(_, other)| other == root) {
                remove(&self.scratch_of(session)).at(&self.0)?;
            }
            if clear_unfinished(root)? {
                fs::remove_dir(root).at(root)?;
            }
        }
        Ok(())
    }

    fn scratch_of(&self, first_session: impl AsRef<Path>) -> PathBuf {
        self.0.join(".scratch").join(first_session)
    }

    fn links(&self) -> PathBuf {
        self.0.join(".sessions")
    }
}
