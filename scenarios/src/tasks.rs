//! The steps on tasks and workers.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use lonca_core::{
    Ending, Enrolment, Grant, Hash, Limits, Line, Name, NewTask, Op, PathSet, Seq, TaskEnd, TaskId,
};
use serde::Deserialize;

use crate::perform::or_filler;
use crate::world::session_id;
use crate::{Failure, NewSession, World};

/// A task to add or to suggest.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the keys that docs/scenarios.md explains")]
pub struct WantedTask {
    pub title: Option<Line>,
    pub key: Option<Line>,
    pub source: Option<Line>,
    pub agent: Option<Name>,
    pub paths: Option<PathSet>,
    pub hold: bool,
    #[serde(with = "humantime_serde")]
    pub ttl: Option<Duration>,
    pub after_tasks: Vec<String>,
    pub after_items: BTreeSet<u32>,
    pub copies: Option<u16>,
}

/// A worker to enrol. It goes by the name `worker`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the keys that docs/scenarios.md explains")]
pub struct NewWorker {
    pub worker: Name,
    pub harness: Option<Name>,
    #[serde(default)]
    pub without_sandbox: bool,
    pub attempts: Option<NonZeroU32>,
}

impl NewWorker {
    /// One with a sandbox and two attempts.
    pub fn new(worker: Name) -> Self {
        Self { worker, harness: None, without_sandbox: false, attempts: None }
    }

    pub(crate) fn enrolment(self) -> Enrolment {
        Enrolment {
            token_hash: Hash::of(self.worker.as_str().as_bytes()),
            program: or_filler(None),
            harness: self.harness,
            isolates: !self.without_sandbox,
            attempts: self.attempts.unwrap_or(NonZeroU32::MIN.saturating_add(1)),
        }
    }
}

impl World {
    /// The task `NAME` or `NAME.N`, where `NAME` is that of the step which asked for it.
    pub(crate) fn task_named(&self, name: &str) -> Result<TaskId, Failure> {
        let (step, place) = name.split_at(name.find('.').unwrap_or(name.len()));
        Ok(format!("{}{place}", self.entry_named(step)?).parse()?)
    }

    /// The name of a task in the scenario, if it has one.
    pub(crate) fn name_of_task(&self, id: TaskId) -> Option<String> {
        let (name, _) = self.named.iter().find(|(_, seq)| **seq == id.entry())?;
        Some(id.to_string().replacen(&id.entry().to_string(), name, 1))
    }

    pub(crate) fn new_task(&self, wanted: &WantedTask) -> Result<NewTask, Failure> {
        let mut task = NewTask::new(or_filler(wanted.title.clone()).as_str().parse()?);
        (task.key, task.source) = (wanted.key.clone(), wanted.source.clone());
        (task.agent, task.ttl_ms) = (wanted.agent.clone(), wanted.ttl.map(Into::into));
        task.limits =
            Limits { paths: wanted.paths.clone(), hold: wanted.hold, ..Limits::default() };
        task.after =
            wanted.after_tasks.iter().map(|it| self.task_named(it)).collect::<Result<_, _>>()?;
        task.after_items = wanted.after_items.clone();
        Ok(task)
    }

    pub(crate) fn add_tasks(&self, wanted: &[WantedTask]) -> Result<Op, Failure> {
        let copies = wanted.iter().flat_map(|it| vec![it; it.copies.unwrap_or(1).into()]);
        Ok(Op::TaskAdd { tasks: copies.map(|it| self.new_task(it)).collect::<Result<_, _>>()? })
    }

    /// The session has the task's title and limits where it names none.
    pub(crate) fn start_task(&mut self, name: &str, new: NewSession) -> Result<Op, Failure> {
        let (task, state) = (self.task_named(name)?, self.state()?);
        let (known, grant) = (state.tasks().get(&task), self.grant(new, None)?);
        let grant = Grant {
            task: grant.task.or(known.map(|it| it.title.clone())),
            limits: grant.limits.or(known.map(|it| it.limits.clone()).unwrap_or_default()),
            ..grant
        };
        Ok(Op::TaskStart { task, grant })
    }

    pub(crate) fn end_task(
        &self,
        name: &str,
        session: &Name,
        ending: Ending,
    ) -> Result<Op, Failure> {
        let (task, session) = (self.task_named(name)?, session_id(session));
        Ok(Op::TaskEnd(TaskEnd { task, session, ending, detail: or_filler(None), cost: None }))
    }

    pub(crate) fn worker_named(&self, name: &Name) -> Result<Seq, Failure> {
        let missing = || Failure::Invalid(format!("no earlier step enrols the worker `{name}`"));
        self.workers.get(name).copied().ok_or_else(missing)
    }
}
