//! Format 2's own rules for folding: how a `format.upgrade` takes effect, and `recent_changes`,
//! which entries of format 1 keep up too.

use super::{effects, requests};
use crate::record::{Actor, Upgrade};
use crate::state::{RecentChange, State};

const RECENT_CHANGES_MAX: usize = 1000;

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

/// Notes that the change which `proposer` asked for in the entry `seq` lands now.
pub fn remember_change(state: &mut State, seq: u64, proposer: &Actor) {
    let workspace = proposer.session().map(|id| state.workspace_of(id).to_owned());
    state.recent_changes.push_back(RecentChange { seq, time_ms: state.time_ms, workspace });
}

pub fn forget_old_changes(state: &mut State) {
    while state.recent_changes.len() > RECENT_CHANGES_MAX {
        state.recent_changes.pop_front();
    }
}
