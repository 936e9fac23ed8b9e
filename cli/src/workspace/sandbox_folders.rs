//! What a workspace's sandbox keeps from one run to the next.

use std::path::{Component, Path, PathBuf};

use lonca_daemon::Home;
use lonca_daemon::sandbox::HOME;

use super::{Registry, Workspace};

#[derive(Clone)]
pub struct SandboxFolders {
    /// The folder that has all the others, and the harness's settings.
    pub scratch: PathBuf,
    workspace: PathBuf,
}

impl SandboxFolders {
    pub fn of(home: &Home, workspace: &Workspace) -> Self {
        let scratch = Registry::of(home, &workspace.marker.repo).scratch(workspace);
        Self { scratch, workspace: workspace.root.clone() }
    }

    pub fn home(&self) -> PathBuf {
        self.scratch.join("home")
    }

    /// What it has at `/`, beneath all that is mounted.
    pub fn root(&self) -> PathBuf {
        self.scratch.join("root")
    }

    /// What the overlays in its home need for themselves.
    pub fn overlay_work(&self) -> PathBuf {
        self.scratch.join("overlay-work")
    }

    /// Its `.git`, from its start until the workspace's own has been brought up to it.
    pub fn git_in_use(&self) -> PathBuf {
        self.scratch.join("git")
    }

    /// The same folder between two runs.
    pub fn git_at_rest(&self) -> PathBuf {
        self.scratch.join("git-at-rest")
    }

    /// Where a path that the agent knows is between two runs, or the path itself if no sandbox
    /// has anything there.
    pub fn outside(&self, inside: &Path) -> PathBuf {
        let mut plain = PathBuf::new();
        for step in inside.components() {
            match step {
                Component::ParentDir => drop(plain.pop()),
                step => plain.push(step),
            }
        }
        let places = [
            (self.workspace.join(".git"), self.git_at_rest()),
            (self.workspace.clone(), self.workspace.clone()),
            (HOME.into(), self.home()),
            ("/".into(), self.root()),
        ];
        let found = places.iter().find_map(|(at, is)| Some(is.join(plain.strip_prefix(at).ok()?)));
        found.filter(|it| it.exists()).unwrap_or(plain)
    }
}
