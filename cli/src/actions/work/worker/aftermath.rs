//! What a worker does about attempts that have ended, or whose process has died.

use std::process::ExitStatus;

use lonca_core::{Ending, Line, Millis, SessionId, TaskEnd, TaskId};
use lonca_daemon::protocol::Tasks;

use super::{MISHAPS_MAX, Worker};
use crate::actions::work::attempt::{report, running_session};
use crate::base::failure::Result;
use crate::view::work::Halt;

/// How long after its session's end an attempt may take to report.
const REPORT_PATIENCE: Millis = Millis::minutes(1);

impl Worker<'_> {
    pub(super) fn ended_attempts(&mut self) -> Vec<(TaskId, ExitStatus)> {
        let attempts = self.attempts.iter_mut();
        attempts.filter_map(|(id, it)| Some((*id, it.process.try_wait().ok()??))).collect()
    }

    pub(super) fn see_to(&mut self, id: TaskId, status: ExitStatus, tasks: &Tasks) -> Result<()> {
        let Some((session, started)) = self.attempts.get(&id).map(|it| (it.session, it.started))
        else {
            return Ok(());
        };
        let record = self.runs.of_session(session).record().unwrap_or_default();
        if !status.success() {
            self.see_to_mishap(id, session, status, tasks.is_frozen)?;
        } else {
            self.mishaps.remove(&id);
        }
        self.attempts.remove(&id);
        self.cost = self.cost + record.cost.unwrap_or_default();
        match record.trouble.map(|it| (it.ending, it.summary())) {
            Some((Ending::Unavailable, _)) => {
                let pause = humantime::format_duration(self.pacing.note_outage(id, started));
                self.say(format!("starting no agent for {pause}, after a rate limit or an outage"));
            }
            Some((Ending::SignedOut, summary)) if self.halt.is_none() => {
                self.say(format!("task {id}: its agent {summary}"));
                self.halt = Some(Halt::SignedOut(self.orders.command.program_name()));
            }
            _ if status.success() => self.pacing.note_answer(id),
            _ => {}
        }
        // Its workspace was still in use if the task finished before this.
        tasks.get(id).into_iter().for_each(|task| self.tidy(task));
        Ok(())
    }

    /// The attempt's own process was killed, or Lonca failed in it.
    fn see_to_mishap(
        &mut self,
        task: TaskId,
        session: SessionId,
        status: ExitStatus,
        is_frozen: bool,
    ) -> Result<()> {
        let mut cause = format!("its process ended with {status}");
        self.runs.of_session(session).transcript().read(
            || false,
            |line| {
                let error = line.strip_prefix("error: ").filter(|_| status.code().is_some());
                error.inspect(|error| cause = (*error).to_owned());
                Ok(())
            },
        )?;
        let count = self.mishaps.entry(task).or_default();
        *count += u32::from(!is_frozen);
        let (ending, detail) = match *count < MISHAPS_MAX {
            true => (Ending::Interrupted, cause.clone()),
            false => (Ending::Crashed, format!("could not be run: {cause}")),
        };
        self.say(format!("task {task}: {cause}"));
        self.pacing.note_mishap(task);
        if self.end_run(task, session, ending, &detail)? && ending == Ending::Crashed {
            self.mishaps.remove(&task);
        }
        Ok(())
    }

    /// Frees the tasks of workers that were killed, and ends an own attempt that hangs outside its agent.
    pub(super) fn take_over_from_the_dead(&mut self, tasks: &Tasks) -> Result<()> {
        for task in &tasks.tasks {
            let Some(session) = running_session(task) else { continue };
            let is_overdue = task.until_ms.unwrap_or_default() + REPORT_PATIENCE < tasks.time_ms;
            let folder = self.runs.of_session(session);
            match self.attempts.get_mut(&task.id).filter(|it| it.session == session) {
                Some(own) if is_overdue => {
                    let _ = own.process.kill();
                    self.end_run(
                        task.id,
                        session,
                        Ending::TimedOut,
                        "was not started or handed in within its --ttl",
                    )?;
                }
                // Of a run on another machine, only the end of its session is known.
                None if !folder.is_live() && (folder.exists() || is_overdue) => {
                    self.end_run(task.id, session, Ending::Interrupted, "its worker was killed")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns whether the task was still running that session.
    fn end_run(
        &mut self,
        task: TaskId,
        session: SessionId,
        ending: Ending,
        detail: &str,
    ) -> Result<bool> {
        let cost = self.runs.of_session(session).record().and_then(|record| record.cost);
        let end = TaskEnd { task, session, ending, detail: Line::flatten(detail), cost };
        report(self.context, &self.orders, end)
    }
}
