//! Sessions: a new one, the list, and the history of one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lonca_core::{Entry, Grant, Outcome};
use lonca_daemon::protocol::{Change, Fate, Status};
use serde_json::json;

use super::{change, describe};
use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed, quoted, span};
use crate::client::repo::Decided;
use crate::view::advice::Audience;
use crate::workspace::Workspace;

pub struct SessionHistory {
    /// The entry that started the session.
    pub start: Entry,
    pub grant: Grant,
    pub status: Status,
    /// The entries that the session asked for.
    pub own: Vec<Entry>,
    /// What became of each proposal among them.
    pub changes: Vec<Change>,
}

pub struct OpenedSession {
    pub decided: Decided,
    pub grant: Grant,
    /// `None` if the session was denied.
    pub workspace: Option<Workspace>,
    /// The script that starts its harness, if one was written.
    pub script: Option<PathBuf>,
}

pub fn opened(
    audience: &Audience,
    OpenedSession { decided, grant, workspace, script }: &OpenedSession,
) -> Rendered {
    let Some(workspace) = workspace else { return audience.refusal(decided) };
    let (root, session, agent) = (workspace.root.to_string_lossy(), grant.session, &grant.agent);
    let script = script.as_ref().map(|script| script.display().to_string());
    let next = script.as_ref().map_or_else(|| format!("cd {}", quoted(&root)), quoted);
    let done = format!("started {session} for {agent}, for {}\nnext: {next}", span(grant.ttl_ms));
    audience.decision(
        decided,
        json!({ "session": session, "agent": agent, "workspace": root, "launch": script }),
        &done,
    )
}

pub fn list(status: &Status) -> Rendered {
    let lines: String =
        status.sessions.values().map(|it| describe::session(it, status.time_ms) + "\n").collect();
    let sessions: Vec<_> =
        status.sessions.values().map(|it| describe::session_json(it, status.time_ms)).collect();
    Rendered::new(sessions, if lines.is_empty() { "no sessions" } else { &lines })
}

pub fn history(
    audience: &Audience,
    SessionHistory { start, grant, status, own, changes: found }: &SessionHistory,
) -> Rendered {
    let id = grant.session;
    let session = status.sessions.get(&id);
    let own = || own.iter();

    let mut allowed: Vec<String> = describe::limits(&grant.limits).collect();
    if allowed.is_empty() {
        allowed.push("all that the policy allows".to_owned());
    }
    let lifetime = humantime::format_duration(Duration::from(grant.ttl_ms));
    allowed.push(format!("for {lifetime} at most, by {} in entry {}", start.actor, start.seq));

    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    own().for_each(|entry| *counts.entry(entry.op.name()).or_default() += 1);
    let stopped: Vec<&Entry> =
        own().filter(|entry| entry.decision.outcome != Outcome::Allow).collect();
    let mut tried = vec![listed(counts.iter().map(|(op, count)| format!("{count} {op}")))];
    tried.extend(
        stopped.iter().map(|it| format!("#{} {}: {}", it.seq, describe::op(&it.op), it.decision)),
    );

    let (mut changes, mut landed, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for (entry, found) in own().filter(|entry| entry.op.proposal().is_some()).zip(found) {
        let (fate, intent) = (change::fate(audience, found), describe::op(&entry.op));
        let line = format!("#{} {intent}: {}", entry.seq, fate.lines().next().unwrap_or_default());
        let delta =
            entry.facts.as_ref().and_then(|facts| facts.proposal()).map(|facts| &facts.delta);
        if matches!(found.fate, Fate::Landed { .. }) {
            landed.push(
                format!("{line}\n{}", indented(&delta.map(describe::delta).unwrap_or_default(), 2))
                    .trim_end()
                    .to_owned(),
            );
        } else {
            others.push(line);
        }
        changes.push(json!({
            "change": entry.seq, "intent": intent, "fate": found.fate,
            "facts": delta.map(describe::delta_json),
        }));
    }

    let mut text = session
        .map_or(format!("{}/{id}", grant.agent), |it| describe::session(it, status.time_ms))
        + "\n";
    for (title, lines) in
        [("was allowed", allowed), ("tried", tried), ("landed", landed), ("did not land", others)]
    {
        let lines =
            Some(lines.join("\n")).filter(|it| !it.is_empty()).unwrap_or("nothing".to_owned());
        text += &format!("\n{title}:\n{}", indented(&lines, 2));
    }
    let as_json = |Entry { seq, op, decision, .. }: &Entry| {
        json!({
            "seq": seq, "op": op.name(), "outcome": decision.outcome, "reasons": decision.reasons,
        })
    };
    let stopped: Vec<_> = stopped.into_iter().map(as_json).collect();
    let value = json!({
        "session": id, "grant": grant, "granted_by": start.actor,
        "now": session.map(|it| describe::session_json(it, status.time_ms)),
        "requests": counts, "stopped": stopped, "changes": changes,
    });
    Rendered::new(value, text)
}
