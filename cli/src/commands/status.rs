//! `lonca status`.

use lonca_core::Stage;
use lonca_daemon::protocol::Status;
use lonca_daemon::sandbox;
use serde_json::json;

use super::{change, describe};
use crate::app::App;
use crate::failure::Result;
use crate::output::{indented, listed};
use crate::workspace::Marker;

/// The protection that is in force.
pub const MODE: &str =
    "cooperative: an audit detects a write around the gate, and nothing prevents one";

pub fn run(app: &mut App) -> Result {
    let (repo, status) = (app.repo()?, app.status()?);
    let Status { id, entries, time_ms, branch, trunk, checks, humans, .. } = &status;
    let sessions = || status.sessions.values().filter(|session| session.is_live(*time_ms));
    let requests =
        |stage| status.requests.iter().filter(move |(_, request)| request.stage == stage);

    let shown_checks = if checks.is_empty() {
        "none, so changes land untested".to_owned()
    } else {
        let unconfined =
            sandbox::probe().err().map(|cause| format!("\n          no sandbox: {cause}"));
        checks.join("; ") + &unconfined.unwrap_or_default()
    };
    let mut text = format!(
        "{repo}: at entry {}\n  trunk:  {branch} at {trunk}\n  checks: {shown_checks}\n  \
         humans: {}\n  mode:   {MODE}\n",
        entries.saturating_sub(1),
        listed(humans.keys())
    );
    let own = app.workspace.as_ref().map(|workspace| workspace.marker.clone());
    let sections: [(&str, String); 5] = [
        (
            "this workspace",
            own.as_ref().map(|it| workspace(app, it, &status)).transpose()?.unwrap_or_default(),
        ),
        (
            "waiting for a human",
            requests(Stage::Pending).map(|it| describe::request(it, *time_ms)).collect(),
        ),
        (
            "in the queue",
            requests(Stage::Queued).fold(describe::queue(&status.queue), |text, it| {
                text + &describe::request(it, *time_ms)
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
        "mode": "cooperative",
        "humans": humans.keys().collect::<Vec<_>>(),
        "workspace": own.map(|it| json!({ "session": it.session, "base": it.base })),
        "pending": requests(Stage::Pending).map(describe::request_json).collect::<Vec<_>>(),
        "queued": requests(Stage::Queued).map(describe::request_json).collect::<Vec<_>>(),
        "sessions": sessions().map(|it| describe::session_json(it, *time_ms)).collect::<Vec<_>>(),
        "leases": describe::leases_json(&status),
    });
    app.output.result(value, text)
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
