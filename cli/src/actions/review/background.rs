//! Finding in the log what a reviewer should know of a change beside its diff.

use lonca_core::{Action, Entry, Line, Op, Outcome, TaskId, TestedTree};
use lonca_daemon::protocol::{Change, Filter, Status};
use lonca_store::{Ending, Report, parse_report};
use serde::Serialize;

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::view;
use crate::view::review::{Assignment, Background, Taint};

const TESTS_SHOWN_MAX: usize = 2000;

#[derive(Serialize)]
pub struct TestResult {
    name: Line,
    ending: &'static str,
    message: Option<Line>,
    is_new: bool,
}

impl Background {
    pub fn of(context: &mut Context, status: &Status, proposal: &Entry) -> Result<Self> {
        let Some(own) = proposal.actor.session() else { return Ok(Self::default()) };
        let (mut background, mut next) = (Self::default(), Some(own));
        // The log is asked, since the state forgets sessions.
        while let Some(session) = next.take() {
            background.workspace = Some(session);
            let ops = [
                Action::SessionStart,
                Action::CapAttenuate,
                Action::TaskStart,
                Action::SessionTaint,
                Action::ChangePropose,
            ];
            let filter = Filter { session: Some(session), ..Filter::ops(ops) };
            let entries = context.client.entries(filter, None)?.into_iter().rev();
            for entry in entries.filter(|it| it.decision.outcome != Outcome::Deny) {
                match (&entry.op, entry.op.grant().filter(|it| it.session == session)) {
                    (Op::ChangePropose(_), _) if entry.seq < proposal.seq => {
                        background.earlier.get_or_insert(entry.seq);
                    }
                    (Op::SessionTaint { source, .. }, _) => {
                        let (source, entry) = (source.clone(), Some(entry.seq));
                        background.taint = Some(Taint { source, entry });
                    }
                    (op, Some(grant)) => {
                        next = grant.resumes.filter(|earlier| *earlier != session);
                        if let (None, Op::TaskStart { task, .. }) = (&background.task, op) {
                            background.task = Some(Assignment::of_task(context, *task)?);
                        }
                        let told = grant.task.clone().map(Assignment::of_line);
                        background.task = background.task.take().or(told);
                    }
                    _ => {}
                }
            }
        }
        let inherited = status.sessions.get(&own).and_then(|it| it.tainted_by.clone());
        background.taint =
            background.taint.or(inherited.map(|source| Taint { source, entry: None }));
        Ok(background)
    }
}

impl Assignment {
    fn of_task(context: &mut Context, id: TaskId) -> Result<Self> {
        let task = context.client.task_as_asked(id)?;
        Ok(Self { id: Some(id.to_string()), title: task.title, body: task.text.to_string() })
    }

    fn of_line(title: Line) -> Self {
        Self { id: None, title, body: String::new() }
    }
}

/// Each test of the change's last runs, with those that failed or are new first.
pub fn tests(context: &mut Context, change: &Change) -> Vec<TestResult> {
    let mut results = Vec::new();
    let Some(facts) = view::tests::facts(change) else { return results };
    for check in facts.summaries.iter().map(|summary| summary.check) {
        // A report that has been redacted is simply gone.
        let mut report = |on| -> Option<Report> {
            Some(parse_report(&context.client.blob(facts.last_run(check, on)?.report?).ok()?))
        };
        let on_trunk = report(TestedTree::Trunk);
        for (name, ending) in report(TestedTree::Merged).unwrap_or_default() {
            let is_new = on_trunk.as_ref().is_some_and(|it| !it.contains_key(&name));
            let (ending, message) = match ending {
                Ending::Passed => ("passed", None),
                Ending::Failed(message) => ("failed", Some(message)),
                Ending::Skipped => ("skipped", None),
            };
            results.push(TestResult { name, ending, message, is_new });
        }
    }
    results.sort_by_key(|it| (it.message.is_none(), !it.is_new));
    results.truncate(TESTS_SHOWN_MAX);
    results
}
