//! Running an agent in a session, a workspace and a sandbox of its own.

mod consent;
mod end;
mod launch;

use std::ffi::OsString;
use std::path::PathBuf;

use lonca_core::policy::Config;
use lonca_core::{Grant, Line, Millis, Name};
use lonca_daemon::protocol::{Change, Fate};
use serde_json::json;

use crate::actions::context::Context;
use crate::actions::open_session::{self, Origin, SessionTerms};
use crate::actions::{checkout, init, notify};
use crate::agent::harness::{self, Harness};
use crate::agent::sandbox::Sandbox;
use crate::agent::taint::{self, TaintWatch};
use crate::base::failure::Result;
use crate::base::program::find_program;

use crate::client::keepalive;
use crate::client::repo::Decided;
use crate::view;
use crate::view::run::RunSummary;
use crate::view::session::OpenedSession;
use crate::workspace::Workspace;

pub use launch::inside;

/// One agent's run, once it has its session.
struct AgentRun<'a> {
    workspace: Workspace,
    /// Where in the workspace the agent starts.
    folder: PathBuf,
    sandbox: Sandbox,
    grant: Grant,
    config: Config,
    harness: Option<&'a Harness>,
    program: PathBuf,
    arguments: Vec<OsString>,
    prompt: Option<String>,
}

pub struct RunOptions {
    pub agent: Option<Name>,
    pub harness: Option<Name>,
    pub resume: Option<String>,
    pub publish: Vec<u16>,
    pub without_sandbox: bool,
    pub harness_sandbox: bool,
    pub terms: SessionTerms,
    pub command: Vec<OsString>,
    /// The command's flags that are spelt like Lonca's own, and so may be misplaced.
    pub lonca_flags: Vec<String>,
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
    let RunOptions {
        agent,
        harness,
        resume,
        publish,
        without_sandbox,
        harness_sandbox,
        terms,
        mut command,
        lonca_flags,
        notify_user,
    } = options;
    let origin = Origin::of(context, resume.as_deref())?;
    if matches!(origin, Origin::Trunk) {
        checkout::require_under_gate(context)?;
    }
    let program = find_program(command.remove(0))?;
    let name = program.file_name().and_then(|name| init::as_name(&name.to_string_lossy()));
    let adapter = harness.as_ref().or(name.as_ref()).and_then(|name| harness::named(name.as_str()));
    for flag in lonca_flags
        .iter()
        .filter(|flag| !adapter.is_some_and(|it| it.own_flags.contains(&flag.as_str())))
    {
        let warning = format!(
            "`--{flag}` comes after the command, so {} gets it and Lonca does not; \
             Lonca's own flags go before the command",
            program.file_name().unwrap_or_default().display()
        );
        context.reporter.notice("warning", warning);
    }
    let is_isolated = consent::has_sandbox(context, without_sandbox)?;
    let has_sandbox = adapter.is_some_and(|it| it.has_sandbox);
    let (config, has_ttl) = (context.client.config()?, terms.ttl.is_some());
    let terms = SessionTerms { is_sandboxed: is_isolated, ..terms };
    let (task, last_failure) = (terms.task.clone(), last_failure(context, &origin)?);
    let OpenedSession { decided, grant, workspace, .. } =
        open_session::open(context, origin, terms, |grant| {
            let default = name.filter(|_| grant.resumes.is_none());
            grant.agent = agent.or(default).unwrap_or(grant.agent.clone());
            grant.harness = adapter.and_then(|adapter| adapter.name.parse().ok()).or(harness);
            grant.harness_sandbox =
                !is_isolated && has_sandbox && (harness_sandbox || cfg!(target_os = "macos"));
            if !has_ttl {
                grant.ttl_ms = Millis::minutes(config.sessions.ttl_minutes_max);
            }
        })?;
    let Some(workspace) = workspace.filter(|_| decided.is_allowed()) else {
        return Ok(RunOutcome::Refused(decided.into()));
    };
    keepalive::start(&context.client.connection, workspace.marker.attendance(true));
    let prompt = [task.or(grant.task.as_ref().map(Line::to_string)), last_failure]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}\n\n{b}"));
    let sandbox = Sandbox::of(context.home(), &workspace)?;
    let mut run = AgentRun {
        folder: checkout::same_subfolder(context, &workspace.root)?,
        workspace,
        sandbox,
        grant,
        config,
        harness: adapter,
        program,
        arguments: command,
        prompt,
    };
    let watch = run.watch_for_taint(context, notify_user);
    let ending =
        if is_isolated { run.in_sandbox(context, &publish) } else { run.without_sandbox(context) };
    Ok(RunOutcome::Ran { ending, summary: Box::new(run.end(context, watch.finish())) })
}

/// Why a resumed workspace's last change did not land, for the agent.
fn last_failure(context: &mut Context, origin: &Origin) -> Result<Option<String>> {
    let Origin::Earlier(workspace) = origin else { return Ok(None) };
    let last = context
        .client
        .status_of_all()?
        .sessions
        .get(&workspace.marker.session)
        .and_then(|it| it.proposed);
    let last = last.map(|seq| context.change(seq, false)).transpose()?;
    let has_failed = |it: &Change| matches!(it.fate, Fate::Denied { .. } | Fate::Rejected { .. });
    Ok(last.filter(has_failed).map(|last| view::run::retry_prompt(&context.audience(), &last)))
}

impl AgentRun<'_> {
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
