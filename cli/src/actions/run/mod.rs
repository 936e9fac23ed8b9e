//! Running an agent in a session, a workspace and a sandbox of its own.

mod command;
mod consent;
mod end;
mod launch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lonca_core::policy::Config;
use lonca_core::{Grant, Line, Millis, Op, SessionId, Token};
use lonca_daemon::protocol::{Change, Fate};
use serde_json::json;

use crate::actions::context::Context;
use crate::actions::open_session::{self, Origin, SessionTerms};
use crate::actions::{checkout, notify};
use crate::agent::console::Console;
use crate::agent::runs::Runs;
use crate::agent::sandbox::Sandbox;
use crate::agent::taint::{self, TaintWatch};
use crate::base::failure::Result;
use crate::client::keepalive;
use crate::client::repo::Decided;
use crate::view;
use crate::view::run::RunSummary;
use crate::view::session::OpenedSession;
use crate::workspace::Workspace;

pub use command::{AgentCommand, CommandOptions};
pub use launch::inside;

/// One agent's run, once it has its session.
pub struct AgentRun {
    pub workspace: Workspace,
    pub sandbox: Sandbox,
    /// Where in the workspace the agent starts.
    folder: PathBuf,
    grant: Grant,
    config: Config,
    command: AgentCommand,
    console: Arc<Console>,
    /// When its session expires.
    deadline: SystemTime,
}

/// What an agent is told.
pub struct Briefing {
    pub task: Option<String>,
    /// What went wrong the last time.
    pub feedback: Option<String>,
    pub attendance: Attendance,
}

pub enum Attendance {
    /// It has the streams of the user who started it.
    User,
    /// It is a worker's, and goes on with its harness's earlier conversation if there is one.
    Nobody { conversation: Option<Token> },
}

pub struct RunOptions {
    pub command: CommandOptions,
    pub resume: Option<String>,
    pub publish: Vec<u16>,
    pub terms: SessionTerms,
    /// Shows a notice while the agent has the terminal. It is called from another thread.
    pub notify_user: fn(&str),
}

pub enum RunOutcome {
    /// The session was not started.
    Refused(Box<Decided>),
    /// The session is ended even if the program could not be run, so each part may fail alone.
    Ran { ending: Result<Ending>, summary: Box<Result<RunSummary>> },
}

pub enum Ending {
    Exited(i32),
    /// The session could not be recorded as isolated, so the program was not started.
    Refused(Box<Decided>),
}

pub fn run(context: &mut Context, options: RunOptions) -> Result<RunOutcome> {
    let RunOptions { command, resume, publish, terms, notify_user } = options;
    let origin = Origin::of(context, resume.as_deref())?;
    if matches!(origin, Origin::Trunk) {
        checkout::require_under_gate(context)?;
    }
    let command = AgentCommand::find(context, command)?;
    let longest = Millis::minutes(context.client.config()?.sessions.ttl_minutes_max);
    let ttl = terms.ttl.or(Some(longest.into()));
    let terms = SessionTerms { is_sandboxed: command.is_isolated, ttl, ..terms };
    let feedback = match &origin {
        Origin::Earlier(workspace) => last_failure(context, workspace.marker.session)?,
        _ => None,
    };
    let feedback = feedback.map(|last| view::run::retry_prompt(&context.audience(), &last));
    let task = terms.task.clone();
    let OpenedSession { decided, grant, workspace, .. } =
        open_session::open(context, origin, terms, |grant| command.name_in(grant))?;
    let Some(workspace) = workspace.filter(|_| decided.is_allowed()) else {
        return Ok(RunOutcome::Refused(decided.into()));
    };
    keepalive::start(&context.client.connection, workspace.marker.attendance(true));
    let task = task.or(grant.task.as_ref().map(Line::to_string));
    let briefing = Briefing { task, feedback, attendance: Attendance::User };
    let runs = Runs::of(context.home(), &workspace.marker.repo);
    let console = Console::open(runs.start(grant.session, None)?)?;
    let mut run = AgentRun::new(context, command, (grant, workspace), Arc::clone(&console))?;
    let watch = run.watch_for_taint(context, notify_user);
    let ending = run.isolate(context).and_then(|refusal| match refusal {
        Some(decided) => console.run.end(None).map(|()| Ending::Refused(decided.into())),
        None => run.launch(context, &briefing, &publish).map(Ending::Exited),
    });
    console.close();
    Ok(RunOutcome::Ran { ending, summary: Box::new(run.end(context, watch.finish())) })
}

/// The last change of a session's workspace, if it was denied or rejected.
pub fn last_failure(context: &mut Context, session: SessionId) -> Result<Option<Change>> {
    let last = context.client.status_of_all()?.sessions.get(&session).and_then(|it| it.proposed);
    let last = last.map(|seq| context.change(seq, false)).transpose()?;
    Ok(last.filter(|it| matches!(it.fate, Fate::Denied { .. } | Fate::Rejected { .. })))
}

impl AgentRun {
    pub fn new(
        context: &mut Context,
        command: AgentCommand,
        (grant, workspace): (Grant, Workspace),
        console: Arc<Console>,
    ) -> Result<Self> {
        let status = context.client.status()?;
        let until_ms =
            status.sessions.get(&grant.session).map(|it| it.until_ms).unwrap_or_default();
        // The daemon's time may be ahead of the clock.
        let left = Duration::from(until_ms.since(status.time_ms));
        Ok(Self {
            sandbox: Sandbox::of(context.home(), &workspace)?,
            folder: checkout::same_subfolder(context, &workspace.root)?,
            config: context.client.config()?,
            deadline: SystemTime::now().checked_add(left).unwrap_or(UNIX_EPOCH),
            workspace,
            grant,
            command,
            console,
        })
    }

    /// Has the human's word logged that the session is in the sandbox. Returns a refusal.
    fn isolate(&self, context: &mut Context) -> Result<Option<Decided>> {
        if !self.command.is_isolated {
            return Ok(None);
        }
        let op = Op::SessionIsolate { session: self.grant.session };
        Ok(Some(context.ask(&context.human()?, op)?).filter(|decided| !decided.is_allowed()))
    }

    fn watch_for_taint(&self, context: &Context, notify_user: fn(&str)) -> TaintWatch {
        let (repo, session) = (self.workspace.marker.repo.clone(), self.grant.session);
        let agent = self.grant.agent.clone();
        TaintWatch::start(&context.client.connection, repo.clone(), session, move |source| {
            let notice = taint::notice(source.as_str());
            notify_user(&notice);
            let event = json!({ "event": "tainted", "session": session, "source": source });
            // A command that waits for a click must not delay the end of the run.
            std::thread::spawn(move || {
                notify::run_command(&repo, &event, &format!("{agent}/{session}: {notice}"))
            });
        })
    }
}
