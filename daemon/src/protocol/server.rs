//! What a server says of itself.

use std::collections::BTreeMap;

use lonca_core::{AuthorizedKey, Name};
use serde::{Deserialize, Serialize};

/// The answer to `server`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The keys that have a role.
    pub keys: BTreeMap<Name, AuthorizedKey>,
    /// Whether the daemon lists those keys for `sshd`.
    pub takes_ssh: bool,
    /// Where checks can run now.
    pub slots: Vec<SlotStatus>,
    /// How many entries of the log are known to be on the replica, if there is one.
    pub replicated: Option<u64>,
    /// What keeps a runner, the replica or the settings from working, by what it is about.
    pub problems: BTreeMap<String, String>,
}

/// A place that checks one tree at a time.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlotStatus {
    /// The name of its runner's key; `None` on the daemon's own machine.
    pub runner: Option<Name>,
    /// Whether it is checking a tree.
    pub is_busy: bool,
}
