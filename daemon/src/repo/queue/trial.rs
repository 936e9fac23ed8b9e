//! The runs that a batch needs beside its own: trunk's, to compare with; those on the two mixed
//! trees; and repeats of a test that has flaked.

use std::time::Duration;

use lonca_core::{
    Check, Evidence, Facts, Format, ObjectId, Outcome, Seq, State, TestRun, TestedTree,
};

use super::batch::Batch;
use super::dispatch::Occasion;
use super::{Queue, Turn, attempts};
use crate::base::Error;
use crate::checks::CheckResults;
use crate::protocol::{Job, Purpose, Receipt};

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
        let trees = trees_that_land(turn, batch, &facts)?;
        let receipt = repo.submit(batch.submission(state, facts, evidence))?;
        let has_landed = receipt.decision.outcome == Outcome::Allow;
        if has_landed {
            self.baseline.advance(state, batch, &merged);
        }
        if has_landed && !results.0.is_empty() {
            self.keep_caches(repo, state, &trees);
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
        let signed =
            trial.trunk_tests.iter().flat_map(CheckResults::signed).chain(results.signed());
        Ok((facts.with_signed(signed.collect()), evidence, trial.merged))
    }

    /// The tree with the new code goes last, since its caches are nearest to what lands.
    fn try_mixed_trees(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        trial: &mut Trial,
    ) -> Result<(), Error> {
        let [new_tests, trunk_tests] = mixed_jobs(turn, batch, &trial.merged)?;
        let mut run =
            |job| Ok::<_, Error>(self.run_for(turn, batch, (Occasion::First, &job))?.results);
        trial.new_tests = new_tests.map(&mut run).transpose()?;
        trial.trunk_tests = trunk_tests.map(run).transpose()?;
        Ok(())
    }

    /// Those jobs ahead of time. Trunk's runs then stand in for the batch's own, which has not ended.
    pub(super) fn expected_mixed_jobs(
        &self,
        turn: &Turn,
        batch: &Batch,
    ) -> Result<impl Iterator<Item = Job> + use<>, Error> {
        let [new_tests, trunk_tests] = mixed_jobs(turn, batch, &self.baseline.results)?;
        Ok(new_tests
            .filter(|_| self.baseline.is_current(turn.state))
            .into_iter()
            .chain(trunk_tests))
    }

    /// Runs the checks again on the merged tree until the test fails again, and if it does, on trunk
    /// until it fails there too.
    fn repeat(&mut self, turn: &Turn, batch: &Batch, trial: &mut Trial) -> Result<Facts, Error> {
        let (state, mut facts) = (turn.state, trial.facts(turn, batch, true)?);
        for (tip, is_trunk) in [(batch.tip(), false), (turn.trunk()?, true)] {
            let job = Job::verdict(tip, batch.checks(state), 1);
            let job = Job { purpose: Purpose::Repeat, is_of_trunk: is_trunk, ..job };
            for _ in 0..REPEATS {
                if has_new_flake(state, &facts, true) != is_trunk {
                    break;
                }
                let again = self.run_for(turn, batch, (Occasion::Again, &job))?.results;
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

/// The trees whose caches may be kept once `batch` has landed. What it undoes is in all but the last.
fn trees_that_land(turn: &Turn, batch: &Batch, facts: &Facts) -> Result<Vec<ObjectId>, Error> {
    let tests = facts.integration_v2();
    let mut trees =
        Vec::from_iter(tests.and_then(|it| it.trunk_tests).into_iter().chain([batch.tree()]));
    if !batch.changes().into_iter().any(|change| Batch::undoes(turn.state, change)) {
        trees.extend(
            batch.trees().chain(tests.and_then(|it| it.new_tests)).chain([turn.trunk()?.1]),
        );
    }
    Ok(trees)
}

/// The jobs on trunk's code with the new tests, and on the new code with trunk's tests. `usual` says
/// how long the checks take.
fn mixed_jobs(turn: &Turn, batch: &Batch, usual: &CheckResults) -> Result<[Option<Job>; 2], Error> {
    let Turn { state, store, .. } = turn;
    let mixed = store.mixed_trees(turn.trunk()?.1, batch.tree())?;
    let job = |tree, attempts, limit: Option<Duration>| {
        let (parent, message) = (Some(batch.commit()), "Mix code and tests");
        let commit = store.write_commit(tree, parent, "lonca", state.time_ms(), message)?;
        let job = Job::verdict((commit, tree), batch.checks(state), attempts);
        Ok::<_, Error>(Job { purpose: Purpose::Comparison, limit_ms: limit.map(Into::into), ..job })
    };
    let time: Duration = usual.0.iter().map(|run| Duration::from(run.evidence.duration_ms)).sum();
    let limit = PROOF_TIME_MIN.max(time * PROOF_TIME_FACTOR);
    Ok([
        mixed.new_tests.map(|tree| job(tree, 1, Some(limit))).transpose()?,
        // One failure may be a flaky test's.
        mixed.trunk_tests.map(|tree| job(tree, attempts(state).max(2), None)).transpose()?,
    ])
}

/// Whether its tests are compared with trunk's. A human's change is held only to its own checks.
pub(super) fn is_tried(state: &State, batch: &Batch) -> bool {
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
