//! `lonca status`.

use std::fmt;

use lonca_core::{Line, Name, Observation, Seq, Session, SessionId, Stage};
use lonca_daemon::protocol::{Fate, Hello, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::{change, describe};
use crate::app::App;
use crate::failure::Result;
use crate::hardened;
use crate::output::{indented, listed};
use crate::workspace::{Marker, Register};

pub fn run(app: &mut App) -> Result {
    let (text, value) = survey(app)?;
    app.output.result(value, text)
}

/// How things stand, as text and as JSON.
pub fn survey(app: &mut App) -> Result<(String, Value)> {
    let (repo, status) = (app.repo()?, app.status_of_all()?);
    // The daemon is asked, since inside a sandbox no other can be started.
    let greeting = app.link.call(&Hello { probe: !status.checks.is_empty() })?;
    let (mode, meaning) = hardened::mode(greeting.is_hardened);
    let setbacks = setbacks(app, &status)?;
    let unproposed = unproposed(app, &status, &setbacks)?;
    let Status { id, entries, time_ms, branch, trunk, checks, humans, .. } = &status;
    let sessions = || status.sessions.values().filter(|session| session.is_live(*time_ms));
    let requests =
        |stage| status.requests.iter().filter(move |(_, request)| request.stage == stage);

    let shown_checks = if checks.is_empty() {
        "none, so changes land untested".to_owned()
    } else {
        let unconfined =
            greeting.no_sandbox.map(|cause| format!("\n          no sandbox: {cause}"));
        checks.join("; ") + &unconfined.unwrap_or_default()
    };
    let mut text = format!(
        "{repo}: at entry {}\n  trunk:  {branch} at {trunk}\n  checks: {shown_checks}\n  \
         humans: {}\n  mode:   {mode}: {meaning}\n",
        entries.saturating_sub(1),
        listed(humans.keys())
    );
    if let Some(why) = &status.frozen {
        let why = if why.as_str().is_empty() { "no reason was given" } else { why.as_str() };
        text += &format!("  FROZEN: {why}; a human runs `lonca unfreeze`\n");
    }
    if !status.has_key {
        text +=
            "  NO KEY: nothing can be logged until it is back, or `lonca daemon recover` is run\n";
    }
    let own = app.workspace.as_ref().map(|workspace| workspace.marker.clone());
    let sections: [(&str, String); 7] = [
        (
            "this workspace",
            own.as_ref().map(|it| workspace(app, it, &status)).transpose()?.unwrap_or_default(),
        ),
        (
            "waiting for a human",
            requests(Stage::Pending).map(|it| describe::request(it, &status)).collect(),
        ),
        ("did not land", setbacks.iter().map(Setback::to_string).collect()),
        ("never proposed", unproposed.iter().map(Unproposed::to_string).collect()),
        (
            "in the queue",
            requests(Stage::Queued).fold(describe::queue(&status.queue), |text, it| {
                text + &describe::request(it, &status)
            }),
        ),
        ("sessions", sessions().map(|it| describe::session(it, *time_ms) + "\n").collect()),
        ("leases", describe::leases(&status)),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n{title}:\n{}", indented(lines, 2));
    }

    let value = json!({
        "repo": repo,
        "id": id,
        "entries": entries,
        "branch": branch,
        "trunk": trunk,
        "checks": checks,
        "queue": status.queue,
        "mode": mode,
        "time_ms": time_ms,
        "frozen": status.frozen,
        "has_key": status.has_key,
        "setbacks": setbacks,
        "unproposed": unproposed,
        "humans": humans.keys().collect::<Vec<_>>(),
        "workspace": own.map(|it| json!({ "session": it.session, "base": it.base })),
        "pending": requests(Stage::Pending).map(describe::request_json).collect::<Vec<_>>(),
        "queued": requests(Stage::Queued).map(describe::request_json).collect::<Vec<_>>(),
        "sessions": sessions().map(|it| describe::session_json(it, *time_ms)).collect::<Vec<_>>(),
        "leases": describe::leases_json(&status),
    });
    Ok((text, value))
}

/// A workspace's last change, which failed, conflicted or was rejected.
#[derive(Serialize)]
struct Setback {
    change: Seq,
    agent: Name,
    session: SessionId,
    intent: String,
    cause: String,
    /// The command that goes on with it; `None` while its agent still runs.
    resume: Option<String>,
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { change, agent, session, intent, cause, resume } = self;
        let next = resume.as_deref().unwrap_or("its session still runs, and has been told");
        writeln!(f, "#{change} {agent}/{session}: {intent}\n    {cause}\n    {next}")
    }
}

fn setbacks(app: &mut App, status: &Status) -> Result<Vec<Setback>> {
    if app.workspace.is_some() {
        return Ok(Vec::new());
    }
    let (repo, mut setbacks) = (app.repo()?, Vec::new());
    let register = Register::of(&app.link.home, &repo);
    for (&id, session) in &status.sessions {
        let is_open = |seq: &Seq| {
            session.landed.is_none_or(|it| it.change != *seq) && !status.requests.contains_key(seq)
        };
        let Some(change) = session.proposed.filter(is_open) else { continue };
        // A workspace that was removed, or taken over, is not this session's to go on in.
        if !register.find(id).is_ok_and(|workspace| workspace.marker.session == id) {
            continue;
        }
        let found = change::fetch(app, change, false)?;
        let cause = match found.fate {
            Fate::Denied { reasons } => listed(&reasons),
            Fate::Rejected { message } => format!("rejected: {message}"),
            _ => continue,
        };
        let is_running =
            session.observation == Observation::Isolated && session.is_live(status.time_ms);
        setbacks.push(Setback {
            change,
            agent: session.grant.agent.clone(),
            session: id,
            intent: describe::op(&found.proposal.entry().op),
            cause,
            resume: (!is_running).then(|| describe::resume(change, Some(session))),
        });
    }
    setbacks.sort_by_key(|it| it.change);
    Ok(setbacks)
}

/// Edits that were there when `lonca run` ended, and that no proposal holds.
#[derive(Serialize)]
struct Unproposed {
    agent: Name,
    session: SessionId,
    task: Option<Line>,
    resume: String,
}

impl fmt::Display for Unproposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, session, task, resume } = self;
        let task = task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
        writeln!(f, "{agent}/{session}{task}\n    {resume}")
    }
}

fn unproposed(app: &mut App, status: &Status, setbacks: &[Setback]) -> Result<Vec<Unproposed>> {
    if app.workspace.is_some() {
        return Ok(Vec::new());
    }
    let repo = app.repo()?;
    let register = Register::of(&app.link.home, &repo);
    let has_left_work = |id: SessionId| {
        setbacks.iter().all(|it| it.session != id)
            && register
                .find(id)
                .is_ok_and(|it| it.marker.session == id && it.marker.left_by == Some(id))
    };
    let ended = status.sessions.iter().filter(|(id, it)| it.ended && has_left_work(**id));
    let describe = |(&id, session): (_, &Session)| Unproposed {
        agent: session.grant.agent.clone(),
        session: id,
        task: session.grant.task.clone(),
        resume: describe::resume(id, Some(session)),
    };
    Ok(ended.map(describe).collect())
}

fn workspace(app: &mut App, marker: &Marker, status: &Status) -> Result<String> {
    let session = status.sessions.get(&marker.session);
    let mut text = match session {
        Some(session) => describe::session(session, status.time_ms),
        None => format!("{}, which is not running", marker.session),
    };
    text += if marker.base == status.trunk {
        "\nat trunk\n"
    } else {
        "\nbehind trunk; `lonca sync` catches up\n"
    };
    if let Some(seq) = session.and_then(|session| session.proposed) {
        let last = change::fetch(app, seq, false)?;
        text += &format!("change {seq}: {}", change::fate(app, &last));
    }
    Ok(text)
}
