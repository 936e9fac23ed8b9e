//! How several commands show the same things, in text and in JSON.

use std::collections::BTreeSet;

use lonca_core::{Delta, Lease, Millis, Op, Request, Seq, Session, Stage, SymbolId};
use lonca_daemon::protocol::{Activity, QueueStatus, Status};
use lonca_store::FileDiff;
use serde_json::{Map, Value, json};

use crate::output::{counted, listed, span};

/// What an operation asks for, in a few words.
pub fn op(op: &Op) -> String {
    match op {
        Op::ChangePropose(proposal) => proposal.intent.to_string(),
        Op::SessionStart(grant) => format!("start {} for {}", grant.session, grant.agent),
        Op::SessionEnd { session } | Op::SessionIsolate { session } => {
            format!("{} of {session}", op.name())
        }
        Op::LeaseAcquire(request) => {
            format!("lease {}", listed(request.items.iter().map(|it| &it.symbol)))
        }
        Op::LeaseRelease { symbols } => format!("release {}", listed(symbols)),
        Op::ChangeWithdraw { change } => format!("withdraw change {change}"),
        Op::HumanEnroll { name, key } => format!("enrol {name} with {key}"),
        Op::PolicyUpdate(update) => format!("replace the policy of entry {}", update.replaces),
        _ => op.name(),
    }
}

pub fn request((seq, request): (&Seq, &Request), now: Millis) -> String {
    let waited = span(now.since(request.since_ms));
    let mut text = format!("#{seq} {}: {} (for {waited})\n", request.actor, op(&request.op));
    if let Some((_, facts)) = request.change() {
        text += &format!("    {}\n", size(&facts.delta));
    }
    if let Op::PolicyUpdate(_) = request.op {
        text += &format!("    `lonca explain {seq}` shows the diff\n");
    }
    if request.stage == Stage::Pending {
        text += &format!("    {}\n", listed(&request.reasons));
    }
    if request.held_by.is_some() {
        text += "    held until trunk is green\n";
    }
    if !request.approvers.is_empty() {
        text += &format!("    approved by {}\n", listed(&request.approvers));
    }
    text
}

/// What the merge queue is doing, a line for each thing.
pub fn queue(QueueStatus { activity, red_trunk, error }: &QueueStatus) -> String {
    let mut text = String::new();
    if let Some(Activity { changes, check, attempt, .. }) = activity {
        let with =
            if changes.is_empty() { String::new() } else { format!(" with {}", listed(changes)) };
        let again = if *attempt > 1 { format!(", attempt {attempt}") } else { String::new() };
        text += &format!("running {check} on trunk{with}{again}\n");
    }
    text.extend(error.iter().map(|error| format!("the checks could not be run: {error}\n")));
    if red_trunk.is_some() {
        text +=
            "trunk is red, and only a change that fixes it lands; `lonca check` tries it again\n";
    }
    text
}

pub fn request_json((seq, request): (&Seq, &Request)) -> Value {
    json!({
        "seq": seq,
        "hash": request.entry,
        "actor": request.actor,
        "op": request.op,
        "since_ms": request.since_ms,
        "reasons": request.reasons,
        "approvals_needed": request.approvals_needed(),
        "approvers": request.approvers,
        "held": request.held_by.is_some(),
    })
}

pub fn session(session: &Session, now: Millis) -> String {
    let grant = &session.grant;
    let mut parts = vec![session.observation.to_string()];
    parts.push(match standing(session, now) {
        "running" => format!("{} left", span(session.until_ms.since(now))),
        over => over.to_owned(),
    });
    parts.extend(session.tainted_by.as_ref().map(|source| format!("tainted by {source}")));
    parts.extend(grant.paths.as_ref().map(|paths| format!("only {}", paths.globs().join(" "))));
    let task = grant.task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
    format!("{}/{} ({}){task}", grant.agent, grant.session, parts.join(", "))
}

pub fn session_json(session: &Session, now: Millis) -> Value {
    let grant = &session.grant;
    json!({
        "session": grant.session,
        "agent": grant.agent,
        "task": grant.task,
        "paths": grant.paths,
        "ops": grant.ops,
        "harness": grant.harness,
        "state": standing(session, now),
        "until_ms": session.until_ms,
        "observation": session.observation,
        "tainted_by": session.tainted_by,
        "denials": session.denials,
    })
}

fn standing(session: &Session, now: Millis) -> &'static str {
    match (session.is_live(now), session.ended) {
        (true, _) => "running",
        (false, true) => "ended",
        (false, false) => "expired",
    }
}

pub fn lease((symbol, lease): (&SymbolId, &Lease), status: &Status) -> String {
    let agent = status.sessions.get(&lease.session).map_or("", |it| it.grant.agent.as_str());
    let left = span(lease.until_ms.since(status.time_ms));
    format!("{symbol}  {agent}/{} ({left} left): {}", lease.session, lease.intent)
}

pub fn lease_json((symbol, lease): (&SymbolId, &Lease)) -> Value {
    let Lease { session, set, kind, intent, until_ms, .. } = lease;
    json!({ "symbol": symbol, "session": session, "set": set, "kind": kind, "intent": intent, "until_ms": until_ms })
}

fn size(delta: &Delta) -> String {
    format!(
        "{}, +{} -{}",
        counted(delta.files.len(), "file"),
        delta.lines_added,
        delta.lines_removed
    )
}

pub fn delta(delta: &Delta) -> String {
    if delta.files.is_empty() {
        return "no change\n".to_owned();
    }
    let mut text = size(delta) + "\n";
    let claim = delta.claim();
    let lists: [(&str, &BTreeSet<SymbolId>); 6] = [
        ("edits", &delta.edits),
        ("adds", &claim.adds),
        ("deletes", &claim.deletes),
        ("changes the signature of", &delta.signature_changes),
        ("deletes the test", &delta.tests_deleted),
        ("skips the test", &delta.tests_skipped),
    ];
    for (verb, symbols) in lists {
        text.extend(symbols.iter().map(|symbol| format!("  {verb} {symbol}\n")));
    }
    text.extend(
        delta.conflict_markers.iter().map(|path| format!("  leaves conflict markers in {path}\n")),
    );
    text
}

pub fn delta_json(delta: &Delta) -> Map<String, Value> {
    let Value::Object(mut fields) = json!(delta) else { return Map::new() };
    let files = delta.files.iter().map(|(path, change)| json!({ "path": path, "change": change }));
    fields.insert("files".into(), files.collect());
    fields
}

pub fn patch(diff: &[FileDiff]) -> String {
    diff.iter().map(|file| format!("\n=== {} {}\n{}", file.change, file.path, file.hunks)).collect()
}
