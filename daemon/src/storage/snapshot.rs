//! A ledger saved for a quick start. It is signed, tied to a commit of the log, and safe to delete.

use std::fs;
use std::path::Path;

use bincode::config::standard;
use lonca_core::{DaemonSigner, Hash, ObjectId};
use lonca_store::Ledger;

use crate::base::home::sync;
use crate::base::{AtPath, Error, ErrorKind};
use crate::storage::event_buffer::EventBuffer;
use crate::storage::tally::Tally;

/// bincode does not describe itself, so raise this whenever a type inside `State` changes.
const LAYOUT: u32 = 14;

/// The sum of a log up to the commit `log`.
pub(crate) struct Snapshot {
    pub(crate) tally: Tally,
    pub(crate) event_buffer: EventBuffer,
    pub(crate) log: ObjectId,
}

pub(crate) fn save(
    path: &Path,
    Tally { ledger, unpurged, .. }: &Tally,
    log: ObjectId,
    event_buffer: &EventBuffer,
    signer: &DaemonSigner,
) -> Result<(), Error> {
    // As JSON, since bincode cannot read back a tagged enum.
    let event_buffer = serde_json::json!(event_buffer).to_string();
    let body = bincode::encode_to_vec(
        (log, ledger.policy_commit, &ledger.state, unpurged, event_buffer),
        standard(),
    )
    .map_err(|error| ErrorKind::Failed.error(error))?;
    // Neither synced nor renamed into place: a torn file fails its signature, and is ignored.
    fs::write(path, [&signature(&body, signer)[..], &body].concat()).at(path)
}

/// The snapshot, if this very daemon saved it.
pub(crate) fn load(path: &Path, signer: &DaemonSigner) -> Option<Snapshot> {
    let bytes = fs::read(path).ok()?;
    let (signed, body) = bytes.split_first_chunk()?;
    if *signed != signature(body, signer) {
        return None;
    }
    let ((log, policy_commit, state, unpurged, event_buffer), _): ((_, _, _, _, String), _) =
        bincode::decode_from_slice(body, standard()).ok()?;
    Some(Snapshot {
        tally: Tally { ledger: Ledger { state, policy_commit }, unpurged, closings: Vec::new() },
        event_buffer: serde_json::from_str(&event_buffer).ok()?,
        log,
    })
}

/// Removes one that is not used. The index is then written anew, and after a crash in the middle of that
/// no snapshot may vouch for it.
pub(crate) fn discard(path: &Path) -> Result<(), Error> {
    fs::remove_file(path).map_or(Ok(()), |()| sync(path.parent().unwrap_or(path)))
}

fn signature(body: &[u8], signer: &DaemonSigner) -> [u8; 64] {
    let version = env!("CARGO_PKG_VERSION");
    signer.sign(format!("lonca-snapshot:{version}:{LAYOUT}:{}", Hash::of(body)).as_bytes())
}
