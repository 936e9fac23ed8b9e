//! The queue's jobs in the slots. It decides one thing at a time and waits for one job, while the
//! other slots run those that it expects to need.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use lonca_core::{Check, Millis, ObjectId, Seq, State};

use super::{Queue, Turn, queued};
use crate::base::{Error, ErrorKind};
use crate::checks::{Choice, Ending, Outcome, Running, SlotId};
use crate::protocol::{Activity, Job, JobStep, Purpose};
use crate::repo::Repo;

/// How often it looks whether a running check is still wanted.
const WANTED_RECHECK: Duration = Duration::from_millis(50);
/// So many runners may die on one job. Then the job itself is the likely cause.
const LOSSES_MAX: usize = 3;

/// Why no job can start. It is nobody's fault, and the changes wait.
pub(super) fn no_slot() -> Error {
    ErrorKind::Failed.error(
        "no runner is connected, and the policy lets no check run on the daemon's own machine; \
         `lonca server status` shows the runners",
    )
}

/// Tells apart the runs that one tree may need of the same commands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Occasion {
    First,
    /// Before its change is blamed.
    Again,
    /// Once more, in the slot where trunk has passed.
    Beside(SlotId),
    /// As trunk, which it is or may become.
    Trunk,
}

impl Occasion {
    fn choice(self) -> Choice {
        match self {
            Self::First | Self::Trunk => Choice::Warm,
            Self::Again => Choice::Proven,
            Self::Beside(slot) => Choice::Only(slot),
        }
    }
}

/// Names a run. The commit is left out, since a tree gets another when its parent lands.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key(Occasion, ObjectId, Vec<(Check, String)>, u32, Purpose, bool);

impl Key {
    fn of(occasion: Occasion, job: &Job) -> Self {
        Self(occasion, job.tree, job.checks.clone(), job.attempts, job.purpose, job.is_cold)
    }
}

/// Dropping it cancels the run.
struct Started {
    running: Arc<Running>,
    started_ms: Millis,
    /// An outcome counts once. It is remembered so that its job is not started again unasked.
    is_used: bool,
}

impl Drop for Started {
    fn drop(&mut self) {
        self.running.progress.cancel();
    }
}

/// The runs that are under way or have ended, and may still be of use.
#[derive(Default)]
pub(super) struct Runs(BTreeMap<Key, Started>);

/// What a job came to, and when it began.
pub(super) struct Ran {
    pub(super) outcome: Outcome,
    pub(super) started_ms: Millis,
}

impl Runs {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// The run of a job, and whether its outcome has been used.
    pub(super) fn find(&self, occasion: Occasion, job: &Job) -> Option<(&Running, bool)> {
        self.0.get(&Key::of(occasion, job)).map(|it| (&*it.running, it.is_used))
    }

    /// Where the first run of `tree` was made, if it has ended.
    fn first_slot(&self, tree: ObjectId) -> Option<SlotId> {
        let mut runs = self.0.iter().filter(|(key, _)| (key.0, key.1) == (Occasion::First, tree));
        runs.find_map(|(_, started)| match started.running.ending()? {
            Ending::Done(outcome) => Some(outcome.results.origin().slot),
            _ => None,
        })
    }

    fn ended(&self) -> usize {
        self.0.values().filter(|it| it.running.ending().is_some()).count()
    }
}

impl Queue {
    /// Has a job run, unless it has been ahead of time. `Outdated` means that it was not wanted any more.
    pub(super) fn run_job(
        &mut self,
        Turn { repo, state, .. }: &Turn,
        (occasion, job): (Occasion, &Job),
        changes: Vec<Seq>,
        is_current: &dyn Fn(&State) -> bool,
    ) -> Result<Ran, Error> {
        let is_of_changes = !changes.is_empty();
        if let Some(results) = is_of_changes.then(|| self.early.take(state, job)).flatten() {
            let outcome = Outcome { results, ..Outcome::default() };
            return Ok(Ran { outcome, started_ms: repo.timeline.now() });
        }
        self.own_slots.follow(&repo.slots, state)?;
        let key = Key::of(occasion, job);
        self.runs.0.retain(|known, started| *known != key || !started.is_used);
        let ran = self.wait_for(repo, (occasion, job), &changes, is_current);
        repo.show_running(None);
        repo.report_queue(|queue| queue.activity = None);
        match &ran {
            Ok(ran) if is_of_changes => self.early.keep(state, job, &ran.outcome.results),
            Ok(_) => {}
            Err(_) => drop(self.runs.0.remove(&key)),
        }
        ran
    }

    fn wait_for(
        &mut self,
        repo: &Repo,
        (occasion, job): (Occasion, &Job),
        changes: &[Seq],
        is_current: &dyn Fn(&State) -> bool,
    ) -> Result<Ran, Error> {
        let (key, mut shown) = (Key::of(occasion, job), None);
        let (mut expected, mut expected_from, mut seen) = (Vec::new(), None, None);
        loop {
            let (version, view) = (repo.slots.version(), repo.view());
            // Going through the line takes a while if that is long.
            let is_news = seen.replace((version, view.log)) != Some((version, view.log));
            if !repo.is_open() || (is_news && !is_current(&view.state)) {
                return Err(ErrorKind::Outdated.error("the check was cut short"));
            }
            if let Some(started) = self.runs.0.get_mut(&key) {
                match started.running.ending() {
                    Some(Ending::Done(outcome)) => {
                        started.is_used = true;
                        return Ok(Ran {
                            outcome: (*outcome).clone(),
                            started_ms: started.started_ms,
                        });
                    }
                    Some(Ending::Failed(error)) => return Err(error),
                    Some(Ending::Lost(cause)) => {
                        tracing::warn!("a check of {} starts again: {cause}", repo.name());
                        self.runs.0.remove(&key);
                        self.losses.retain(|lost| *lost == job.tree);
                        self.losses.push(job.tree);
                        if self.losses.len() == LOSSES_MAX {
                            self.losses.clear();
                            return Err(ErrorKind::Failed.error(cause));
                        }
                    }
                    None => {}
                }
            }
            let (state, width) = (&view.state, repo.slots.list().len());
            if width == 0 {
                return Err(no_slot());
            }
            let basis = (is_news && width > 1).then(|| {
                let line: Vec<_> = queued(state, repo.timeline.now()).collect();
                (line, state.unchecked().clone(), self.runs.ended(), width)
            });
            if is_news && basis != expected_from {
                // A forecast that fails costs only time, and the queue meets the cause in its turn.
                let foreseen = basis.as_ref().and_then(|_| self.forecast(repo, state, width).ok());
                (expected, expected_from) = (foreseen.unwrap_or_default(), basis);
            }
            self.fill_slots(repo, state, (occasion, job), &expected, width);
            let running = self.runs.0.get(&key).map(|it| Arc::clone(&it.running));
            let step = running.as_ref().and_then(|it| it.progress.step());
            if std::mem::replace(&mut shown, step) != step {
                show(repo, changes, step);
            }
            repo.show_running(running);
            drop(view);
            repo.slots.wait(version, WANTED_RECHECK);
        }
    }

    /// Cancels the runs that have become moot, and starts the others in order while slots are free.
    fn fill_slots(
        &mut self,
        repo: &Repo,
        state: &State,
        needed: (Occasion, &Job),
        expected: &[(Occasion, Job)],
        width: usize,
    ) {
        let wanted = [needed].into_iter().chain(expected.iter().map(|(it, job)| (*it, job)));
        let wanted: Vec<_> = wanted.map(|(occasion, job)| (Key::of(occasion, job), job)).collect();
        let (keys, needed) =
            (wanted.iter().map(|it| &it.0).collect::<BTreeSet<_>>(), Key::of(needed.0, needed.1));
        let runs = &mut self.runs.0;
        // One that has lost its runner starts again only once it is needed, since it may be the cause.
        runs.retain(|key, _| keys.contains(key));
        let is_running = |it: &&Started| it.running.ending().is_none();
        if !runs.contains_key(&needed) && runs.values().filter(is_running).count() >= width {
            let least = wanted.iter().rfind(|(key, _)| runs.get(key).filter(is_running).is_some());
            least.and_then(|(key, _)| runs.remove(key));
        }
        for (key, job) in wanted {
            // A second failure in the same slot would not settle the blame, so a guess waits for another.
            let is_guess_of_blame = key.0 == Occasion::Again && key != needed;
            let first = is_guess_of_blame.then(|| self.runs.first_slot(job.tree)).flatten();
            let choice = first.map_or(key.0.choice(), Choice::ProvenBut);
            if let Entry::Vacant(place) = self.runs.0.entry(key)
                && let Some(running) = repo.slots.start(job, choice, || self.caches.setting(state))
            {
                place.insert(Started { running, started_ms: repo.timeline.now(), is_used: false });
            }
        }
    }
}

fn show(repo: &Repo, changes: &[Seq], step: Option<JobStep>) {
    let (changes, since_ms) = (changes.to_vec(), repo.timeline.now());
    repo.report_queue(|queue| {
        queue.activity =
            step.map(|JobStep { check, attempt }| Activity { changes, check, attempt, since_ms });
    });
}
