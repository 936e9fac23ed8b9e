//! `lonca session` and `lonca cap`.

use std::path::PathBuf;

use lonca_core::{Op, Outcome, SessionId};
use serde_json::json;

use super::describe;
use super::opening::{Opening, Origin};
use crate::agent::harness;
use crate::app::App;
use crate::args::{StartSession, Terms};
use crate::failure::{Exit, Result};
use crate::output::{quoted, span};
use crate::workspace::Register;

pub fn start(
    app: &mut App,
    StartSession { agent, harness, harness_sandbox, resume, terms }: StartSession,
) -> Result {
    let origin = Origin::of(app, resume.as_deref())?;
    let adapter = harness.as_ref().and_then(|name| harness::named(name.as_str()));
    if let Some(adapter) = adapter.filter(|it| harness_sandbox && !it.has_sandbox) {
        return Err(Exit::Usage
            .because(format!("Lonca cannot make {} use a sandbox of its own", adapter.name))
            .hint("leave out `--harness-sandbox`, or start it with `lonca run`"));
    }
    let opening = Opening::ask(app, origin, terms, |grant| {
        grant.agent = agent.unwrap_or(grant.agent.clone());
        (grant.harness, grant.harness_sandbox) = (harness, harness_sandbox);
    })?;
    let script = adapter.zip(opening.workspace.as_ref()).map(|(adapter, workspace)| {
        harness::write_script(
            adapter,
            &Register::of(&app.link.home, &workspace.marker.repo).scratch(workspace),
            workspace,
            &opening.grant,
        )
    });
    report(app, opening, script.transpose()?)
}

pub fn attenuate(app: &mut App, terms: Terms) -> Result {
    let opening = Opening::ask(app, Origin::Parent(app.in_workspace()?), terms, |_| ())?;
    report(app, opening, None)
}

fn report(
    app: &App,
    Opening { op, receipt, grant, workspace }: Opening,
    script: Option<PathBuf>,
) -> Result {
    let Some(workspace) = workspace else { return app.report(&op, &receipt, json!({}), "") };
    let (root, session, agent) = (workspace.root.to_string_lossy(), grant.session, &grant.agent);
    if receipt.decision.outcome == Outcome::Escalate {
        app.output
            .aside("note", format!("the workspace works once the session is approved: {root}"));
    }
    let script = script.map(|script| script.display().to_string());
    let next = script.as_ref().map_or_else(|| format!("cd {}", quoted(&root)), quoted);
    let done = format!("started {session} for {agent}, for {}\nnext: {next}", span(grant.ttl_ms));
    app.report(
        &op,
        &receipt,
        json!({ "session": session, "agent": agent, "workspace": root, "launch": script }),
        &done,
    )
}

pub fn revoke(app: &mut App, session: SessionId) -> Result {
    let done =
        format!("revoked {session} and all that were made from it; their workspaces are kept");
    app.ask(&app.agent_or_human()?, &Op::CapRevoke { session }, &done)
}

pub fn list(app: &mut App) -> Result {
    let status = app.status()?;
    let lines: String =
        status.sessions.values().map(|it| describe::session(it, status.time_ms) + "\n").collect();
    let sessions: Vec<_> =
        status.sessions.values().map(|it| describe::session_json(it, status.time_ms)).collect();
    app.output.result(sessions, if lines.is_empty() { "no sessions" } else { &lines })
}

pub fn end(app: &mut App, session: Option<SessionId>) -> Result {
    let own = app.workspace.as_ref().map(|workspace| workspace.marker.session);
    let session = session.or(own).ok_or_else(|| {
        Exit::Usage
            .because("outside a workspace, name the session to end")
            .hint("`lonca session list` shows them")
    })?;
    app.ask(&app.agent_or_human()?, &Op::SessionEnd { session }, &format!("ended {session}"))
}
