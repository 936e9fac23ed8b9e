//! What engine 2 finds out about tests: from the files of a change, and from the reports of its runs.

mod change;
mod heirs;
mod report;
mod summary;

use lonca_core::{
    Facts, Integration, IntegrationFacts, IntegrationFactsV2, Merge, ObjectId, State, TestRun,
};

pub use report::{Ending, Report, parse_report, spell_report};
pub use summary::is_excused;

use crate::{Engine, Store, StoreError, engine_of};

/// The trees that have one side's code and the other's tests. Each is `None` where it would be one
/// of the two trees themselves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MixedTrees {
    /// The new code with the old tests.
    pub trunk_tests: Option<ObjectId>,
    /// The old code with the new tests.
    pub new_tests: Option<ObjectId>,
}

impl Store {
    /// Writes the mixed trees of the change from the tree `old` to `new`.
    pub fn mixed_trees(&self, old: ObjectId, new: ObjectId) -> Result<MixedTrees, StoreError> {
        let mixed = |code, tests| {
            let tree = self.test_change(tests, code)?.with_old_tests()?;
            Ok::<_, StoreError>(Some(tree).filter(|tree| ![old, new].contains(tree)))
        };
        Ok(MixedTrees { trunk_tests: mixed(new, old)?, new_tests: mixed(old, new)? })
    }

    /// All the facts of an integration, given those that engine 1 has and the runs of its checks.
    pub fn tested(
        &self,
        state: &State,
        integration: &Integration,
        facts: IntegrationFacts,
        runs: Vec<TestRun>,
    ) -> Result<Facts, StoreError> {
        let mut tests = IntegrationFactsV2::default();
        if engine_of(state.format()) < Engine::V2 || facts.merges.is_empty() {
            return Ok(Facts::of_integration(facts, tests));
        }
        let trunk = self.tree_of(integration.parent)?;
        let (mut merged, mut has_agents_change) = (trunk, false);
        for merge in &facts.merges {
            let Merge::Clean { change, tree, delta, .. } = merge else { break };
            if state.requests().get(change).is_some_and(|it| it.actor.session().is_some()) {
                let concerns = self.concerns(state.policy(), [merged, *tree], delta)?;
                tests.concerns.extend((!concerns.is_empty()).then_some((*change, concerns)));
                has_agents_change = true;
            }
            merged = *tree;
        }
        if has_agents_change && !state.policy().checks_for(&facts.paths()).is_empty() {
            let mixed = self.mixed_trees(trunk, merged)?;
            (tests.trunk_tests, tests.new_tests) = (mixed.trunk_tests, mixed.new_tests);
        }
        // Exit statuses alone say nothing that the evidence does not.
        if tests.trunk_tests.is_some() || runs.iter().any(|run| run.report.is_some()) {
            tests.summaries =
                self.summaries(state, &self.test_change(trunk, merged)?.fates()?, &runs)?;
            tests.runs = runs;
        }
        Ok(Facts::of_integration(facts, tests))
    }
}
