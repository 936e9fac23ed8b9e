//! `server.toml` in the home. Its commands run outside any sandbox, so they are the machine owner's
//! to set, and no part of a policy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lonca_core::{Name, with_visible_spaces};
use serde::Deserialize;

use crate::base::{AtPath, Error, ErrorKind, Home};

/// What a daemon does beyond its own machine.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    /// The file in which `sshd` looks for this account's keys.
    pub(crate) authorized_keys: Option<PathBuf>,
    pub(crate) repos: BTreeMap<Name, RepoSettings>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RepoSettings {
    /// A shell command for each runner.
    pub(crate) runners: Vec<String>,
    /// The Git remote that gets the log as it grows.
    pub(crate) replica: Option<String>,
}

impl ServerSettings {
    /// Those of a home, which need not have the file.
    pub fn load(home: &Home) -> Result<Self, Error> {
        let path = home.server_settings();
        if !path.exists() {
            return Ok(Self::default());
        }
        let bytes = std::fs::read(&path).at(&path)?;
        toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| {
            ErrorKind::Invalid.error(with_visible_spaces(&format!("{}: {error}", path.display())))
        })
    }
}
