//! The file that makes a checkout a workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lonca_core::{Name, ObjectId, RepoPath, SessionId};
use lonca_daemon::Home;
use lonca_daemon::protocol::Attend;
use serde::{Deserialize, Serialize};

use super::conflicts::LeftBySync;
use crate::base::failure::Result;
use crate::base::json_file;

pub const MARKER_FILE: &str = "lonca.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    pub repo: Name,
    pub session: SessionId,
    /// The first session to work here.
    pub first_session: SessionId,
    pub token: String,
    pub home: PathBuf,
    pub socket: PathBuf,
    /// Trunk as of the start or the last sync. It is not a change's base, which comes from HEAD.
    #[serde(rename = "base")]
    pub last_trunk: ObjectId,
    /// The user's checkout, whose `info/exclude` applies here too.
    pub checkout: Option<PathBuf>,
    /// What a sync left at each conflict that could take no markers.
    #[serde(default)]
    pub unsettled: BTreeMap<RepoPath, LeftBySync>,
    /// What was copied from the user's checkout, and is never proposed.
    #[serde(default)]
    pub withheld: BTreeSet<RepoPath>,
    /// The blobs of those files, but for the seeded ones, by which they are known if they move.
    #[serde(default)]
    pub withheld_blobs: BTreeSet<ObjectId>,
    /// Whether `[workspace] setup` has yet to run to its end.
    #[serde(default)]
    pub needs_setup: bool,
    /// The folder of the install that it shares with other workspaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install: Option<PathBuf>,
    /// Whether this is the marker that a sandbox sees.
    #[serde(default)]
    pub is_inside: bool,
    /// In that marker, whether the socket leads to a server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_server: bool,
}

impl Marker {
    /// The marker of a new workspace, which has no token yet.
    pub fn new(
        home: &Home,
        repo: Name,
        session: SessionId,
        trunk: ObjectId,
        checkout: Option<PathBuf>,
    ) -> Self {
        Self {
            repo,
            session,
            first_session: session,
            token: String::new(),
            home: home.root().to_owned(),
            socket: home.socket().to_owned(),
            last_trunk: trunk,
            checkout,
            unsettled: [].into(),
            withheld: [].into(),
            withheld_blobs: [].into(),
            needs_setup: false,
            install: None,
            is_inside: false,
            has_server: false,
        }
    }

    /// The call that keeps this session's leases alive. With `ends`, hanging up ends the session.
    pub fn attendance(&self, ends: bool) -> Attend {
        Attend { repo: self.repo.clone(), session: self.session, token: self.token.clone(), ends }
    }

    pub fn save(&self, git: &Path) -> Result<()> {
        json_file::write(&git.join(MARKER_FILE), self)
    }
}
