//! `lonca session show`: what a session was allowed to do, what it tried, and what landed.

use std::collections::BTreeMap;
use std::time::Duration;

use lonca_core::{Entry, Op, Outcome, SessionId};
use lonca_daemon::protocol::{Fate, Filter};
use serde_json::json;

use super::{change, describe};
use crate::app::App;
use crate::failure::{Exit, Result};
use crate::output::{indented, listed};

pub fn run(app: &mut App, id: SessionId) -> Result {
    let entries = app.entries(Filter { session: Some(id), ..Filter::default() }, None)?;
    let start = entries.iter().find_map(|entry| match &entry.op {
        Op::SessionStart(grant) | Op::CapAttenuate(grant)
            if grant.session == id && entry.decision.outcome != Outcome::Deny =>
        {
            Some((entry, grant))
        }
        _ => None,
    });
    let (start, grant) = start.ok_or_else(|| {
        Exit::Trouble
            .because(format!("there is no session {id}"))
            .hint("`lonca log --op session.start` lists them all")
    })?;
    let status = app.status_of_all()?;
    let session = status.sessions.get(&id);
    let own = || entries.iter().filter(|entry| entry.actor.session() == Some(id));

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
    for entry in own().filter(|entry| entry.op.proposal().is_some()) {
        let found = change::fetch(app, entry.seq, false)?;
        let (fate, intent) = (change::fate(app, &found), describe::op(&entry.op));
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
        changes.push(json!({ "change": entry.seq, "intent": intent, "fate": found.fate, "facts": delta.map(describe::delta_json) }));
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
    let stopped: Vec<_> = stopped.iter().map(|it| json!({ "seq": it.seq, "op": it.op.name(), "outcome": it.decision.outcome, "reasons": it.decision.reasons })).collect();
    let value = json!({
        "session": id, "grant": grant, "granted_by": start.actor,
        "now": session.map(|it| describe::session_json(it, status.time_ms)),
        "requests": counts, "stopped": stopped, "changes": changes,
    });
    app.output.result(value, text)
}
