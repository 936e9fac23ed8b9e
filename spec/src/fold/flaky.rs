//! "Flaky tests": `flaky` and `quarantine`.

use super::requests;
use crate::reasons::Outcome;
use crate::record::{Entry, Facts, Op};
use crate::state::{FlakyTest, State};

const FLAKY_MAX: usize = 1000;

pub fn update(state: &mut State, entry: &Entry) {
    let Some(tests) = entry.facts.as_ref().and_then(Facts::tests) else { return };
    let lands = entry.decision.outcome == Outcome::Allow
        && matches!(entry.op.fields, Op::ChangeIntegrate { .. });
    for flake in tests.flakes() {
        let is_on_trunk = state.is_flaky_on_trunk(&flake.test) || flake.failed_on_trunk || lands;
        forget(state, &flake.test);
        state.flaky.push_back(FlakyTest { test: flake.test.clone(), is_on_trunk });
    }
    while state.flaky.len() > FLAKY_MAX {
        state.flaky.pop_front();
    }
}

pub fn quarantine(state: &mut State, test: &str, lift: bool) {
    if lift {
        state.quarantine.remove(test);
        forget(state, test);
    } else {
        state.quarantine.insert(test.to_owned());
    }
    // A held change may pass its checks now.
    requests::stop_holding(state);
}

fn forget(state: &mut State, test: &str) {
    state.flaky.retain(|flaky| flaky.test != test);
}
