//! The worker's loop: it reads the list, sees to the attempts that have ended, and starts more.

mod aftermath;
mod news;

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lonca_core::{Cost, Line, Millis, Op, SessionId, TaskId};
use lonca_daemon::protocol::{ListedTask, TaskState, Tasks, Watch};
use lonca_daemon::random_bytes;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::attempt::running_session;
use super::pacing::Pacing;
use super::tidy::Tidier;
use super::{Orders, process};
use crate::actions::context::Context;
use crate::actions::task;
use crate::agent::runs::Runs;
use crate::base::failure::{AtPath, Failure, Result};
use crate::view::work::{Halt, Shift};

/// The longest between two looks, and the same while an attempt is about to end.
const IDLE_LOOK: Millis = Millis::new(500);
const BUSY_LOOK: Millis = Millis::new(20);
/// How long a worker with `--wait` goes on trying to reach a daemon.
const DAEMON_PATIENCE: Duration = Duration::from_mins(1);
/// So often in a row Lonca itself may fail at a task before that counts against the task.
const MISHAPS_MAX: u32 = 4;

pub(super) struct Worker<'a> {
    context: &'a mut Context,
    orders: Orders,
    runs: Runs,
    attempts: BTreeMap<TaskId, Attempt>,
    pacing: Pacing,
    /// How often in a row Lonca itself has failed at each task.
    mishaps: BTreeMap<TaskId, u32>,
    /// The state in which each task was last announced; `None` before the first look.
    seen: Option<BTreeMap<TaskId, TaskState>>,
    /// Whether it has worked since it last said that no task can go on.
    has_worked: bool,
    /// Why it starts no more.
    halt: Option<Halt>,
    started: (Instant, Millis),
    cost: Cost,
    is_signalled: Arc<AtomicBool>,
    tidier: Tidier,
    _lock: File,
}

struct Attempt {
    process: Child,
    session: SessionId,
    started: Instant,
}

impl<'a> Worker<'a> {
    pub(super) fn new(context: &'a mut Context, orders: Orders) -> Result<Self> {
        let (runs, is_signalled) = (task::runs(context)?, Arc::default());
        for signal in [SIGINT, SIGTERM].into_iter().chain(orders.terms.wait.then_some(SIGHUP)) {
            signal_hook::flag::register(signal, Arc::clone(&is_signalled))
                .at("a signal".as_ref())?;
        }
        if !orders.terms.wait {
            // A handler, since agents would inherit a signal that is ignored.
            signal_hook::flag::register(SIGHUP, Arc::default()).at("a signal".as_ref())?;
        }
        Ok(Self {
            _lock: runs.of_worker(orders.worker).lock()?,
            tidier: Tidier::start(orders.repo.clone()),
            started: (Instant::now(), context.client.tasks()?.time_ms),
            context,
            orders,
            runs,
            attempts: BTreeMap::new(),
            pacing: Pacing::default(),
            mishaps: BTreeMap::new(),
            seen: None,
            has_worked: false,
            halt: None,
            cost: Cost::default(),
            is_signalled,
        })
    }

    pub(super) fn run(mut self) -> Result<Shift> {
        let may_start_daemon = std::mem::take(&mut self.context.client.connection.may_start_daemon);
        let mut failing_since = None;
        loop {
            let round = self.round();
            self.context.client.connection.may_start_daemon = false;
            match round {
                Ok(true) => failing_since = None,
                Ok(false) => break,
                Err(failure) => {
                    self.outlast(failure, &mut failing_since)?;
                    // A daemon that was killed leaves its socket. One that was stopped is to stay so.
                    self.context.client.connection.may_start_daemon = may_start_daemon
                        && (self.orders.terms.wait || self.context.home().socket().exists());
                }
            }
        }
        self.context.client.connection.may_start_daemon = may_start_daemon;
        self.retire()
    }

    /// Returns whether there is more to do.
    fn round(&mut self) -> Result<bool> {
        // In this order, the list shows all that an attempt has reported before its end.
        let ended = self.ended_attempts();
        let tasks = self.context.client.tasks()?;
        for (id, status) in &ended {
            self.see_to(*id, *status, &tasks)?;
        }
        self.take_over_from_the_dead(&tasks)?;
        let tasks = if ended.is_empty() { tasks } else { self.context.client.tasks()? };
        self.announce(&tasks)?;
        self.halt_if_due(&tasks);
        if self.halt.is_none() && !tasks.is_frozen {
            self.start_attempts(&tasks)?;
        }
        let is_stuck = !tasks.tasks.iter().any(|it| self.can_go_on(it)) || tasks.is_frozen;
        if self.attempts.is_empty() {
            if self.halt.is_some() || (is_stuck && self.orders.terms.wait) {
                return Ok(false);
            }
            if is_stuck && std::mem::take(&mut self.has_worked) {
                self.tell(&self.shift(&tasks));
            }
        }
        let is_between = |(id, it): (&TaskId, &Attempt)| {
            tasks.get(*id).and_then(running_session) != Some(it.session)
        };
        let wait_ms = if self.attempts.iter().any(is_between) { BUSY_LOOK } else { IDLE_LOOK };
        let (repo, entries) = (self.orders.repo.clone(), tasks.entries);
        // Busy agents make many entries, and one look serves for several.
        std::thread::sleep(
            Duration::from(BUSY_LOOK) + Duration::from_micros(200) * tasks.tasks.len() as u32,
        );
        self.context.client.call(&Watch { repo, entries, wait_ms }).map(|()| true)
    }

    /// Waits a moment after a failure, or returns it if there is no point in going on.
    fn outlast(&mut self, failure: Failure, since: &mut Option<Instant>) -> Result<()> {
        let is_hopeless = self.is_signalled.load(Ordering::Relaxed)
            || !self.runs.of_worker(self.orders.worker).exists()
            || (self.orders.terms.wait
                && !self.context.client.connection.is_far()
                && since.is_some_and(|it| it.elapsed() > DAEMON_PATIENCE));
        if is_hopeless {
            return Err(failure);
        }
        if since.is_none() {
            *since = Some(Instant::now());
            self.say(format!("{}; the worker keeps trying", failure.cause));
        }
        std::thread::sleep(IDLE_LOOK.into());
        Ok(())
    }

    fn halt_if_due(&mut self, tasks: &Tasks) {
        let terms = &self.orders.terms;
        let is_retired = !tasks.workers.contains_key(&self.orders.worker);
        if is_retired || self.is_signalled.load(Ordering::Relaxed) {
            self.halt = Some(if is_retired { Halt::Retired } else { Halt::Signalled });
            self.attempts.values_mut().for_each(|attempt| drop(attempt.process.stdin.take()));
        }
        let time = terms.time_budget.filter(|it| *it <= self.started.0.elapsed()).map(Halt::Time);
        let cost = terms.cost_budget.filter(|it| *it <= self.cost).map(Halt::Cost);
        self.halt = self.halt.take().or(time).or(cost);
    }

    fn can_go_on(&self, task: &ListedTask) -> bool {
        match task.state {
            TaskState::Ready => {
                self.mishaps.get(&task.id).is_none_or(|count| *count <= MISHAPS_MAX)
            }
            TaskState::Running => running_session(task).is_some(),
            state => state == TaskState::Queued,
        }
    }

    fn start_attempts(&mut self, tasks: &Tasks) -> Result<()> {
        let is_free = |it: &&ListedTask| {
            // The last run's agent may take a moment to end.
            let last = it.task.run.as_ref().map(|run| self.runs.of_session(run.session));
            !self.attempts.contains_key(&it.id)
                && self.pacing.allows(it.id)
                && !last.is_some_and(|folder| folder.is_live())
        };
        let ready = tasks.with_state(TaskState::Ready).filter(is_free);
        let mut ready: Vec<TaskId> = ready.map(|it| it.id).collect();
        ready.sort_by_key(|id| self.pacing.rank(*id));
        let free = (self.orders.terms.jobs.get() as usize).saturating_sub(self.attempts.len());
        for id in ready.into_iter().take(free) {
            let session = SessionId(random_bytes()?);
            let folder = self.runs.of_session(session);
            let process = process::start_attempt(&self.orders, &folder, id, session)?;
            self.attempts.insert(id, Attempt { process, session, started: Instant::now() });
            self.has_worked = true;
        }
        Ok(())
    }

    fn retire(self) -> Result<Shift> {
        let tasks = self.context.client.tasks()?;
        let shift = self.shift(&tasks);
        if tasks.workers.contains_key(&self.orders.worker) {
            let cause = self.halt.as_ref().map(|halt| Line::flatten(&halt.to_string()));
            let op = Op::WorkerRetire {
                workers: [self.orders.worker].into(),
                cause: cause.unwrap_or_default(),
            };
            self.context.submit(&self.orders.identity(), &op)?;
        }
        // Whoever has stopped it by hand knows.
        if !matches!(self.halt, Some(Halt::Retired | Halt::Signalled))
            && (self.has_worked || self.halt.is_some())
        {
            self.notify(&shift).into_iter().for_each(|notifying| drop(notifying.join()));
        }
        tasks.tasks.iter().for_each(|task| self.tidy(task));
        self.tidier.finish();
        Ok(shift)
    }
}
