//! Whether a change that fails is to blame. It is only if trunk passes from the same caches, and the
//! change then fails once more.

use std::time::Instant;

use lonca_core::{Actor, Millis, ObjectId, Op, Seq, State};

use super::batch::{Batch, Lineup};
use super::dispatch::{Occasion, Ran};
use super::{BATCH_MAX, Queue, RED_TRUNK_RECHECK, Turn};
use crate::base::Error;
use crate::checks::{CheckResults, Outcome};
use crate::protocol::{Job, Receipt};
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
        let own = self.failed.get(&alone.tree()).cloned().unwrap_or_default();
        if !alone.is_red(state, &on_trunk) {
            let mut again = self.try_again(turn, alone, &own, &on_trunk)?;
            let mut results = own.followed_by(on_trunk);
            // What trunk built may be in this change's way. A cold run is slow, so it takes a retry.
            let is_retried = request.is_some_and(|it| it.policy_seq != state.policy_seq());
            if is_retried && !again.results.passed() && again.was_warm {
                let cold = self.run_for(
                    turn,
                    alone,
                    (Occasion::Again, &Job { is_cold: true, ..alone.job(state, 1) }),
                )?;
                if cold.results.passed() {
                    self.clear_caches(repo)?;
                }
                results = results.followed_by(std::mem::replace(&mut again, cold).results);
            }
            return self.conclude(turn, alone, results.followed_by(again.results));
        }
        // It may take several of the waiting changes to fix trunk.
        let all = turn.queued().map(|(seq, _)| seq).take(BATCH_MAX).collect();
        if let Lineup::Ready(all) = Lineup::of(store, state, all, &[], repo.timeline.now())?
            && !self.failed.contains_key(&all.tree())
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

    /// The second run of a change that has failed where trunk passes. One slot's fault must not be
    /// taken for the change's, so it has to fail in trunk's slot, or in two of which one is known to work.
    pub(super) fn try_again(
        &mut self,
        turn: &Turn,
        alone: &Batch,
        first: &CheckResults,
        on_trunk: &CheckResults,
    ) -> Result<Outcome, Error> {
        let job = alone.job(turn.state, 1);
        let again = self.run_for(turn, alone, (Occasion::Again, &job))?;
        let (first, second, trunk) =
            (first.origin(), again.results.origin(), on_trunk.origin().slot);
        let is_conclusive = [first.slot, second.slot].contains(&trunk)
            || (first.slot != second.slot && (first.had_passed || second.had_passed));
        if again.results.passed() || is_conclusive {
            return Ok(again);
        }
        self.run_for(turn, alone, (Occasion::Beside(trunk), &job))
    }

    /// Trunk's last results, if they can show whether a change that fails is to blame.
    pub(super) fn trunk_to_compare(&self, state: &State, alone: &Batch) -> Option<CheckResults> {
        let (trunk, changes) = (self.trunk_results(state)?, alone.changes());
        // A service may have gone down since an earlier run.
        let is_comparable = state.requests().get(changes.first()?)?.since_ms <= trunk.started_ms
            && trunk.caches_version == self.caches.version;
        (is_comparable || alone.is_red(state, &trunk.results)).then(|| trunk.results.clone())
    }

    /// Runs all the checks on trunk. What that run leaves is not kept, so a change that is tried next
    /// starts as trunk did.
    pub(super) fn try_trunk(&mut self, turn: &Turn) -> Result<CheckResults, Error> {
        let Turn { repo, state, .. } = turn;
        let of = (state.policy_seq(), state.trunk());
        let is_current = move |state: &State| (state.policy_seq(), state.trunk()) == of;
        let job = turn.trunk_job(turn.trunk()?);
        let Ran { outcome: Outcome { mut results, was_warm, .. }, started_ms } =
            self.run_job(turn, (Occasion::Trunk, &job), Vec::new(), &is_current)?;
        let earlier = self.trunk.as_ref().filter(|it| it.of == of).map(|it| it.results.failures());
        let mut doubts_failures = earlier.is_some_and(|failures| results.failures() < failures);
        if !results.passed() && was_warm {
            // A cache that went bad must not be taken for a red trunk.
            let job = Job { is_cold: true, ..job };
            let cold =
                self.run_job(turn, (Occasion::Trunk, &job), Vec::new(), &is_current)?.outcome;
            if cold.results.failures() < results.failures() {
                self.clear_caches(repo)?;
                (results, doubts_failures) = (cold.results, true);
            }
        }
        self.baseline.note(state, &results);
        let reported = results
            .0
            .iter()
            .filter_map(|run| Some((run.evidence.check, run.report.as_ref()?.len() as u64)));
        repo.report_tests(reported.collect());
        if doubts_failures {
            (self.failed, self.runs) = Default::default();
        }
        repo.report_queue(|queue| queue.red_trunk = (!results.passed()).then_some(state.trunk()));
        self.trunk = Some(TrunkResults {
            of,
            caches_version: self.caches.version,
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
