//! One attempt at a task: a session, the agent's run, and the report of how that ended.

use std::sync::Arc;

use lonca_core::{
    Ending, Grant, Line, Millis, Op, Phase, Reason, SessionId, Task, TaskEnd, TaskId,
};
use lonca_daemon::protocol::{ListedTask, TaskState};

use super::{Orders, hand_in, watch};
use crate::actions::context::Context;
use crate::actions::open_session::{self, Origin, SessionTerms};
use crate::actions::run::{self, AgentRun, Attendance, Briefing};
use crate::actions::sync;
use crate::agent::console::Console;
use crate::agent::runs::{RunRecord, Runs};
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::view;
use crate::view::session::OpenedSession;
use crate::view::work::Setback;
use crate::view::workspace::Synced;
use crate::workspace::{Registry, Workspace};

pub fn run(context: &mut Context, orders: &Orders, id: TaskId, session: SessionId) -> Result<()> {
    context.client.use_repo(orders.repo.clone())?;
    context.client.connection.is_patient = true;
    let (tasks, runs) = (context.client.tasks()?, Runs::of(context.home(), &orders.repo));
    // Another worker has been quicker.
    let Some(listed) = tasks.get(id).filter(|it| it.state == TaskState::Ready) else {
        return runs.of_session(session).remove();
    };
    let console = Console::open(runs.start(session, Some(id))?)?;
    watch::for_workers_end(&console);
    let last = listed.task.run.as_ref().and_then(|run| runs.of_session(run.session).record());
    let attempt = Attempt { orders, id, session, task: &listed.task, last, console: &console };
    let done = attempt.make(context);
    console.close();
    done
}

struct Attempt<'a> {
    orders: &'a Orders,
    id: TaskId,
    session: SessionId,
    task: &'a Task,
    /// The task's last run, if that was on this machine.
    last: Option<RunRecord>,
    console: &'a Arc<Console>,
}

impl Attempt<'_> {
    fn make(&self, context: &mut Context) -> Result<()> {
        let registry = Registry::of(context.home(), &self.orders.repo);
        let earlier = self.task.run.as_ref().and_then(|run| registry.find(run.workspace).ok());
        let is_resumed = earlier.is_some();
        // Running an agent again that has done its work could have it do that twice.
        let has_finished = is_resumed
            && self.last_ending() == Some(Ending::Interrupted)
            && self.last.as_ref().is_some_and(RunRecord::has_ended_well);
        let harness = &self.orders.command.harness;
        // Another worker may have run another harness, whose conversation this one does not know.
        let last = self.last.as_ref().filter(|it| is_resumed && it.harness == *harness);
        let talk = last.and_then(|it| Some((Some(it.conversation.clone()?), it.conversation_cost)));
        self.console.run.update(|it| {
            it.harness = harness.clone();
            (it.conversation, it.conversation_cost) = talk.unwrap_or_default();
        })?;
        let conversation = self.console.run.record().conversation;
        if has_finished {
            self.console.run.end(None)?;
        }
        let (grant, workspace) = match self.open(context, earlier) {
            Ok(Some(opened)) => opened,
            // The other worker's agent has the workspace locked.
            Err(failure) if !self.is_taken(context)? => return Err(failure),
            _ => return self.console.run.folder.remove(),
        };
        watch::for_sessions_end(self.console, context, &workspace);
        let mut agent = context.acting_in(&workspace)?;
        let (command, console) = (self.orders.command.clone(), Arc::clone(self.console));
        let feedback = (is_resumed && !has_finished).then(|| self.feedback(context, &mut agent));
        let (feedback, workspace) = (feedback.transpose()?, Workspace::open(&workspace.root)?);
        let mut run = AgentRun::new(context, command, (grant, workspace), console)?;
        if !has_finished {
            let task = Some(context.client.task_as_asked(self.id)?.text.to_string());
            let briefing =
                Briefing { task, feedback, attendance: Attendance::Nobody { conversation } };
            watch::for_silence(self.console, context, &run.workspace, self.orders.terms.silence);
            run.launch(context, &briefing, &[])?;
        }
        // The crash may have been over that very conversation, so the next attempt starts another.
        let is_crash =
            self.console.run.record().trouble.is_some_and(|it| it.ending == Ending::Crashed);
        self.console.run.update(|it| drop(it.conversation.take_if(|_| is_crash && is_resumed)))?;
        run.sandbox.copy_back(&mut run.workspace)?;
        let ended = match self.console.run.record().trouble {
            Some(trouble) => Err(trouble),
            None => hand_in::run(context, &mut agent, &mut run, self.task)?,
        };
        self.console.run.end(ended.as_ref().err().cloned())?;
        let (ending, detail) =
            ended.map_or_else(|it| (it.ending, it.detail), |it| (it, Line::default()));
        let cost = self.console.run.record().cost;
        report(
            context,
            self.orders,
            TaskEnd { task: self.id, session: self.session, ending, detail, cost },
        )
        .map(drop)
    }

    fn last_ending(&self) -> Option<Ending> {
        Some(self.task.run.as_ref()?.ending.as_ref()?.0)
    }

    /// Whether another worker has started the task since this attempt began.
    fn is_taken(&self, context: &mut Context) -> Result<bool> {
        let session = |task: &Task| task.run.as_ref().map(|run| run.session);
        let now = context.client.tasks()?.get(self.id).and_then(|it| session(&it.task));
        Ok(now != session(self.task) && now != Some(self.session))
    }

    /// `None` if another worker has started the task meanwhile.
    fn open(
        &self,
        context: &mut Context,
        earlier: Option<Workspace>,
    ) -> Result<Option<(Grant, Workspace)>> {
        let (Orders { command, terms, .. }, task) = (self.orders, self.task);
        let longest = Millis::minutes(context.client.config()?.sessions.ttl_minutes_max);
        let ttl = Some(task.ttl_ms.unwrap_or(terms.ttl.into()).min(longest).into());
        let terms =
            SessionTerms { ttl, is_sandboxed: command.is_isolated, ..SessionTerms::default() };
        let asking = (&self.orders.identity(), |grant| Op::TaskStart { task: self.id, grant });
        let origin = earlier.map_or(Origin::Trunk, Origin::Earlier);
        let OpenedSession { decided, grant, workspace, .. } =
            open_session::open_as(context, asking, origin, terms, |grant| {
                command.name_in(grant);
                grant.agent = task.agent.clone().unwrap_or(grant.agent.clone());
                (grant.session, grant.task) = (self.session, Some(task.title.clone()));
                grant.limits = task.limits.clone();
            })?;
        match (workspace, &decided.receipt.decision.reasons[..]) {
            (Some(workspace), _) => Ok(Some((grant, workspace))),
            (None, [Reason::TaskIs(_)]) => Ok(None),
            (None, reasons) => {
                Err(Exit::Denied.because(format!("its session was denied: {}", listed(reasons))))
            }
        }
    }

    /// Why the agent is back in its workspace. If its change has failed, trunk is brought in first,
    /// since the failure may show only there.
    fn feedback(&self, context: &mut Context, agent: &mut Context) -> Result<String> {
        let change = run::last_failure(context, self.session)?;
        let trouble = self.last.as_ref().and_then(|record| record.trouble.clone());
        let synced = self.task.change.and_then(|_| sync::run(agent, &[]).ok());
        let conflicts = match synced {
            Some(Synced::Moved { conflicts, .. }) => conflicts,
            _ => [].into(),
        };
        Ok(view::work::feedback(&agent.audience(), &Setback { change, trouble, conflicts }))
    }
}

/// Logs how a run ended, unless its task was called off or taken over meanwhile. Returns whether it did.
pub(super) fn report(context: &mut Context, orders: &Orders, end: TaskEnd) -> Result<bool> {
    let tasks = context.client.tasks()?;
    Ok(tasks.get(end.task).and_then(running_session) == Some(end.session)
        && context.ask(&orders.identity(), Op::TaskEnd(end))?.is_allowed())
}

pub(super) fn running_session(ListedTask { task, .. }: &ListedTask) -> Option<SessionId> {
    task.run.as_ref().filter(|_| task.phase == Phase::Running).map(|run| run.session)
}
