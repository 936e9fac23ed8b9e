//! Hardened mode: a daemon under a user of its own, as `lonca daemon install` sets it up.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::failure::{AtPath, Exit, Result};

pub const USER: &str = "lonca";
pub const HOME: &str = "/var/lib/lonca";
pub const SOCKET: &str = "/run/lonca/lonca.sock";
pub const SETTINGS: &str = "/etc/lonca/hardened.json";

/// What root has installed. The folder of the file belongs to root, so no agent can change it.
#[derive(Serialize, Deserialize)]
pub struct Installation {
    /// The daemon's user.
    pub daemon: u32,
    /// The users that it serves.
    pub users: Vec<u32>,
}

impl Installation {
    pub fn find() -> Result<Option<Self>> {
        let path = Path::new(SETTINGS);
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_slice(&std::fs::read(path).at(path)?).map(Some).map_err(|error| {
            Exit::Failed
                .because(format!("{SETTINGS} is damaged: {error}"))
                .hint("root can write it again with `lonca daemon install`")
        })
    }

    pub fn serves_me(&self) -> bool {
        self.users.contains(&own_uid())
    }
}

pub fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The protection that is in force: its name, and what it means.
pub fn mode(is_hardened: bool) -> (&'static str, &'static str) {
    if is_hardened {
        ("hardened", "only the daemon's own user can write the store")
    } else {
        ("cooperative", "nothing prevents a write that bypasses the gate, but an audit detects it")
    }
}
