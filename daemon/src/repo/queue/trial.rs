//! The runs that a batch needs beside its own: trunk's, to compare with; those on the two mixed
//! trees; and repeats of a test that has flaked.

use std::time::Duration;

use lonca_core::{
    Check, Evidence, Facts, Format, ObjectId, Outcome, Seq, State, TestRun, TestedTree,
};

use super::batch::Batch;
use super::{Queue, Turn, attempts};
use crate::base::Error;
use crate::checks::{CheckResults, Job, Purpose};
use crate::protocol::Receipt;

/// How often the checks run again on each tree, once a stable test has flaked.
const REPEATS: usize = 5;
/// A new test may never end on trunk's code, so that run gets so many times the change's own time.
const PROOF_TIME_FACTOR: u32 = 4;
const PROOF_TIME_MIN: Duration = Duration::from_mins(2);

/// What trunk's checks last showed.
#[derive(Default)]
pub(super) struct Baseline {
    /// The policy and trunk's commit.
    of: (Seq, ObjectId),
    /// Those that were asked for. One of them has no run if an earlier one failed.
    checks: Vec<Check>,
    results: CheckResults,
}

impl Baseline {
    fn is_current(&self, state: &State) -> bool {
        self.of == (state.policy_seq(), state.trunk())
    }

    /// Takes in a run of all the checks on trunk.
    pub(super) fn note(&mut self, state: &State, results: &CheckResults) {
        // The run before it can show that a test is flaky.
        let earlier = self.checks.iter().filter_map(|check| self.results.last(*check));
        let earlier = earlier
            .filter(|run| self.is_current(state) && results.last(run.evidence.check).is_some());
        *self = Self {
            results: CheckResults(earlier.cloned().collect()).followed_by(results.clone()),
            of: (state.policy_seq(), state.trunk()),
            checks: state.policy().checks().into_iter().map(|(check, _)| check).collect(),
        };
    }

    /// A batch's last runs are trunk's once it has landed. A check that it had no bearing on stands.
    fn advance(&mut self, state: &State, batch: &Batch, results: &CheckResults) {
        if !self.is_current(state) {
            *self = Self::default();
        }
        self.of = (state.policy_seq(), batch.commit());
        for (check, _) in batch.checks(state) {
            self.checks.retain(|known| *known != check);
            self.checks.push(check);
            self.results.0.retain(|run| run.evidence.check != check);
            self.results.0.extend(results.last(check).cloned());
        }
    }
}

/// The runs of a batch on each tree.
#[derive(Default)]
struct Trial {
    merged: CheckResults,
    trunk: CheckResults,
    trunk_tests: Option<CheckResults>,
    new_tests: Option<CheckResults>,
    repeats: Vec<TestRun>,
}

impl Queue {
    /// Whether trunk's checks must run before those of `batch` can be judged.
    pub(super) fn lacks_baseline(&self, state: &State, batch: &Batch) -> bool {
        let is_known =
            |check| self.baseline.is_current(state) && self.baseline.checks.contains(&check);
        is_tried(state, batch) && !batch.checks(state).into_iter().all(|(check, _)| is_known(check))
    }

    /// Asks for the batch to land, on `results` and whatever other runs that takes. Gives `None` if
    /// the rules have something against one of several changes, which must then be told apart.
    pub(super) fn conclude(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        results: CheckResults,
    ) -> Result<Option<Receipt>, Error> {
        let Turn { repo, state, .. } = turn;
        let (facts, evidence, merged) = self.assess(turn, batch, &results)?;
        if batch.len() > 1 && batch.rehearse(state, &facts, &evidence).outcome != Outcome::Allow {
            self.doubted.insert(batch.tree());
            return Ok(None);
        }
        let receipt = repo.submit(batch.submission(state, facts, evidence))?;
        let has_landed = receipt.decision.outcome == Outcome::Allow;
        if has_landed {
            self.baseline.advance(state, batch, &merged);
        }
        // Each file of the last run's tree is trunk's, or has been.
        if has_landed && !results.0.is_empty() && !self.was_last_run_reused {
            self.keep_caches(state);
        }
        // What failed on a red trunk, or beside changes that have gone, proves nothing now.
        let goes_on =
            has_landed && batch.len() < turn.queued().count() && self.red_trunk(state).is_none();
        self.failed.retain(|_, _| goes_on);
        self.doubted.retain(|_| goes_on);
        Ok(Some(receipt))
    }

    /// Makes the other runs that `results` call for. Gives the batch's facts, its evidence, and its
    /// runs on the merged tree.
    pub(super) fn assess(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        results: &CheckResults,
    ) -> Result<(Facts, Vec<Evidence>, CheckResults), Error> {
        let Turn { state, store, .. } = turn;
        let mut trial = Trial::default();
        trial
            .merged
            .0
            .extend(results.0.iter().filter(|run| run.evidence.tree == batch.tree()).cloned());
        let is_tried = trial.merged.passed() && is_tried(state, batch);
        if self.baseline.is_current(state) && trial.merged.passed() {
            trial.trunk = self.baseline.results.clone();
        }
        if is_tried {
            self.try_mixed_trees(turn, batch, &mut trial)?;
        }
        let mut facts = trial.facts(turn, batch, is_tried)?;
        if is_tried && has_new_flake(state, &facts, false) {
            facts = self.repeat(turn, batch, &mut trial)?;
        }
        // The reviewer is shown what trunk's tests printed, if they failed.
        let failed = trial.trunk_tests.iter().flat_map(|runs| {
            batch
                .checks(state)
                .into_iter()
                .filter_map(|(check, _)| runs.last(check))
                .filter(|run| !run.passed)
        });
        let evidence =
            CheckResults(failed.cloned().collect()).followed_by(results.clone()).record(store)?;
        Ok((facts, evidence, trial.merged))
    }

    /// The tree with the new code goes last, since its caches are nearest to what lands.
    fn try_mixed_trees(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        trial: &mut Trial,
    ) -> Result<(), Error> {
        let Turn { state, store, .. } = turn;
        let mixed = store.mixed_trees(store.tree_of(state.trunk())?, batch.tree())?;
        let own_time: Duration =
            trial.merged.0.iter().map(|run| Duration::from(run.evidence.duration_ms)).sum();
        let mut run = |tree, attempts, limit| {
            let commit = store.write_commit(
                tree,
                Some(batch.commit()),
                "lonca",
                state.time_ms(),
                "Mix code and tests",
            )?;
            let job = Job {
                commit,
                checks: batch.checks(state),
                attempts,
                purpose: Purpose::Comparison { limit },
            };
            self.run_job(turn, &job, batch.changes(), &batch.is_current())
        };
        let limit = PROOF_TIME_MIN.max(own_time * PROOF_TIME_FACTOR);
        trial.new_tests = mixed.new_tests.map(|tree| run(tree, 1, limit)).transpose()?;
        // One failure may be a flaky test's.
        trial.trunk_tests = mixed
            .trunk_tests
            .map(|tree| run(tree, attempts(state).max(2), Duration::MAX))
            .transpose()?;
        Ok(())
    }

    /// Runs the checks again on the merged tree until the test fails again, and if it does, on trunk
    /// until it fails there too.
    fn repeat(&mut self, turn: &Turn, batch: &Batch, trial: &mut Trial) -> Result<Facts, Error> {
        let (state, mut facts) = (turn.state, trial.facts(turn, batch, true)?);
        for (commit, is_trunk) in [(batch.commit(), false), (state.trunk(), true)] {
            let job =
                Job { commit, checks: batch.checks(state), attempts: 1, purpose: Purpose::Repeat };
            for _ in 0..REPEATS {
                if has_new_flake(state, &facts, true) != is_trunk {
                    break;
                }
                let again = self.run_job(turn, &job, batch.changes(), &batch.is_current())?;
                let on = if is_trunk { TestedTree::TrunkAgain } else { TestedTree::MergedAgain };
                for run in again.0.iter().filter(|run| run.report.is_some()) {
                    trial.repeats.push(run.record_tests(&turn.store, on)?);
                }
                facts = trial.facts(turn, batch, true)?;
            }
        }
        Ok(facts)
    }
}

impl Trial {
    fn facts(
        &self,
        Turn { state, store, .. }: &Turn,
        batch: &Batch,
        has_baseline: bool,
    ) -> Result<Facts, Error> {
        let trees = [
            (TestedTree::Merged, Some(&self.merged)),
            (TestedTree::Trunk, Some(&self.trunk)),
            (TestedTree::TrunkTests, self.trunk_tests.as_ref()),
            (TestedTree::NewTests, self.new_tests.as_ref()),
        ];
        let mut runs = Vec::new();
        for (check, _) in batch.checks(state).into_iter().filter(|(it, _)| *it != Check::Prepare) {
            for (on, results) in trees.into_iter().filter_map(|(on, it)| Some((on, it?))) {
                for run in results.0.iter().filter(|run| run.evidence.check == check) {
                    runs.push(run.record_tests(store, on)?);
                }
                // An earlier check failed, and kept it from running.
                runs.extend(
                    (has_baseline && results.last(check).is_none())
                        .then(|| TestRun::new(check, on, false)),
                );
            }
        }
        batch.facts(store, state, [runs, self.repeats.clone()].concat())
    }
}

/// Whether its tests are compared with trunk's. A human's change is held only to its own checks.
fn is_tried(state: &State, batch: &Batch) -> bool {
    let is_agents = |seq| state.requests().get(seq).is_some_and(|it| it.actor.session().is_some());
    Format::V2 <= state.format()
        && batch.changes().iter().any(is_agents)
        && !batch.checks(state).is_empty()
}

fn has_new_flake(state: &State, facts: &Facts, must_fail_again: bool) -> bool {
    let mut flakes =
        facts.integration_v2().into_iter().flat_map(|it| &it.summaries).flat_map(|it| &it.flakes);
    flakes.any(|flake| flake.was_stable(state) && (flake.fails_again || !must_fail_again))
}
