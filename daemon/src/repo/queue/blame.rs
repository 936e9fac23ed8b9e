//! Whether a change that fails is to blame. It is only if trunk passes from the same caches, and the
//! change then fails once more.

use std::time::Instant;

use lonca_core::{Actor, Millis, ObjectId, Op, Seq, State};

use super::batch::{Batch, Lineup};
use super::{BATCH_MAX, Queue, RED_TRUNK_RECHECK, Turn, attempts};
use crate::base::{AtPath, Error};
use crate::checks::{CheckResults, Job, Purpose};
use crate::protocol::Receipt;
use crate::repo::Submission;

/// How trunk did by itself.
pub(super) struct TrunkResults {
    /// The policy and trunk's commit.
    of: (Seq, ObjectId),
    caches_version: u64,
    started_ms: Millis,
    ended: Instant,
    results: CheckResults,
}

impl Queue {
    /// Settles a change that fails on trunk with no other.
    pub(super) fn blame_or_hold(
        &mut self,
        turn: &Turn,
        alone: &Batch,
    ) -> Result<Option<Receipt>, Error> {
        let Turn { repo, state, store } = turn;
        let change = alone.changes().first().copied().unwrap_or_default();
        let request = state.requests().get(&change);
        let Some(on_trunk) = self.trunk_to_compare(state, alone) else {
            return self.try_trunk(turn).map(|_| None);
        };
        let own = self.failure(state, alone.tree()).cloned().unwrap_or_default();
        if !alone.is_red(state, &on_trunk) {
            let mut results = own.followed_by(on_trunk);
            let mut again = self.try_batch(turn, alone, 1)?;
            // What trunk built may be in this change's way. A cold run is slow, so it takes a retry.
            let is_retried = request.is_some_and(|it| it.policy_seq != state.policy_seq());
            if is_retried && !again.passed() && self.workdir.is_warm() {
                let caches = self.workdir.set_caches_aside();
                let cold = self.try_batch(turn, alone, 1);
                if !cold.as_ref().is_ok_and(CheckResults::passed) {
                    self.workdir.put_back(caches);
                }
                results = results.followed_by(std::mem::replace(&mut again, cold?));
            }
            return self.conclude(turn, alone, results.followed_by(again));
        }
        // It may take several of the waiting changes to fix trunk.
        let all = turn.queued().map(|(seq, _)| seq).take(BATCH_MAX).collect();
        if let Lineup::Ready(all) = Lineup::of(store, state, all, &[], repo.timeline.now())?
            && self.failure(state, all.tree()).is_none()
            && !self.doubted.contains(&all.tree())
        {
            return self.try_to_land(turn, &all);
        }
        let receipt = repo.submit(Submission {
            evidence: own.followed_by(on_trunk).record(store)?,
            is_current: Box::new(alone.is_current()),
            ..Submission::new(Actor::Daemon, Op::ChangeHold { change })
        })?;
        // A tree that is proposed again gets a new run of the checks.
        if turn.queued().all(|(seq, is_held)| is_held || seq == change) {
            self.failed.clear();
        }
        Ok(Some(receipt))
    }

    /// Trunk's last results, if they can show whether a change that fails is to blame.
    pub(super) fn trunk_to_compare(&self, state: &State, alone: &Batch) -> Option<CheckResults> {
        let (trunk, changes) = (self.trunk_results(state)?, alone.changes());
        // A service may have gone down since an earlier run.
        let is_comparable = state.requests().get(changes.first()?)?.since_ms <= trunk.started_ms
            && trunk.caches_version == self.workdir.caches_version();
        (is_comparable || alone.is_red(state, &trunk.results)).then(|| trunk.results.clone())
    }

    /// Runs all the checks on trunk. What that run leaves is not kept, so a change that is tried next
    /// starts as trunk did.
    pub(super) fn try_trunk(&mut self, turn: &Turn) -> Result<CheckResults, Error> {
        let Turn { repo, state, .. } = turn;
        let (of, started_ms) = ((state.policy_seq(), state.trunk()), repo.timeline.now());
        let is_current = move |state: &State| (state.policy_seq(), state.trunk()) == of;
        let job = Job {
            commit: state.trunk(),
            checks: state.policy().checks(),
            attempts: attempts(state),
            purpose: Purpose::Verdict,
        };
        let mut results = self.run_job(turn, &job, Vec::new(), &is_current)?;
        let earlier = self.trunk.as_ref().filter(|it| it.of == of).map(|it| it.results.failures());
        let mut doubts_failures = earlier.is_some_and(|failures| results.failures() < failures);
        if !results.passed() && self.workdir.is_warm() {
            // A cache that went bad must not be taken for a red trunk.
            let caches = self.workdir.set_caches_aside();
            match self.run_job(turn, &job, Vec::new(), &is_current) {
                Ok(cold) if cold.failures() < results.failures() => {
                    self.workdir.clear_caches().at(&self.home.checks(&self.name))?;
                    (results, doubts_failures) = (cold, true);
                }
                cold => {
                    self.workdir.put_back(caches);
                    cold?;
                }
            }
        }
        self.baseline.note(state, &results);
        let reported = results
            .0
            .iter()
            .filter_map(|run| Some((run.evidence.check, run.report.as_ref()?.len() as u64)));
        repo.report_tests(reported.collect());
        self.failed.retain(|_, _| !doubts_failures);
        repo.report_queue(|queue| queue.red_trunk = (!results.passed()).then_some(state.trunk()));
        self.trunk = Some(TrunkResults {
            of,
            caches_version: self.workdir.caches_version(),
            started_ms,
            ended: Instant::now(),
            results: results.clone(),
        });
        Ok(results)
    }

    pub(super) fn trunk_results(&self, state: &State) -> Option<&TrunkResults> {
        let is_current = |it: &&TrunkResults| it.of == (state.policy_seq(), state.trunk());
        self.trunk
            .as_ref()
            .filter(is_current)
            .filter(|it| it.results.passed() || it.ended.elapsed() < RED_TRUNK_RECHECK)
    }

    pub(super) fn red_trunk(&self, state: &State) -> Option<&TrunkResults> {
        self.trunk_results(state).filter(|it| !it.results.passed())
    }
}
