//! The merge queue: tests the waiting changes together, and halves a batch that fails until one
//! change is left to blame. It proposes each step to the writer, and the rules have the last word.

mod batch;
mod blame;
mod early;
mod lockfiles;
mod trial;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use lonca_core::{Action, Actor, Line, Millis, Name, ObjectId, Op, Seq, State};
use lonca_store::Store;

use crate::base::{AtPath, Error, ErrorKind, Home, Point, unless_panic};
use crate::checks::{CheckResults, Job, LocalRunner, Purpose, Workdir};
use crate::protocol::{Activity, QueueStatus, Receipt, Run};
use crate::repo::{Repo, Submission};
use crate::sandbox::Toolchains;
use batch::{Batch, Lineup};
use blame::TrunkResults;
use early::{EarlyRuns, next_unchecked};
use lockfiles::Remade;
use trial::Baseline;

const BATCH_MAX: usize = 64;
const ERRORS_MAX: u32 = 3;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// Trunk may be red only because a service is down.
const RED_TRUNK_RECHECK: Duration = Duration::from_mins(5);

/// A lease that a change waits for can expire without any entry.
const LINE_RECHECK: Duration = Duration::from_secs(1);
/// How often a running check is compared with the state, which takes a while if the line is long.
const WANTED_RECHECK: Duration = Duration::from_millis(50);

/// What the queue remembers. All of it can be found out again, so a restart loses only time.
pub(crate) struct Queue {
    home: Home,
    name: Name,
    program: Option<PathBuf>,
    workdir: Workdir,
    /// The trees that failed since the last verdict, and the policy whose commands they failed.
    failed: BTreeMap<(Seq, ObjectId), CheckResults>,
    /// The trees of batches that passed, and of which one change must not land.
    doubted: BTreeSet<ObjectId>,
    trunk: Option<TrunkResults>,
    baseline: Baseline,
    /// The quarantine under which `failed` and `trunk` were found.
    quarantine: BTreeSet<Line>,
    /// The lockfiles that were made anew, by trunk's commit and the change.
    remade: BTreeMap<(ObjectId, Seq), Remade>,
    errors: BTreeMap<Seq, u32>,
    /// The changes of a batch that was cut short go next, alone, or an agent that keeps replacing
    /// its change would keep all the others from landing.
    interrupted: Vec<Seq>,
    early: EarlyRuns,
    /// If so, the working folder may hold any other change's files, and no caches are kept from it.
    was_last_run_reused: bool,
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
        let patience = if had_line { LINE_RECHECK } else { RED_TRUNK_RECHECK };
        if repo.wait_until(patience, has_work).is_err() {
            return;
        }
        if let Err(error) = repo.work_once() {
            tracing::warn!("the queue of {} failed: {error}", repo.path().display());
            // Closing cuts the pause short, and the loop then ends.
            let _ = repo.wait_until(PAUSE_AFTER_ERROR, |_, _| false);
        }
    }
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
}

impl Queue {
    pub(crate) fn new(home: &Home, name: &Name, program: Option<PathBuf>) -> Self {
        Self {
            home: home.clone(),
            name: name.clone(),
            program,
            workdir: Workdir::open(home.checks(name)),
            failed: BTreeMap::new(),
            doubted: BTreeSet::new(),
            trunk: None,
            baseline: Baseline::default(),
            quarantine: BTreeSet::new(),
            remade: BTreeMap::new(),
            errors: BTreeMap::new(),
            interrupted: Vec::new(),
            early: EarlyRuns::default(),
            was_last_run_reused: false,
        }
    }

    /// Works until it has made an entry, or has nothing to do.
    pub(crate) fn step(&mut self, repo: &Repo) -> Result<Option<Receipt>, Error> {
        while repo.is_open() {
            let view = repo.view();
            let turn = Turn { repo, state: &view.state, store: repo.store()? };
            self.follow_quarantine(turn.state);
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
        let results = self.warm_up(&Turn { repo, state: &view.state, store: repo.store()? })?;
        Ok(shown(results))
    }

    /// Runs the checks on a commit that is not trunk's, though all its changes have landed.
    pub(crate) fn check_commit(
        &mut self,
        repo: &Repo,
        commit: ObjectId,
    ) -> Result<Vec<Run>, Error> {
        let view = repo.view();
        let turn = Turn { repo, state: &view.state, store: repo.store()? };
        let (checks, attempts) = (turn.state.policy().checks(), attempts(turn.state));
        let job = Job { commit, checks, attempts, purpose: Purpose::Verdict };
        let results = self.run_job(&turn, &job, Vec::new(), &|_| true)?;
        Ok(shown(results))
    }

    fn follow_quarantine(&mut self, state: &State) {
        if self.quarantine != *state.quarantine() {
            self.quarantine = state.quarantine().clone();
            (self.failed, self.trunk) = Default::default();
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
                    return Ok(None);
                }
                let facts = batch.facts(store, state, Vec::new())?;
                let submission = batch.submission(state, facts, evidence.unwrap_or_default());
                return repo.submit(submission).map(Some);
            }
        };
        // What is being undone may have left something in the caches.
        if batch.undoes_any(state) {
            self.workdir.clear_caches().at(&self.home.checks(&self.name))?;
        }
        let first_failure = batch.trees().enumerate().position(|(index, tree)| {
            self.failure(state, tree).is_some() || (index > 0 && self.doubted.contains(&tree))
        });
        match first_failure {
            None => self.try_to_land(turn, &batch),
            Some(0) => self.blame_or_hold(turn, &batch.first(1)),
            Some(index) => self.try_to_land(turn, &batch.first(index.div_ceil(2))),
        }
    }

    fn try_to_land(&mut self, turn: &Turn, batch: &Batch) -> Result<Option<Receipt>, Error> {
        if batch.checks(turn.state).is_empty() {
            return self.conclude(turn, batch, CheckResults::default());
        }
        if self.lacks_baseline(turn.state, batch) {
            return self.warm_up(turn).map(|_| None);
        }
        let results = self.try_batch(turn, batch, attempts(turn.state))?;
        if results.passed() {
            return self.conclude(turn, batch, results);
        }
        self.failed.insert((turn.state.policy_seq(), batch.tree()), results);
        Ok(None)
    }

    /// Runs the checks on trunk, and keeps the caches if they pass.
    fn warm_up(&mut self, turn: &Turn) -> Result<CheckResults, Error> {
        let results = self.try_trunk(turn)?;
        if results.passed() {
            self.keep_caches(turn.state);
        }
        Ok(results)
    }

    fn try_batch(
        &mut self,
        turn: &Turn,
        batch: &Batch,
        attempts: u32,
    ) -> Result<CheckResults, Error> {
        let job = Job {
            commit: batch.commit(),
            checks: batch.checks(turn.state),
            attempts,
            purpose: Purpose::Verdict,
        };
        self.run_job(turn, &job, batch.changes(), &batch.is_current())
    }

    fn run_job(
        &mut self,
        Turn { repo, state, store }: &Turn,
        job: &Job,
        changes: Vec<Seq>,
        is_current: &dyn Fn(&State) -> bool,
    ) -> Result<CheckResults, Error> {
        let (tree, is_of_changes) = (store.tree_of(job.commit)?, !changes.is_empty());
        let reused = is_of_changes.then(|| self.early.take(state, tree, job)).flatten();
        self.was_last_run_reused = reused.is_some();
        if let Some(results) = reused {
            return Ok(results);
        }
        let mut config = state.policy().config().clone();
        if job.purpose == Purpose::Withheld {
            config.sandbox.env.clear();
            config.sandbox.services.clear();
            config.sandbox.read_only.clear();
        }
        let next_look = Cell::new(Instant::now());
        let runner = LocalRunner {
            state,
            config: &config,
            output: &repo.running_output,
            is_sandbox_waived: self.home.sandbox_waiver(&self.name).exists(),
            toolchains: Toolchains::load(&self.home, &self.name)
                .or_own_values(&config.sandbox)
                .under(&config.sandbox),
            program: self.program.as_deref(),
            on_start: &|check, attempt| {
                let (changes, since_ms) = (changes.clone(), repo.timeline.now());
                repo.report_queue(|it| {
                    it.activity = Some(Activity { changes, check, attempt, since_ms })
                });
            },
            is_wanted: &|| {
                let is_due = next_look.get() <= Instant::now();
                if is_due {
                    next_look.set(Instant::now() + WANTED_RECHECK);
                }
                repo.is_open() && (!is_due || is_current(&repo.view().state))
            },
        };
        let results = runner.run(&mut self.workdir, store, job);
        repo.report_queue(|queue| queue.activity = None);
        results.inspect(|results| {
            if is_of_changes {
                self.early.keep(state, tree, job, results);
            }
        })
    }

    fn keep_caches(&mut self, state: &State) {
        if let Err(error) = self.workdir.keep(&state.policy().config().verification.caches) {
            tracing::warn!(
                "cannot keep the caches of {}, so the next run is cold: {error}",
                self.name
            );
            // Half a copy may have filled the disk.
            drop(self.workdir.clear_caches());
        }
        self.workdir.sweep();
    }

    fn failure(&self, state: &State, tree: ObjectId) -> Option<&CheckResults> {
        self.failed.get(&(state.policy_seq(), tree))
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
