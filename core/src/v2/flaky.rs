//! Flaky tests, and the quarantine that excuses a test from passing.

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{Entry, Facts, Flake, Line, Op, Outcome, Seq, State};

/// How many flaky tests are remembered.
const FLAKY_MAX: usize = 1000;

/// A test that has both passed and failed on one tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct FlakyTest {
    /// Its name.
    pub test: Line,
    /// The last integration in which it did.
    pub entry: Seq,
    /// Whether it has done so on a tree that was trunk, or became it.
    pub is_on_trunk: bool,
}

impl Flake {
    /// Whether the change may be what made it flaky, since trunk has never been seen to fail it.
    pub fn was_stable(&self, state: &State) -> bool {
        self.passed_on_trunk
            && !self.failed_on_trunk
            && !state.quarantine.contains(&self.test)
            && !state.flaky.iter().any(|known| known.test == self.test && known.is_on_trunk)
    }
}

pub(super) fn observe(state: &mut State, entry: &Entry) {
    let Some(later) = entry.facts.as_ref().and_then(Facts::integration_v2) else { return };
    let has_landed =
        matches!((&entry.op, entry.decision.outcome), (Op::ChangeIntegrate(_), Outcome::Allow));
    for Flake { test, failed_on_trunk, .. } in later.summaries.iter().flat_map(|it| &it.flakes) {
        let known = state.flaky.iter().position(|known| known.test == *test);
        let known = known.and_then(|index| state.flaky.remove(index));
        let is_on_trunk =
            *failed_on_trunk || has_landed || known.is_some_and(|known| known.is_on_trunk);
        state.flaky.push_back(FlakyTest { test: test.clone(), entry: entry.seq, is_on_trunk });
    }
    state.flaky.drain(..state.flaky.len().saturating_sub(FLAKY_MAX));
}

/// Lifting a quarantine also says that the test is mended, so it counts as stable again.
pub(super) fn set_quarantine(state: &mut State, test: &Line, lift: bool) {
    if lift {
        state.quarantine.remove(test);
        state.flaky.retain(|known| known.test != *test);
    } else {
        state.quarantine.insert(test.clone());
    }
    // Trunk may be green without that test.
    crate::steps::fold::requests::lift_holds(state);
}
