//! An agent's workspace: a real Git checkout that borrows its objects from the cache.
//!
//! Once it is made, only libgit2 touches it. An agent can write its `.git/config`, so running `git`
//! there would run the agent's commands.

mod commit;
mod conflicts;
mod history;
mod ignore_rules;
mod index;
mod installs;
mod large_files;
mod lifecycle;
mod local_change;
mod lock;
mod marker;
pub mod nested;
pub mod observed_writes;
mod paths;
mod populate;
pub mod projects;
mod proposable;
mod reapply;
mod registry;
mod sandbox_folders;
mod scratch;
mod submodules;
mod sync;
mod unlanded;
mod untracked;
mod update_files;
mod working_tree;

use std::fs;
use std::path::{Path, PathBuf};

use lonca_core::RepoPath;
use lonca_daemon::client::Identity;

use crate::base::failure::{AtPath, Exit, Result};

pub use commit::{PROPOSING_FILE, ProposalCommit};
pub use history::History;
pub use ignore_rules::{global_ignore_file, ignore_line};
pub use index::copy_index_entries;
pub use installs::{Claim, Installs};
pub use lifecycle::{clear_unfinished, is_unfinished};
pub use local_change::LocalChange;
pub use lock::WorkspaceLock;
pub use marker::{MARKER_FILE, Marker};
pub use paths::{kept_path, native_path, path_in_repository, plain_path, typed_symbol};
pub use populate::ignored_paths;
pub use proposable::refuse_in_linked_worktree;
pub use registry::Registry;
pub use sandbox_folders::SandboxFolders;
pub use scratch::Scratch;
pub use sync::{SYNC_FILE, SyncResult};
pub use unlanded::Unlanded;

const MARKER: &str = ".git/lonca.json";

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub marker: Marker,
}

impl Workspace {
    /// The workspace around the current folder.
    pub fn enclosing() -> Result<Option<Self>> {
        let here = std::env::current_dir().at("the current folder".as_ref())?;
        here.ancestors().find(|folder| Self::is_at(folder)).map(Self::open).transpose()
    }

    pub fn is_at(root: &Path) -> bool {
        root.join(MARKER).exists()
    }

    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(MARKER);
        let marker = serde_json::from_slice(&fs::read(&path).at(&path)?).map_err(|error| {
            Exit::Failed
                .because(format!("{} is damaged: {error}", path.display()))
                .hint("start a new session, and copy your edits into its workspace")
        })?;
        Ok(Self { root: root.to_owned(), marker })
    }

    pub fn save(&self) -> Result<()> {
        self.marker.save(&self.git_folder())
    }

    pub fn git_folder(&self) -> PathBuf {
        self.root.join(".git")
    }

    pub fn identity(&self) -> Identity {
        Identity::Agent { session: self.marker.session, token: self.marker.token.clone() }
    }

    /// Where a file of the repository is.
    pub fn file(&self, path: &RepoPath) -> PathBuf {
        self.root.join(native_path(path))
    }
}
