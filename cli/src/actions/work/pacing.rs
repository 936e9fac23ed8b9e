//! When a task may be tried again after a failure that is not its agent's fault.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lonca_core::TaskId;

const PAUSE_MAX: Duration = Duration::from_mins(15);
/// After so many outages in a row a task lets the others go first, in case the fault is its own.
const OUTAGES_IN_FRONT: u32 = 3;

/// A pause that doubles with each failure in a row.
#[derive(Clone, Copy)]
struct Pause {
    failures: u32,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Pacing {
    /// All agents share one model, so an outage holds every task up.
    outage: Option<Pause>,
    tasks: BTreeMap<TaskId, Pause>,
}

impl Pause {
    fn after(earlier: Option<Self>) -> Self {
        Self { failures: earlier.map_or(1, |it| it.failures + 1), since: Instant::now() }
    }

    fn length(self) -> Duration {
        Duration::from_secs(2u64.saturating_pow(self.failures)).min(PAUSE_MAX)
    }

    fn is_over(self) -> bool {
        self.since.elapsed() >= self.length()
    }
}

impl Pacing {
    /// Notes an outage that an agent met which was started at `started`, and returns the pause.
    pub(super) fn note_outage(&mut self, task: TaskId, started: Instant) -> Duration {
        self.note_mishap(task);
        // The agents that were running together all meet the same one.
        let same = self.outage.filter(|it| started < it.since);
        self.outage.insert(same.unwrap_or(Pause::after(self.outage))).length()
    }

    pub(super) fn note_mishap(&mut self, task: TaskId) {
        self.tasks.insert(task, Pause::after(self.tasks.get(&task).copied()));
    }

    /// Notes that an agent has reached its model, whatever it made of its task.
    pub(super) fn note_answer(&mut self, task: TaskId) {
        self.tasks.remove(&task);
        self.outage.take_if(|it| it.is_over());
    }

    pub(super) fn allows(&self, task: TaskId) -> bool {
        self.outage.iter().chain(self.tasks.get(&task)).all(|it| it.is_over())
    }

    /// Tasks start in the order of this.
    pub(super) fn rank(&self, task: TaskId) -> (u32, TaskId) {
        (self.tasks.get(&task).map_or(0, |it| it.failures / OUTAGES_IN_FRONT), task)
    }
}
