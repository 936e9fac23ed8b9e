//! Format 2's own rule for folding: how a `format.upgrade` takes effect.

use super::{effects, requests};
use crate::record::Upgrade;
use crate::state::State;

/// The format itself has risen in the first step of the fold.
pub fn upgrade(state: &mut State, seq: u64, upgrade: &Upgrade) {
    if let Some(files) = &upgrade.files {
        return effects::set_policy(state, seq, files);
    }
    requests::stop_holding(state);
    for request in state.requests.values_mut() {
        // No policy has this seq, so the request is rechecked before it lands.
        request.policy_seq = seq;
    }
}
