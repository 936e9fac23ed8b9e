//! How many bytes each family of sessions has added to a store. The log does not say, so they are
//! counted beside it, and deleting that file starts every count again.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use lonca_core::{SessionId, State};
use parking_lot::Mutex;

use crate::base::limits::MEGABYTE;
use crate::base::{Error, ErrorKind};

pub(crate) struct Usage {
    path: PathBuf,
    /// By the first session of each family.
    bytes: Mutex<BTreeMap<SessionId, u64>>,
}

impl Usage {
    pub(crate) fn open(path: PathBuf) -> Self {
        let saved = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, bytes: Mutex::new(saved.unwrap_or_default()) }
    }

    /// Counts bytes that are about to be stored, unless there is no room for them.
    pub(crate) fn charge(&self, state: &State, session: SessionId, more: u64) -> Result<(), Error> {
        if more == 0 {
            return Ok(());
        }
        let (mut bytes, family) = (self.bytes.lock(), state.family_of(session));
        let stored = bytes.get(&family).copied().unwrap_or(0);
        let quota_mb = state.policy().config_v2().sessions.quota_mb;
        if stored.saturating_add(more) > u64::from(quota_mb) * MEGABYTE {
            return Err(ErrorKind::Invalid.error(format!(
                "past the session's quota of {quota_mb} MB: it has stored {} MB, and this is {} MB more; \
                 leave large files out, or have a human run `lonca session start --resume {session}` or \
                 raise `[sessions] quota_mb`",
                stored / MEGABYTE,
                more.div_ceil(MEGABYTE)
            )));
        }
        bytes
            .retain(|id, _| state.sessions().get(id).is_some_and(|it| it.is_live(state.time_ms())));
        bytes.insert(family, stored + more);
        // If this fails, the count holds until the next start.
        let _ = fs::write(&self.path, serde_json::json!(*bytes).to_string());
        Ok(())
    }
}
