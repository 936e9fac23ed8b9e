//! "Flaky tests": `flaky` and `quarantine`.

use std::collections::BTreeSet;

use super::requests;
use crate::reasons::Outcome;
use crate::record::{Entry, Facts, Op};
use crate::state::{FlakyTest, State};

const FLAKY_MAX: usize = 1000;

pub fn update(state: &mut State, entry: &Entry) {
    let Some(tests) = entry.facts.as_ref().and_then(Facts::tests) else { return };
    let lands = entry.decision.outcome == Outcome::Allow
        && matches!(entry.op.fields, Op::ChangeIntegrate { .. });
    let next_place = state.flaky.values().map(|flaky| flaky.place + 1).max().unwrap_or(0);
    for (place, flake) in (next_place..).zip(tests.flakes()) {
        let is_on_trunk = state.is_flaky_on_trunk(&flake.test) || flake.failed_on_trunk || lands;
        state.flaky.insert(flake.test.clone(), FlakyTest { place, is_on_trunk });
    }
    if state.flaky.len() > FLAKY_MAX {
        let places: BTreeSet<_> = state.flaky.values().map(|flaky| flaky.place).collect();
        let last_dropped = places.into_iter().nth_back(FLAKY_MAX);
        state.flaky.retain(|_, flaky| Some(flaky.place) > last_dropped);
    }
}

pub fn quarantine(state: &mut State, test: &str, lift: bool) {
    if lift {
        state.quarantine.remove(test);
        state.flaky.remove(test);
    } else {
        state.quarantine.insert(test.to_owned());
    }
    // A held change may pass its checks now.
    requests::stop_holding(state);
}
