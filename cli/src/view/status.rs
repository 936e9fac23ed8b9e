//! How things stand in a repository.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use lonca_core::{Line, Millis, Name, ObjectId, Reason, Seq, SessionId, Stage};
use lonca_daemon::protocol::{Change, Greeting, Status, Tests};
use serde::Serialize;
use serde_json::json;

use super::{change, describe, review, tests};
use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed};
use crate::client::hardened;
use crate::client::server::Server;
use crate::view::advice::Audience;
use crate::view::digest::Digest;
use crate::view::task::{TaskItem, TaskList};

pub struct Overview {
    pub repo: Name,
    pub status: Status,
    pub greeting: Greeting,
    pub server: Option<Server>,
    pub tests: Tests,
    /// Who each queued change waits for.
    pub line: BTreeMap<Seq, Vec<Reason>>,
    pub unchecked: BTreeSet<Seq>,
    pub failed_changes: Vec<FailedChange>,
    pub failed_runs: Vec<FailedRun>,
    pub unproposed: Vec<Unproposed>,
    pub tasks: TaskList,
    pub digest: Digest,
    /// The workspace that the command was run in.
    pub workspace: Option<OwnWorkspace>,
}

pub struct OwnWorkspace {
    pub session: SessionId,
    pub base: ObjectId,
    pub is_at_trunk: bool,
    pub last_change: Option<Change>,
}

pub fn render(audience: &Audience, overview: Overview) -> Rendered {
    let Overview {
        repo,
        status,
        greeting,
        server,
        tests,
        line,
        unchecked,
        failed_changes,
        failed_runs,
        unproposed,
        tasks,
        digest,
        workspace: own,
    } = overview;
    let (mode, meaning) = hardened::mode(greeting.is_hardened);
    let Status { id, entries, time_ms, branch, trunk, checks, humans, .. } = &status;
    let sessions = || status.sessions.values().filter(|session| session.is_live(*time_ms));
    let requests =
        |stage| status.requests.iter().filter(move |(_, request)| request.stage == stage);

    let shown_checks = if checks.is_empty() {
        "none, so changes land untested".to_owned()
    } else {
        let no_sandbox =
            greeting.no_sandbox.map(|cause| format!("\n          no sandbox: {cause}"));
        checks.join("; ") + &no_sandbox.unwrap_or_default()
    };
    let mut text = digest.text(*time_ms)
        + &format!(
            "{repo}: at entry {}\n  trunk:  {branch} at {trunk}\n  checks: {shown_checks}\n  \
         humans: {}\n  mode:   {mode}: {meaning}\n",
            entries.saturating_sub(1),
            listed(humans.keys())
        );
    text.extend(server.iter().map(|server| format!("  server: {server}\n")));
    if let Some(why) = &status.frozen {
        let why = if why.as_str().is_empty() { "no reason was given" } else { why.as_str() };
        text += &format!("  FROZEN: {why}; a human runs `lonca unfreeze`\n");
    }
    if !status.has_key {
        text +=
            "  NO KEY: nothing can be logged until it is back, or `lonca daemon recover` is run\n";
    }

    let sections: [(&str, String); 11] = [
        (
            "this workspace",
            own.as_ref().map(|it| this_workspace(audience, it, &status)).unwrap_or_default(),
        ),
        (
            "waiting for a human",
            requests(Stage::Pending).map(|it| review::listing(it, &status, &unchecked)).collect(),
        ),
        ("did not land", failed_changes.iter().map(FailedChange::to_string).collect()),
        ("tasks", tasks.section()),
        ("ended badly", failed_runs.iter().map(FailedRun::to_string).collect()),
        ("never proposed", unproposed.iter().map(Unproposed::to_string).collect()),
        (
            "in the queue",
            requests(Stage::Queued).fold(describe::queue(&status.queue), |text, it| {
                let ahead = line.get(it.0).into_iter().flatten();
                let ahead = ahead.filter_map(|reason| describe::holder(reason, &status));
                text + &describe::request(it, &status) + &indented(&String::from_iter(ahead), 4)
            }),
        ),
        ("flaky tests", tests::flaky(&tests)),
        ("tests in quarantine", tests::quarantined(&tests)),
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
        "in_line": line,
        "flaky": tests.flaky,
        "quarantine": tests.quarantine,
        "mode": mode,
        "server": server,
        "time_ms": time_ms,
        "frozen": status.frozen,
        "has_key": status.has_key,
        "setbacks": failed_changes,
        "unproposed": unproposed,
        "failed_runs": failed_runs,
        "tasks": tasks.items.iter().map(TaskItem::json).collect::<Vec<_>>(),
        "workers": tasks.workers,
        "since_last_look": digest,
        "humans": humans.keys().collect::<Vec<_>>(),
        "workspace": own.map(|it| json!({ "session": it.session, "base": it.base })),
        "pending": requests(Stage::Pending).map(|it| review::listing_json(it, &unchecked)).collect::<Vec<_>>(),
        "queued": requests(Stage::Queued).map(describe::request_json).collect::<Vec<_>>(),
        "sessions": sessions().map(|it| describe::session_json(it, *time_ms)).collect::<Vec<_>>(),
        "leases": describe::leases_json(&status),
    });
    Rendered::new(value, text)
}

fn this_workspace(audience: &Audience, own: &OwnWorkspace, status: &Status) -> String {
    let mut text = match status.sessions.get(&own.session) {
        Some(session) => describe::session(session, status.time_ms),
        None => format!("{}, which is not running", own.session),
    };
    text +=
        if own.is_at_trunk { "\nat trunk\n" } else { "\nbehind trunk; `lonca sync` catches up\n" };
    if let Some(last) = &own.last_change {
        text += &format!("change {}: {}", last.proposal.entry().seq, change::fate(audience, last));
    }
    text
}

/// A workspace's last change, which failed, conflicted or was rejected.
#[derive(Serialize)]
pub struct FailedChange {
    pub change: Seq,
    pub agent: Name,
    pub session: SessionId,
    pub intent: String,
    pub cause: String,
    /// The entry that ended it.
    #[serde(skip)]
    pub closed_by: Seq,
    /// The command that resumes it; `None` while its agent still runs.
    pub resume: Option<String>,
}

impl fmt::Display for FailedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { change, agent, session, intent, cause, resume, .. } = self;
        let next = resume.as_deref().unwrap_or("its session still runs, and has been told");
        writeln!(f, "#{change} {agent}/{session}: {intent}\n    {cause}\n    {next}")
    }
}

/// A `lonca run` whose agent crashed or was ended, and whose workspace has not been resumed.
#[derive(Serialize)]
pub struct FailedRun {
    pub agent: Name,
    pub session: SessionId,
    pub task: Option<Line>,
    pub cause: String,
    pub ended_ms: Millis,
    pub resume: String,
}

impl FailedRun {
    pub fn title(&self) -> String {
        let task = self.task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
        format!("{}/{}{task}", self.agent, self.session)
    }
}

impl fmt::Display for FailedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, cause, resume, .. } = self;
        writeln!(f, "{}\n    {cause}\n    lonca logs {session}, and {resume}", self.title())
    }
}

/// What a workspace whose session is over has, beside its last change.
#[derive(Serialize)]
pub struct Unproposed {
    pub agent: String,
    pub session: SessionId,
    pub task: Option<Line>,
    pub work: Vec<String>,
    pub resume: String,
}

impl fmt::Display for Unproposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, session, task, work, resume } = self;
        let task = task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
        writeln!(f, "{agent}/{session}{task}\n    {}\n    {resume}", work.join("\n    "))
    }
}
