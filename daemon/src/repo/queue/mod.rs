//! The merge queue: tests the waiting changes together, and narrows down a batch that fails until one
//! change is left to blame. It proposes each step to the writer, and the rules have the last word.

mod batch;
mod blame;
mod caches;
mod dispatch;
mod early;
mod forecast;
mod lockfiles;
mod search;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lonca_core::{Action, Actor, HumanKey, Line, Millis, Name, ObjectId, Op, Role, Seq, State};
use lonca_store::Store;

use crate::base::{Error, ErrorKind, Point, unless_panic};
use crate::checks::{CheckResults, Machine, Outcome, OwnSlots};
use crate::protocol::{Job, QueueStatus, Receipt, Run};
use crate::repo::{Repo, Submission};
use batch::{Batch, Lineup};
use blame::TrunkResults;
use caches::Caches;
use dispatch::{Occasion, Runs, no_slot};
use early::{EarlyRuns, next_unchecked};
use forecast::Lines;
use lockfiles::Remade;
use trial::Baseline;

const BATCH_MAX: usize = 64;
const ERRORS_MAX: u32 = 3;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// Trunk may be red only because a service is down.
const RED_TRUNK_RECHECK: Duration = Duration::from_mins(5);

/// A lease that a change waits for can expire without any entry.
const LINE_RECHECK: Duration = Duration::from_secs(1);
const SLOT_RECHECK: Duration = Duration::from_millis(100);

/// What the queue remembers. All of it can be found out again, so a restart loses only time.
pub(crate) struct Queue {
    pub(super) own_slots: OwnSlots,
    runs: Runs,
    lines: Lines,
    caches: Caches,
    /// The trees that failed since the last verdict.
    failed: BTreeMap<ObjectId, CheckResults>,
    /// The trees of batches that passed, and of which one change must not land.
    doubted: BTreeSet<ObjectId>,
    trunk: Option<TrunkResults>,
    baseline: Baseline,
    /// The policy and the conditions under which all those results were found.
    found_under: (Seq, Conditions),
    /// The lockfiles that were made anew, by trunk's commit and the change.
    remade: BTreeMap<(ObjectId, Seq), Remade>,
    errors: BTreeMap<Seq, u32>,
    /// The last tree to lose its runner, once for each time.
    losses: Vec<ObjectId>,
    /// The changes of a batch that was cut short go next, alone, or an agent that keeps replacing
    /// its change would keep all the others from landing.
    interrupted: Vec<Seq>,
    early: EarlyRuns,
}

/// What a run's worth depends on, beside its tree and the policy.
#[derive(Clone, Default, PartialEq, Eq)]
struct Conditions {
    quarantine: BTreeSet<Line>,
    runners: Vec<(Name, HumanKey)>,
}

impl Conditions {
    fn of(state: &State) -> Self {
        let runners = state.authorized_keys().iter().filter(|(_, it)| it.role == Role::Runner);
        let runners = runners.map(|(name, it)| (name.clone(), it.key.clone())).collect();
        Self { quarantine: state.quarantine().clone(), runners }
    }
}

/// Works until the repository closes.
pub(crate) fn run(repo: &Repo) {
    loop {
        let has_line = |state: &State| !state.changes_in_line(repo.timeline.now()).is_empty();
        let had_line = has_line(&repo.view().state);
        let has_work = |state: &State, queue: &QueueStatus| {
            let is_due =
                |(_, is_held): (Seq, bool)| !is_held || queue.red_trunk != Some(state.trunk());
            queued(state, repo.timeline.now()).any(is_due)
                || next_unchecked(state).is_some()
                || (!had_line && has_line(state))
        };
        if !has_work(&repo.view().state, &repo.queue_status()) {
            repo.queue().runs.clear();
        }
        let patience = if had_line { LINE_RECHECK } else { RED_TRUNK_RECHECK };
        if repo.wait_until(patience, has_work).is_err() {
            return;
        }
        match repo.work_once() {
            Ok(_) => {}
            Err(error) if error == no_slot() => wait_for_slot(repo),
            Err(error) => {
                tracing::warn!("the queue of {} failed: {error}", repo.path().display());
                // Closing cuts the pause short, and the loop then ends.
                let _ = repo.wait_until(PAUSE_AFTER_ERROR, |_, _| false);
            }
        }
    }
}

/// A new policy may bring a slot too.
fn wait_for_slot(repo: &Repo) {
    repo.report_queue(|queue| queue.error = Some(no_slot().message));
    let policy = repo.view().state.policy_seq();
    while repo.slots.list().is_empty() && repo.is_open() && repo.view().state.policy_seq() == policy
    {
        repo.sleep(SLOT_RECHECK);
    }
    repo.report_queue(|queue| queue.error = None);
}

/// The changes whose way is free, in order, and whether each is held. A freeze leaves none.
fn queued(state: &State, now: Millis) -> impl Iterator<Item = (Seq, bool)> {
    let due = state.changes_due(now).into_iter().filter(|_| state.frozen().is_none());
    due.map(|(seq, request)| (seq, request.held_by.is_some()))
}

fn shown(results: CheckResults) -> Vec<Run> {
    results.0.into_iter().map(|run| Run::new(run.evidence, &run.output)).collect()
}

fn attempts(state: &State) -> u32 {
    1 + u32::from(state.policy().config().verification.retries)
}

/// One look at the repository.
struct Turn<'a> {
    repo: &'a Repo,
    state: &'a State,
    store: Store,
}

impl Turn<'_> {
    fn queued(&self) -> impl Iterator<Item = (Seq, bool)> {
        queued(self.state, self.repo.timeline.now())
    }

    /// Trunk's commit and tree.
    fn trunk(&self) -> Result<(ObjectId, ObjectId), Error> {
        Ok((self.state.trunk(), self.store.tree_of(self.state.trunk())?))
    }

    /// All the checks on a commit and its tree, as trunk gets them.
    fn trunk_job(&self, tip: (ObjectId, ObjectId)) -> Job {
        let job = Job::verdict(tip, self.state.policy().checks(), attempts(self.state));
        Job { is_of_trunk: true, ..job }
    }
}

impl Queue {
    pub(crate) fn new(machine: Machine) -> Self {
        Self {
            caches: Caches::open(machine.home.checks(&machine.repo).join("caches-label")),
            own_slots: OwnSlots::new(machine),
            runs: Runs::default(),
            lines: Lines::default(),
            failed: BTreeMap::new(),
            doubted: BTreeSet::new(),
            trunk: None,
            baseline: Baseline::default(),
            found_under: Default::default(),
            remade: BTreeMap::new(),
            errors: BTreeMap::new(),
            losses: Vec::new(),
            interrupted: Vec::new(),
            early: EarlyRuns::default(),
        }
    }

    /// Works until it has made an entry, or has nothing to do.
    pub(crate) fn step(&mut self, repo: &Repo) -> Result<Option<Receipt>, Error> {
        while repo.is_open() {
            let view = repo.view();
            let turn = self.turn(repo, &view.state)?;
            let changes = self.next_changes(&turn);
            let Some(&first) = changes.first() else { break };
            match unless_panic(|| self.advance(&turn, changes.clone())) {
                Ok(None) => {}
                Ok(receipt) => {
                    self.errors.retain(|seq, _| turn.state.unchecked().contains(seq));
                    self.interrupted.clear();
                    repo.report_queue(|queue| queue.error = None);
                    return Ok(receipt);
                }
                Err(error) if error.kind == ErrorKind::Outdated => self.interrupted = changes,
                Err(error) if error == no_slot() => return Err(error),
                // Any of several may be the cause, so the first is tried alone.
                Err(error) if changes.len() > 1 => {
                    self.interrupted = vec![first];
                    return Err(error);
                }
                Err(error) => return self.count_error(repo, first, error).map(Some),
            }
        }
        Ok(None)
    }

    /// Runs the checks on trunk as it is. If it passes, the changes that were held go on.
    pub(crate) fn check_trunk(&mut self, repo: &Repo) -> Result<Vec<Run>, Error> {
        let view = repo.view();
        let turn = self.turn(repo, &view.state)?;
        Ok(shown(self.warm_up(&turn)?))
    }

    /// Runs the checks on a commit that is not trunk's, though all its changes have landed.
    pub(crate) fn check_commit(
        &mut self,
        repo: &Repo,
        commit: ObjectId,
    ) -> Result<Vec<Run>, Error> {
        let view = repo.view();
        let turn = self.turn(repo, &view.state)?;
        let (tip, state) = ((commit, turn.store.tree_of(commit)?), turn.state);
        let job = Job::verdict(tip, state.policy().checks(), attempts(state));
        let is_current = |now: &State| now.policy_seq() == state.policy_seq();
        let ran = self.run_job(&turn, (Occasion::First, &job), Vec::new(), &is_current)?;
        Ok(shown(ran.outcome.results))
    }

    fn turn<'a>(&mut self, repo: &'a Repo, state: &'a State) -> Result<Turn<'a>, Error> {
        self.follow_conditions(state);
        Ok(Turn { repo, state, store: repo.store()? })
    }

    fn follow_conditions(&mut self, state: &State) {
        let now = (state.policy_seq(), Conditions::of(state));
        if self.found_under != now {
            self.found_under = now;
            (self.failed, self.trunk, self.runs, self.lines) = Default::default();
            self.early.clear();
        }
    }

    fn next_changes(&self, turn: &Turn) -> Vec<Seq> {
        let state = turn.state;
        let is_red = self.red_trunk(state).is_some();
        let is_due = |(seq, is_held): (Seq, bool)| (!is_red || !is_held).then_some(seq);
        let mut changes: Vec<Seq> = turn.queued().filter_map(is_due).collect();
        if changes.iter().any(|seq| self.interrupted.contains(seq)) {
            changes.retain(|seq| self.interrupted.contains(seq));
        }
        // On a red trunk, halving finds nothing: any change may be the fix.
        // A rule about a change's tests must see the counts of that change alone.
        let goes_alone = is_red || state.policy().names_action(Action::ChangeLand);
        changes.truncate(if goes_alone { 1 } else { BATCH_MAX });
        changes
    }

    /// Runs one run of the checks, or makes one entry.
    fn advance(&mut self, turn: &Turn, changes: Vec<Seq>) -> Result<Option<Receipt>, Error> {
        let Turn { repo, state, store } = turn;
        if self.trunk_results(state).is_none() && turn.queued().any(|(_, is_held)| is_held) {
            return self.try_trunk(turn).map(|_| None);
        }
        let first = (state.trunk(), changes.first().copied().unwrap_or_default());
        self.remade
            .retain(|(trunk, seq), _| *trunk == first.0 && state.requests().contains_key(seq));
        let remade = self.remade.get(&first);
        let lockfiles = remade.map_or(&[][..], |it| &it.lockfiles);
        repo.faults.before(Point::Merge)?;
        let batch = match Lineup::of(store, state, changes, lockfiles, repo.timeline.now())? {
            Lineup::Ready(batch) => batch,
            Lineup::Refused(batch) => {
                // If the tool has failed, its agent is shown why.
                let evidence = remade.map(|it| it.results.record(store)).transpose()?;
                if evidence.is_none()
                    && let Some(remade) = self.remake_lockfiles(turn, &batch, first.1)?
                {
                    self.remade.insert(first, remade);
                    self.lines = Lines::default();
                    return Ok(None);
                }
                let facts = batch.facts(store, state, Vec::new())?;
                let submission = batch.submission(state, facts, evidence.unwrap_or_default());
                return repo.submit(submission).map(Some);
            }
        };
        // What is being undone may have left something in the caches.
        if batch.changes().into_iter().any(|change| Batch::undoes(state, change)) {
            self.clear_caches(repo)?;
        }
        let next = batch.first(self.search(state, &batch, false).next());
        match self.failed.get(&next.tree()) {
            Some(_) if next.len() == 1 => self.blame_or_hold(turn, &next),
            _ => self.try_to_land(turn, &next),
        }
    }

    fn try_to_land(&mut self, turn: &Turn, batch: &Batch) -> Result<Option<Receipt>, Error> {
        if batch.checks(turn.state).is_empty() {
            return self.conclude(turn, batch, CheckResults::default());
        }
        if self.lacks_baseline(turn.state, batch) {
            return self.warm_up(turn).map(|_| None);
        }
        let results = self.try_batch(turn, batch)?;
        if results.passed() {
            return self.conclude(turn, batch, results);
        }
        self.failed.insert(batch.tree(), results);
        Ok(None)
    }

    /// Runs the checks on trunk, and keeps the caches if they pass.
    fn warm_up(&mut self, turn: &Turn) -> Result<CheckResults, Error> {
        let results = self.try_trunk(turn)?;
        if results.passed() {
            self.keep_caches(turn.repo, turn.state, &[turn.trunk()?.1]);
        }
        Ok(results)
    }

    fn try_batch(&mut self, turn: &Turn, batch: &Batch) -> Result<CheckResults, Error> {
        let job = batch.job(turn.state, attempts(turn.state));
        Ok(self.run_for(turn, batch, (Occasion::First, &job))?.results)
    }

    /// Runs a job for as long as `batch` stands.
    fn run_for(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        job: (Occasion, &Job),
    ) -> Result<Outcome, Error> {
        Ok(self.run_job(turn, job, batch.changes(), &batch.is_current())?.outcome)
    }

    /// An error is no verdict, so the change stays; but not for ever, or nobody would learn of it.
    fn count_error(&mut self, repo: &Repo, change: Seq, error: Error) -> Result<Receipt, Error> {
        repo.report_queue(|it| (it.activity, it.error) = (None, Some(error.message.clone())));
        let count = self.errors.entry(change).or_default();
        *count += 1;
        if *count < ERRORS_MAX {
            return Err(error);
        }
        self.errors.remove(&change);
        let cause = Line::flatten(&error.message);
        let now = repo.timeline.now();
        let is_current = move |state: &State| {
            state.unchecked().contains(&change) || queued(state, now).any(|(seq, _)| seq == change)
        };
        repo.submit(Submission {
            is_current: Box::new(is_current),
            ..Submission::new(Actor::Daemon, Op::ChangePark { change, cause })
        })
    }
}
