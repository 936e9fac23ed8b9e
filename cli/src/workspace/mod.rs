//! An agent's workspace: a real Git checkout that borrows its objects from the cache.
//!
//! Once it is made, only libgit2 touches it. An agent can write its `.git/config`, so running `git`
//! there would run the agent's commands.

mod index;
mod local_change;
pub mod observed_writes;
mod paths;
mod populate;
pub mod project_kind;
mod registry;
mod scratch;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Repository, RepositoryInitOptions};
use lonca_core::{Name, ObjectId, RepoPath, SessionId};
use lonca_daemon::Home;
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::Attend;
use lonca_store::oid;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::base::failure::{AtPath, Exit, Result};
use crate::git;

pub use index::reset_index;
pub use local_change::{LocalChange, working_tree};
pub use paths::{path_in_repository, plain_path, typed_symbol};
pub use populate::ignored_paths;
pub use registry::Registry;
pub use scratch::Scratch;

pub const MARKER_FILE: &str = "lonca.json";
const MARKER: &str = ".git/lonca.json";

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub marker: Marker,
}

/// What makes a checkout a workspace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    pub repo: Name,
    pub session: SessionId,
    /// The first session to work here.
    pub first_session: SessionId,
    pub token: String,
    pub home: PathBuf,
    pub socket: PathBuf,
    /// Trunk as of the start or the last sync. The agent's own commits do not move it.
    pub base: ObjectId,
    /// The user's checkout, whose ignore rules apply here too.
    pub checkout: Option<PathBuf>,
    /// The blob that a sync left at each conflict that could take no markers.
    #[serde(default)]
    pub unsettled: BTreeMap<RepoPath, ObjectId>,
    /// What was copied from the user's checkout, and is never proposed.
    #[serde(default)]
    pub withheld: BTreeSet<RepoPath>,
    /// The last session that `lonca run` saw end with edits that it had not proposed.
    #[serde(default)]
    pub left_by: Option<SessionId>,
    /// Whether this is the marker that a sandbox sees.
    #[serde(default)]
    pub is_inside: bool,
}

impl Marker {
    /// The marker of a new workspace, which has no token yet.
    pub fn new(
        home: &Home,
        repo: Name,
        session: SessionId,
        base: ObjectId,
        checkout: Option<PathBuf>,
    ) -> Self {
        Self {
            repo,
            session,
            first_session: session,
            token: String::new(),
            home: home.root().to_owned(),
            socket: home.socket().to_owned(),
            base,
            checkout,
            unsettled: [].into(),
            withheld: [].into(),
            left_by: None,
            is_inside: false,
        }
    }

    /// The call that keeps this session's leases alive. With `ends`, hanging up ends the session.
    pub fn attendance(&self, ends: bool) -> Attend {
        Attend { repo: self.repo.clone(), session: self.session, token: self.token.clone(), ends }
    }

    /// Replaces the marker whole, readable by its owner alone: it holds the token.
    pub fn save(&self, git: &Path) -> Result<()> {
        let path = git.join(MARKER_FILE);
        let mut file = NamedTempFile::new_in(git).at(&path)?;
        serde_json::to_writer_pretty(&file, self).map_err(Into::into).at(&path)?;
        file.write_all(b"\n").at(&path)?;
        file.persist(&path).map(drop).map_err(|failure| failure.error).at(&path)
    }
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

    /// Checks `marker.base` out in `root`, on a branch of trunk's name.
    pub fn create(
        root: PathBuf,
        marker: Marker,
        branch: &str,
        agent: &Name,
        cache: &Path,
    ) -> Result<Self> {
        let branch = format!("refs/heads/{branch}");
        Repository::init_opts(
            &root,
            RepositoryInitOptions::new().external_template(false).initial_head(&branch),
        )?;
        let alternates = root.join(".git/objects/info/alternates");
        fs::write(&alternates, [cache.join("objects").as_os_str().as_bytes(), b"\n"].concat())
            .at(&alternates)?;

        // So that `git status` here agrees with what a proposal takes.
        let checkout = marker.checkout.as_ref().and_then(|path| Repository::open(path).ok());
        if let Some(rules) =
            checkout.and_then(|it| fs::read(it.commondir().join("info/exclude")).ok())
        {
            let exclude = root.join(".git/info/exclude");
            fs::write(&exclude, rules).at(&exclude)?;
        }

        let repo = Repository::open(&root)?;
        let mut config = repo.config()?;
        config.set_str("user.name", agent.as_str())?;
        config.set_str("user.email", &format!("{agent}@lonca.invalid"))?;
        repo.reference(&branch, oid(marker.base), true, "lonca session start")?;
        check_out(&root)?;

        let workspace = Self { root, marker };
        workspace.save()?;
        Ok(workspace)
    }

    pub fn save(&self) -> Result<()> {
        self.marker.save(&self.root.join(".git"))
    }

    pub fn identity(&self) -> Identity {
        Identity::Agent { session: self.marker.session, token: self.marker.token.clone() }
    }

    /// Where a file of the repository is.
    pub fn file(&self, path: &RepoPath) -> PathBuf {
        self.root.join(std::ffi::OsStr::from_bytes(&path.to_bytes()))
    }
}

/// Fills a new workspace. Git does that on all cores, and libgit2 takes twice its time on one.
fn check_out(root: &Path) -> Result<()> {
    // libgit2 reads the files back, and knows neither other encodings nor the user's filters.
    let attributes = root.join(".git/info/attributes");
    fs::write(&attributes, "* -working-tree-encoding\n").at(&attributes)?;
    let mut command = git::command(root);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    git::printed(command.args(["-c", "checkout.workers=0", "read-tree", "-u", "--reset", "HEAD"]))
        .map(drop)
}
