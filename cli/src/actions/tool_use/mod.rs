//! What happens before and after an agent's tool call, and at the end of its turn.

mod edits;

use std::fs;
use std::path::PathBuf;

use lonca::tool_call::ToolCall;
use lonca_core::{Delta, Line, Observation, Outcome, RepoPath};
use lonca_daemon::protocol::{GetPolicy, GetShared, Status, Taint};
use lonca_store::Store;

use crate::actions::context::Context;
use crate::agent::harness::Harness;
use crate::base::failure::{AtPath, Result};
use crate::workspace::observed_writes::{Look, Moment, ObservedWrites};
use crate::workspace::{LocalChange, Workspace};

/// Stores the source of a taint until the call has run. Only then can the harness be told to show
/// it, since a hook that lets a call pass must print nothing.
const NEW_TAINT_FILE: &str = ".git/lonca-new-taint";

/// One event of a harness, with the tool call that it is about.
pub struct ToolUse<'a> {
    pub harness: &'a Harness,
    pub workspace: Workspace,
    /// What relative paths start from.
    pub folder: PathBuf,
    /// Pairs the event before a call with the one after it.
    pub id: String,
    pub tool_call: ToolCall,
}

impl ToolUse<'_> {
    /// Takes the leases that the call needs, and records what it brings in. Returns why it must not
    /// run, if it must not.
    pub fn before(&self, context: &mut Context) -> Result<Option<String>> {
        let (workspace, may_write) = (&self.workspace, self.tool_call.may_write());
        std::thread::scope(|scope| {
            // The files are looked at while the daemon answers.
            let look = may_write.then(|| scope.spawn(|| Look::at(workspace)));
            let status = self.status(context)?;
            if let Some(why) = self.ask_daemon(context, &status)? {
                return Ok(Some(why));
            }
            let session = status.sessions.get(&workspace.marker.session);
            if let Some(look) = look {
                let look = look.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                let moment = Moment::Before(self.id.clone());
                look.map(|it| it.report(&mut context.client, moment)).transpose()?;
            } else if session.is_some_and(|it| it.observation == Observation::Unobserved) {
                ObservedWrites::note(&mut context.client, workspace, Moment::Now)?;
            }
            Ok(None)
        })
    }

    /// The session's status. The question that will follow travels with this one.
    fn status(&self, context: &mut Context) -> Result<Status> {
        let (tool_call, marker) = (&self.tool_call, &self.workspace.marker);
        let (connection, repo) = (&mut context.client.connection, marker.repo.clone());
        match tool_call {
            ToolCall::Harmless => {}
            ToolCall::Edit(edits) => {
                let paths = edits.iter().filter_map(|(path, _)| self.locate(path)).collect();
                connection.foresee(&GetShared { repo, base: None, paths })?
            }
            _ => connection.foresee(&GetPolicy { repo })?,
        }
        context.client.session_status(marker.session)
    }

    /// Asks for the call's leases, and reports its source. Returns why it must not run, if it must not.
    fn ask_daemon(&self, context: &mut Context, status: &Status) -> Result<Option<String>> {
        let (tool_call, marker) = (&self.tool_call, &self.workspace.marker);
        if let ToolCall::Edit(edits) = tool_call
            && let Some(why) = edits::prepare(context, self, edits, status)?
        {
            return Ok(Some(why));
        }
        let session = status.sessions.get(&marker.session);
        let is_isolated = session.is_some_and(|it| it.observation == Observation::Isolated);
        let locate = |path: &str| self.locate(path);
        if session.is_some_and(|it| it.tainted_by.is_none())
            && !matches!(tool_call, ToolCall::Edit(_) | ToolCall::Harmless)
            && let Some(source) = tool_call.source_under(
                &context.client.policy_in_force()?.files.taint()?,
                locate,
                is_isolated,
            )
        {
            let taint = Taint {
                repo: marker.repo.clone(),
                session: marker.session,
                token: marker.token.clone(),
                source: Line::flatten(&source),
            };
            if let Some(denied) =
                context.client.call(&taint)?.filter(|it| it.decision.outcome != Outcome::Allow)
            {
                return Ok(Some(format!(
                    "{source} cannot be put on this session's record: {}",
                    denied.decision
                )));
            }
            let path = self.workspace.root.join(NEW_TAINT_FILE);
            fs::write(&path, source).at(&path)?;
        }
        Ok(None)
    }

    fn locate(&self, path: &str) -> Option<RepoPath> {
        edits::locate(&self.workspace.root, &self.folder.join(path)).ok()
    }

    /// Records what the call wrote.
    pub fn after(&self, context: &mut Context) -> Result<()> {
        if self.tool_call.may_write() {
            ObservedWrites::note(
                &mut context.client,
                &self.workspace,
                Moment::After(self.id.clone()),
            )?;
        }
        Ok(())
    }

    /// The source that tainted the session during this call, if one did.
    pub fn take_new_taint(&self) -> Option<String> {
        let path = self.workspace.root.join(NEW_TAINT_FILE);
        fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok())
    }

    /// The edits that have not been proposed, once for each state of them. With `is_repeat`, the
    /// harness is already going on because of a reminder.
    pub fn end_turn(&self, context: &mut Context, is_repeat: bool) -> Result<Option<Delta>> {
        self.note_idle(context)?;
        let (status, session) = (context.client.status()?, self.workspace.marker.session);
        let is_live = status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms));
        if !is_live || is_repeat {
            return Ok(None);
        }
        let local =
            LocalChange::read(&mut context.client, &self.workspace, &status, Store::open_read_only);
        // A reminder is not worth keeping an agent from stopping, and the run's end says the rest.
        let Ok(local) = local else { return Ok(None) };
        let Some(delta) = local.unproposed(&status, session)? else { return Ok(None) };
        Ok(ObservedWrites::remind(&self.workspace, local.work.tree)?.then_some(delta))
    }

    /// Records that no call is running.
    pub fn note_idle(&self, context: &mut Context) -> Result<()> {
        ObservedWrites::note(&mut context.client, &self.workspace, Moment::Between)
    }
}
