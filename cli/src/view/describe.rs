//! How several commands show the same things, in text and in JSON.

use std::collections::BTreeSet;
use std::fmt::Display;

use lonca_core::{
    Delta, Holding, Interest, Lease, Limits, Line, Millis, Name, Observation, Op, Reason, Request,
    Seq, Session, Stage, Step, SymbolId,
};
use lonca_daemon::protocol::{Activity, QueueStatus, Status};
use lonca_store::FileDiff;
use serde_json::{Map, Value, json};

use crate::base::text::{counted, listed, quoted, span, words};

/// What an operation asks for, in a few words.
pub fn op(op: &Op) -> String {
    match op {
        Op::ChangePropose(proposal) => proposal.intent.to_string(),
        Op::SessionStart(grant) | Op::CapAttenuate(grant) => {
            format!("start {} for {}", grant.session, grant.agent)
        }
        Op::SessionEnd { session } | Op::SessionIsolate { session } | Op::CapRevoke { session } => {
            format!("{} of {session}", op.name())
        }
        Op::LeaseAcquire(request) | Op::LeaseInterest(request) => {
            format!("lease {}", listed(request.items.iter().map(|it| &it.symbol)))
        }
        Op::LeaseRelease { symbols } => format!("release {}", listed(symbols)),
        Op::Negotiate(it) => match it.step {
            Step::Ask => format!("ask for {}", listed(&it.symbols)),
            Step::Give => format!("hand over {}", listed(&it.symbols)),
            Step::Decline => format!("keep {}", listed(&it.symbols)),
        },
        Op::ChangeWithdraw { change } => format!("withdraw change {change}"),
        Op::TestQuarantine { test, lift: false } => format!("quarantine the test {test}"),
        Op::TestQuarantine { test, lift: true } => {
            format!("lift the quarantine of the test {test}")
        }
        Op::ChangeRetry { change } => format!("retry change {change}"),
        Op::ChangeHold { change } => format!("hold change {change} until trunk is green"),
        Op::ChangePark { change, cause } => format!("park change {change}: {cause}"),
        Op::RefUnmediated { name, .. } => format!("somebody else moved {name}"),
        Op::HumanEnroll { name, key } => format!("enrol {name} with {key}"),
        Op::PolicyUpdate(update) => format!("replace the policy of entry {}", update.replaces),
        Op::FormatUpgrade(it) if it.cosignatures.is_empty() => format!("go to {}", it.format),
        Op::FormatUpgrade(it) => {
            format!("go to {}, signed also by {}", it.format, listed(it.cosignatures.keys()))
        }
        Op::ServerAuthorize { name, key, role } => format!("let {name} in as a {role}, with {key}"),
        Op::ServerRevoke { name } => format!("take the role of {name} away"),
        Op::HumanRevoke { name } => format!("revoke {name}"),
        Op::HumanRotate { key } | Op::HumanRecover { key } => {
            format!("sign with {key} from now on")
        }
        Op::HumanRecoveryKey { key } => format!("let {key} replace their key"),
        Op::DaemonRotate { key } | Op::DaemonRecover { key } => format!("have {key} sign the log"),
        Op::ImportExternal { proposal, .. } => proposal.intent.to_string(),
        Op::ChangeIntegrate(it) => {
            format!("land change {}", listed(it.changes.iter().map(|it| it.change)))
        }
        Op::ChangeCheck { integration, caveat } => {
            let caveat = caveat.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            format!(
                "check change {}{caveat}",
                listed(integration.changes.iter().map(|it| it.change))
            )
        }
        Op::ChangeReturn { request, text, .. } => {
            format!("reject #{request}: {}", Line::flatten(text.as_str()))
        }
        Op::Approve { request, entry } => format!("approve #{request}, as of the entry {entry}"),
        Op::Reject { request, message, .. } => format!("reject #{request}: {message}"),
        Op::SessionTaint { session, source } => format!("{source} entered {session}"),
        Op::Freeze { message } => format!("stop all work: {message}"),
        Op::Redact { entry, .. } => format!("redact entry {entry}"),
        Op::BridgePush { remote, branch: None } => format!("push the log to {remote}"),
        Op::BridgePush { remote, branch: Some(it) } => {
            format!("push change {} to {} of {remote}", listed(&it.changes), it.name)
        }
        Op::TaskSuggest { task } => format!("add the task: {}", task.title),
        Op::TaskAdd { tasks } => match &tasks[..] {
            [task] => format!("add the task: {}", task.title),
            _ => format!("add {}", counted(tasks.len(), "task")),
        },
        Op::TaskStart { task, grant } => format!("start {} for task {task}", grant.session),
        Op::TaskEnd(it) => format!("the run of task {} has ended: {}", it.task, it.ending),
        Op::TaskRetry { task } => format!("retry task {task}"),
        Op::TaskCancel { task, .. } => format!("cancel task {task}"),
        Op::WorkerEnroll(it) => format!("let a worker run {} on the tasks", it.program),
        Op::WorkerRetire { workers, .. } => format!("retire worker {}", listed(workers)),
        Op::RepoInit(genesis) => format!("create {} at {}", genesis.name, genesis.trunk),
        _ => op.name(),
    }
}

pub fn request((seq, request): (&Seq, &Request), status: &Status) -> String {
    let waited = span(status.time_ms.since(request.since_ms));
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
    text.extend(taint(request, status).map(|line| format!("    {line}\n")));
    if request.held_by.is_some() {
        text += "    held until trunk is green\n";
    }
    if !request.approvers.is_empty() {
        text += &format!("    approved by {}\n", listed(&request.approvers));
    }
    text
}

/// Who a change waits for, if that is the reason.
pub fn holder(reason: &Reason, status: &Status) -> Option<String> {
    let Reason::InLine(Holding { symbol, session, intent }) = reason else { return None };
    let agent = status.sessions.get(session).map_or("", |it| it.grant.agent.as_str());
    Some(format!("in line for {symbol}, behind {agent}/{session}: {intent}\n"))
}

/// What tainted the session of a request that waits for that reason, and how to trust it.
pub fn taint(request: &Request, status: &Status) -> Option<String> {
    let session = status.sessions.get(&request.actor.session()?)?;
    let source = session
        .tainted_by
        .as_ref()
        .filter(|_| request.reasons.contains(&Reason::TaintedSession))?;
    Some(format!(
        "tainted by {source}; `lonca policy trust {}` trusts that from now on",
        quoted(source)
    ))
}

/// The command that resumes a session's workspace, in a sandbox if that session had one.
pub fn resume(target: impl Display, session: Option<&Session>) -> String {
    match session.filter(|it| it.observation == Observation::Isolated) {
        Some(session) => {
            let command = session.grant.harness.as_ref().map_or("COMMAND", Name::as_str);
            format!("lonca run --resume {target} {command}")
        }
        None => format!("lonca session start --resume {target}"),
    }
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
        "title": op(&request.op),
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
    parts.push(match state(session, now) {
        "running" => format!("{} left", span(session.until_ms.since(now))),
        over => over.to_owned(),
    });
    parts.extend(session.parent.map(|parent| format!("made by {parent}")));
    parts.extend(session.tainted_by.as_ref().map(|source| format!("tainted by {source}")));
    parts.extend(limits(&grant.limits));
    let task = grant.task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
    format!("{}/{} ({}){task}", grant.agent, grant.session, parts.join(", "))
}

pub fn limits(
    Limits { paths, symbols, ops, files, lines, rate, hold }: &Limits,
) -> impl Iterator<Item = String> {
    [
        paths.as_ref().map(|paths| format!("only {}", paths.globs().join(" "))),
        symbols.as_ref().map(|symbols| format!("only {}", words(symbols))),
        ops.as_ref().map(|ops| format!("only {}", words(ops))),
        files.map(|files| format!("{} a change", counted(files as usize, "file"))),
        lines.map(|lines| format!("{} a change", counted(lines as usize, "line"))),
        rate.map(|rate| format!("{} a minute", counted(rate as usize, "request"))),
        hold.then(|| "every change waits for review".to_owned()),
    ]
    .into_iter()
    .flatten()
}

pub fn session_json(session: &Session, now: Millis) -> Value {
    let grant = &session.grant;
    json!({
        "session": grant.session,
        "agent": grant.agent,
        "task": grant.task,
        "limits": grant.limits,
        "harness": grant.harness,
        "parent": session.parent,
        "resumes": grant.resumes,
        "state": state(session, now),
        "until_ms": session.until_ms,
        "observation": session.observation,
        "tainted_by": session.tainted_by,
        "denials": session.denials,
    })
}

fn state(session: &Session, now: Millis) -> &'static str {
    match session {
        _ if session.is_live(now) => "running",
        Session { revoked: true, .. } => "revoked",
        Session { ended: true, .. } => "ended",
        _ => "expired",
    }
}

/// A line for each lease, and for each session that waits.
pub fn leases(status: &Status) -> String {
    let who =
        |id| format!("{}/{id}", status.sessions.get(&id).map_or("", |it| it.grant.agent.as_str()));
    let leased = status.leases.iter().map(|(symbol, lease)| {
        let left = span(lease.until_ms.since(status.time_ms));
        format!("{symbol}  {} ({left} left): {}\n", who(lease.session), lease.intent)
    });
    let awaited = status.interests.iter().map(|Interest { session, request, since_ms, .. }| {
        let waited = span(status.time_ms.since(*since_ms));
        format!(
            "in line: {}  {} (for {waited}): {}\n",
            listed(request.symbols()),
            who(*session),
            request.intent
        )
    });
    leased.chain(awaited).collect()
}

pub fn leases_json(status: &Status) -> Vec<Value> {
    let lease =
        |(symbol, Lease { session, set, kind, intent, until_ms, .. }): (&SymbolId, &Lease)| {
            let waiting: Vec<_> = status
                .interests
                .iter()
                .filter(|it| it.request.wants(symbol))
                .map(|it| it.session)
                .collect();
            let agent = status.sessions.get(session).map(|it| &it.grant.agent);
            json!({
                "symbol": symbol, "session": session, "agent": agent, "set": set, "kind": kind,
                "intent": intent, "until_ms": until_ms, "waiting": waiting,
            })
        };
    status.leases.iter().map(lease).collect()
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
