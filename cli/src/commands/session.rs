//! `lonca session`.

use std::path::{Path, PathBuf};

use lonca_core::{Grant, Hash, Line, Op, Outcome, PathSet, SessionId};
use lonca_daemon::random_bytes;
use serde_json::json;

use super::describe;
use crate::app::App;
use crate::args::StartSession;
use crate::failure::{AtPath, Exit, Result};
use crate::output::{quoted, span};
use crate::workspace::{Marker, Workspace};

pub fn start(app: &mut App, arguments: StartSession) -> Result {
    let StartSession { agent, task, paths, ttl, harness, workspace } = arguments;
    let human = app.human()?;
    let (repo, session) = (app.repo()?, SessionId(random_bytes()?));
    let token = Hash(random_bytes()?).to_string();
    let paths = (!paths.is_empty()).then(|| PathSet::try_from(paths)).transpose()?;
    let default = app.link.home.root().join(format!("workspaces/{repo}/{agent}-{session}"));
    let root = free_folder(&workspace.unwrap_or(default))?;

    let status = app.status()?;
    let cache = app.cache()?;
    cache.fetch(&mut app.link, status.trunk, &[])?;
    let (objects, checkout) = (cache.path.clone(), cache.checkout());
    // Checking out is the slow part, and other sessions can do theirs meanwhile.
    drop(cache);

    let op = Op::SessionStart(Grant {
        session,
        token_hash: Hash::of(token.as_bytes()),
        agent: agent.clone(),
        task: task.as_deref().map(Line::flatten),
        paths,
        ops: None,
        ttl_ms: ttl.into(),
        harness,
    });
    let receipt = app.submit(&human, &op)?;
    if receipt.decision.outcome == Outcome::Deny {
        return app.report(&op, &receipt, json!({}), "");
    }

    let home = &app.link.home;
    let (home, socket) = (home.root().to_owned(), home.socket().to_owned());
    let marker = Marker {
        repo,
        session,
        token,
        home,
        socket,
        base: status.trunk,
        checkout,
        unsettled: [].into(),
    };
    let workspace = Workspace::create(root, marker, &status.branch, &agent, &objects)?;
    let root = workspace.root.to_string_lossy();
    if receipt.decision.outcome == Outcome::Escalate {
        app.output
            .aside("note", format!("the workspace works once the session is approved: {root}"));
    }
    let done = format!(
        "started {session} for {agent}, for {}\nnext: cd {}",
        span(ttl.into()),
        quoted(&root)
    );
    app.report(
        &op,
        &receipt,
        json!({ "session": session, "agent": agent, "workspace": root }),
        &done,
    )
}

fn free_folder(path: &Path) -> Result<PathBuf> {
    if path.exists() && !path.read_dir().is_ok_and(|mut files| files.next().is_none()) {
        return Err(Exit::Usage
            .because(format!("{} is in use", path.display()))
            .hint("give --workspace a folder that is empty or does not exist"));
    }
    let path = std::path::absolute(path).at(path)?;
    let parent = path.parent().and_then(|parent| parent.canonicalize().ok());
    Ok(parent
        .zip(path.file_name())
        .map_or_else(|| path.clone(), |(parent, name)| parent.join(name)))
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
