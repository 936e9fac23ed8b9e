//! What happens before and after an agent's tool call, and at the end of its turn.

mod edits;

use std::fs;
use std::path::PathBuf;

use lonca::tool_call::ToolCall;
use lonca_core::{Delta, LeaseRequest, Line, Observation, Outcome, RepoPath, Session};
use lonca_daemon::protocol::{GetSessionStatus, GetShared, GetTaintPolicy, Taint};
use lonca_store::Store;

use crate::actions::context::Context;
use crate::actions::lease;
use crate::agent::harness::Harness;
use crate::base::failure::{AtPath, Result};
use crate::workspace::observed_writes::{Look, Moment, ObservedWrites};
use crate::workspace::{LocalChange, Marker, Workspace};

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

/// What a call has to have before it runs.
enum Need {
    Nothing,
    Leases(LeaseRequest),
    /// It must not run, for this reason.
    Refusal(String),
}

impl ToolUse<'_> {
    /// Takes the leases that the call needs, and records what it brings in. Returns why it must not
    /// run, if it must not.
    pub fn before(&self, context: &mut Context) -> Result<Option<String>> {
        self.ask_ahead(context)?;
        let need = match &self.tool_call {
            ToolCall::Edit(edits) => edits::need(context, self, edits)?,
            _ => self.report_source(context)?.map_or(Need::Nothing, Need::Refusal),
        };
        let request = match need {
            Need::Refusal(why) => return Ok(Some(why)),
            Need::Leases(request) => request,
            Need::Nothing => {
                return self.note_if_it_writes(context, Moment::Before).map(|()| None);
            }
        };
        // The files are looked at while the daemon writes the entry.
        let submit = lease::send(context, &self.workspace, &request)?;
        let look = Look::at(&self.workspace)?;
        look.iter().try_for_each(|it| it.foresee_report(&mut context.client))?;
        let receipt = context.client.call(&submit)?;
        let refusal = edits::refusal(context, &self.workspace, &request, &receipt)?;
        let moment = if refusal.is_some() { Moment::Now } else { Moment::Before(self.id.clone()) };
        look.map(|it| it.report(&mut context.client, moment)).transpose()?;
        Ok(refusal)
    }

    /// Sends the questions that will follow.
    fn ask_ahead(&self, context: &mut Context) -> Result<()> {
        let Marker { repo, session, .. } = &self.workspace.marker;
        let (connection, repo) = (&mut context.client.connection, repo.clone());
        connection.foresee(&GetSessionStatus { repo: repo.clone(), session: *session })?;
        match &self.tool_call {
            ToolCall::Harmless => Ok(()),
            ToolCall::Edit(edits) => {
                let paths = edits.iter().filter_map(|(path, _)| self.locate(path)).collect();
                connection.foresee(&GetShared { repo, base: None, paths })
            }
            _ => connection.foresee(&GetTaintPolicy { repo }),
        }
    }

    /// Reports what the call brings in. Returns why it must not run, if it must not.
    fn report_source(&self, context: &mut Context) -> Result<Option<String>> {
        let (tool_call, marker) = (&self.tool_call, &self.workspace.marker);
        let status = context.client.session_status(marker.session)?;
        let session = status.sessions.get(&marker.session);
        let is_isolated = session.is_some_and(|it| it.observation == Observation::Isolated);
        let locate = |path: &str| self.locate(path);
        if session.is_some_and(|it| it.tainted_by.is_none())
            && !matches!(tool_call, ToolCall::Harmless)
            && let Some(source) =
                tool_call.source_under(&context.client.taint_policy()?, locate, is_isolated)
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
        // The first look puts on the record that the harness's hooks run.
        let awaits_first_look =
            |it: &Session| it.observation == Observation::Unobserved && it.grant.harness.is_some();
        if !tool_call.may_write() && session.is_some_and(awaits_first_look) {
            ObservedWrites::note(&mut context.client, &self.workspace, Moment::Now)?;
        }
        Ok(None)
    }

    fn locate(&self, path: &str) -> Option<RepoPath> {
        edits::locate(&self.workspace.root, &self.folder.join(path)).ok()
    }

    /// Records what the call wrote.
    pub fn after(&self, context: &mut Context) -> Result<()> {
        self.note_if_it_writes(context, Moment::After)
    }

    fn note_if_it_writes(&self, context: &mut Context, moment: fn(String) -> Moment) -> Result<()> {
        if self.tool_call.may_write() {
            ObservedWrites::note(&mut context.client, &self.workspace, moment(self.id.clone()))?;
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
