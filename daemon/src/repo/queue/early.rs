//! Checks a change that waits for a human, while no change can land.

use std::collections::BTreeMap;

use lonca_core::{Check, Line, ObjectId, Reason, Seq, State};

use super::batch::Batch;
use super::dispatch::{Occasion, no_slot};
use super::lockfiles::can_be_remade;
use super::{Queue, Turn, queued};
use crate::base::{Error, ErrorKind, Point, unless_panic};
use crate::checks::{CheckResults, OwnSlots};
use crate::protocol::{Job, Purpose, Receipt};
use crate::repo::Repo;
use crate::sandbox;

/// How often the check of one change stops for a change that can land. On a busy night it would
/// otherwise never end.
const GIVES_WAY_MAX: u32 = 2;

/// The runs that early checks have made on top of one trunk. A landing of the same tree takes them over.
#[derive(Default)]
pub(super) struct EarlyRuns {
    /// The policy and trunk's commit.
    of: (Seq, ObjectId),
    results: BTreeMap<(ObjectId, Vec<Check>, bool), CheckResults>,
    /// The change that is being checked, and how often that has given way.
    interruptions: (Seq, u32),
    pub(super) is_checking: bool,
}

impl EarlyRuns {
    fn key(job: &Job) -> Option<(ObjectId, Vec<Check>, bool)> {
        let is_verdict = match job.purpose {
            Purpose::Verdict => true,
            Purpose::Comparison => false,
            Purpose::Repeat | Purpose::Withheld => return None,
        };
        Some((job.tree, job.checks.iter().map(|(check, _)| *check).collect(), is_verdict))
    }

    fn follow(&mut self, state: &State) {
        let of = (state.policy_seq(), state.trunk());
        if std::mem::replace(&mut self.of, of) != of {
            self.clear();
        }
    }

    pub(super) fn clear(&mut self) {
        self.results.clear();
    }

    pub(super) fn keep(&mut self, state: &State, job: &Job, results: &CheckResults) {
        self.follow(state);
        let is_of_use = self.is_checking && (results.passed() || job.purpose != Purpose::Verdict);
        self.results.extend(Self::key(job).filter(|_| is_of_use).zip(Some(results.clone())));
    }

    pub(super) fn take(&mut self, state: &State, job: &Job) -> Option<CheckResults> {
        self.follow(state);
        self.results.remove(&Self::key(job).filter(|_| !self.is_checking)?)
    }
}

/// The change whose check is next. A freeze leaves none.
pub(super) fn next_unchecked(state: &State) -> Option<Seq> {
    state.unchecked().first().copied().filter(|_| state.frozen().is_none())
}

/// Whether every slot has a sandbox. A runner works only with one.
pub(super) fn may_run_unapproved(state: &State) -> bool {
    OwnSlots::wanted(state) == 0 || sandbox::probe().is_ok()
}

impl Queue {
    /// Checks the oldest pending change that has not been. Gives `None` if there is none, or if
    /// something came between.
    pub(crate) fn check_early(&mut self, repo: &Repo) -> Result<Option<Receipt>, Error> {
        let view = repo.view();
        let Some(change) = next_unchecked(&view.state) else { return Ok(None) };
        let turn = self.turn(repo, &view.state)?;
        if self.early.interruptions.0 != change {
            self.early.interruptions = (change, 0);
        }
        let is_idle = queued(turn.state, repo.timeline.now()).all(|(_, is_held)| is_held);
        let gives_way = is_idle && self.early.interruptions.1 < GIVES_WAY_MAX;
        let checked = unless_panic(|| {
            repo.faults.before(Point::Merge)?;
            let batch =
                Batch::early(&turn.store, turn.state, change, gives_way, repo.timeline.now())?;
            self.early.is_checking = true;
            self.check(&turn, change, &batch).or_else(|error| match error.kind {
                ErrorKind::Outdated | ErrorKind::Unavailable => Err(error),
                _ if error == no_slot() => Err(error),
                _ => {
                    let caveat = format!("the checks could not be run: {}", error.message);
                    record_caveat(&turn, &batch, CheckResults::default(), &caveat)
                }
            })
        });
        self.early.is_checking = false;
        match checked {
            Err(error) if error.kind == ErrorKind::Outdated => {
                self.early.interruptions.1 += 1;
                Ok(None)
            }
            Err(error) if error == no_slot() => Err(error),
            // Without the facts of its merge, not even a caveat can be logged.
            Err(error) => self.count_error(repo, change, error).map(Some),
            Ok(receipt) => {
                repo.report_queue(|queue| queue.error = None);
                Ok(Some(receipt))
            }
        }
    }

    fn check(&mut self, turn: &Turn, change: Seq, batch: &Batch) -> Result<Receipt, Error> {
        let Turn { repo, state, store } = turn;
        let unrun = |caveat: &str| record_caveat(turn, batch, CheckResults::default(), caveat);
        if can_be_remade(batch) {
            return unrun("the checks have not run, since a lockfile must first be made anew");
        }
        let facts = batch.facts(store, state, Vec::new())?;
        if !matches!(batch.rehearse(state, &facts, &[]).reasons[..], [Reason::EvidenceMissing(_)]) {
            return repo.submit(batch.submission(state, facts, Vec::new()));
        }
        if !may_run_unapproved(state) {
            return unrun("the checks have not run, since unapproved code runs only in a sandbox");
        }
        if state.requests().get(&change).is_some_and(|it| state.withholds_from(it)) {
            // A build may have left a secret in the caches.
            let job = Job { purpose: Purpose::Withheld, is_cold: true, ..batch.job(state, 1) };
            let results = self.run_for(turn, batch, (Occasion::First, &job))?.results;
            let caveat = "the checks ran without the policy's variables, services, files and \
                caches, which this change gets only once it is approved";
            return record_caveat(turn, batch, results, caveat);
        }
        if self.lacks_baseline(state, batch) {
            self.warm_up(turn)?;
        }
        let mut results = self.try_batch(turn, batch)?;
        if !results.passed() {
            let on_trunk = match self.trunk_to_compare(state, batch) {
                Some(known) => known,
                None => self.try_trunk(turn)?,
            };
            if batch.is_red(state, &on_trunk) {
                return record_caveat(
                    turn,
                    batch,
                    results,
                    "trunk fails the checks without it too",
                );
            }
            let again = self.try_again(turn, batch, &results, &on_trunk)?;
            results = results.followed_by(on_trunk).followed_by(again.results);
        }
        let (facts, evidence, _) = self.assess(turn, batch, &results)?;
        repo.submit(batch.submission(state, facts, evidence))
    }
}

/// Logs a check that decides nothing, and says why.
fn record_caveat(
    Turn { repo, state, store }: &Turn,
    batch: &Batch,
    results: CheckResults,
    caveat: &str,
) -> Result<Receipt, Error> {
    let facts = batch.facts(store, state, results.record_tests(store)?)?;
    let facts = facts.with_signed(results.signed().collect());
    let batch = batch.clone().with_caveat(Line::flatten(caveat));
    repo.submit(batch.submission(state, facts, results.record(store)?))
}
