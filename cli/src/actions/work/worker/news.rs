//! What a worker tells the user.

use std::io::Write;
use std::thread::{self, JoinHandle};

use lonca_daemon::protocol::{ListedTask, Tasks};
use lonca_daemon::{Clock, SystemClock};

use super::Worker;
use crate::actions::{notify, task};
use crate::base::failure::Result;
use crate::base::preferences::Preferences;
use crate::base::text::timestamp;
use crate::view;
use crate::view::work::Shift;

impl Worker<'_> {
    /// A worker in the background has its output file as its stderr. The others add to theirs.
    pub(super) fn say(&self, text: impl AsRef<str>) {
        let (time, text) = (timestamp(SystemClock::default().wall()), text.as_ref());
        self.context.reporter.notice(&time, text);
        if self.orders.terms.wait {
            let file = self.runs.of_worker(self.orders.worker).transcript().open_to_append();
            let _ = file.and_then(|mut file| writeln!(file, "{time}: {text}"));
        }
    }

    /// Says which tasks have moved on since the last look.
    pub(super) fn announce(&mut self, tasks: &Tasks) -> Result<()> {
        for listed in &tasks.tasks {
            let before = self.seen.as_ref().map(|seen| seen.get(&listed.id));
            if before == Some(Some(&listed.state)) {
                continue;
            }
            self.tidy(listed);
            if before.is_some() {
                let item = task::item(self.context, tasks, listed)?;
                self.say(view::task::news(&item));
            }
        }
        self.seen = Some(tasks.tasks.iter().map(|it| (it.id, it.state)).collect());
        Ok(())
    }

    pub(super) fn tidy(&self, ListedTask { task, .. }: &ListedTask) {
        if let Some(run) = task.run.as_ref().filter(|_| !task.phase.is_unfinished()) {
            self.tidier.remove(run.workspace);
        }
    }

    pub(super) fn shift(&self, tasks: &Tasks) -> Shift {
        let is_recent =
            |it: &&ListedTask| it.task.phase.is_unfinished() || self.started.1 <= it.task.since_ms;
        let mut shift =
            Shift { counts: [].into(), halt: self.halt.clone(), is_frozen: tasks.is_frozen };
        for listed in tasks.tasks.iter().filter(is_recent) {
            *shift.counts.entry(listed.state).or_default() += 1;
        }
        shift
    }

    pub(super) fn tell(&self, shift: &Shift) {
        self.say(shift.to_string());
        self.notify(shift);
    }

    /// A command that waits for a click must not hold the worker up.
    pub(super) fn notify(&self, shift: &Shift) -> Option<JoinHandle<()>> {
        Preferences::load().ok()?.notify?;
        let (repo, event, message) = (self.orders.repo.clone(), shift.event(), shift.to_string());
        Some(thread::spawn(move || drop(notify::run_command(&repo, &event, &message))))
    }
}
