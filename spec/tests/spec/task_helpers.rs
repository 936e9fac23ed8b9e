//! The operations and logs from which the tests of tasks are made.

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, daemon, grant};
use crate::format_2::{append, delta, files, log_with, unsigned, update};
use crate::log::{Key, Log, OPEN_POLICY};

pub const SECOND: &str = "ses_0000000000000002";
pub const THIRD: &str = "ses_0000000000000003";
pub const CONFIG: &str =
    "escalate.unobserved_sessions = false\nverification.test = 'test'\ntaint.trusted = ['wiki']";
pub const SUGGESTED: [&str; 2] = ["suggested_task", "approvals=1"];
pub const RECOVERY_KEY: Key = Key::Plain(100);
/// The worker and the task of [`ready`].
pub const WORKER: usize = 1;
pub const TASK: usize = 2;

/// `object`, with these fields set.
pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn task(fields: Value) -> Value {
    let plain = json!({
        "title": "fix", "text": "Fix it.\n", "key": null, "source": null, "agent": null,
        "limits": grant(FIRST)["limits"], "ttl_ms": null, "after": [], "after_items": [],
    });
    with(plain, fields)
}

pub fn add(tasks: &[Value]) -> Value {
    json!({"op": "task.add", "tasks": tasks})
}

pub fn suggest() -> Value {
    json!({"op": "task.suggest", "task": task(json!({}))})
}

pub fn begin(id: impl Into<Value>, session: &str, fields: Value) -> Value {
    let mut grant = with(with(grant(session), json!({"task": "fix"})), fields);
    grant.as_object_mut().unwrap().remove("op");
    json!({"op": "task.start", "task": id.into(), "grant": grant})
}

pub fn end(session: &str, ending: &str) -> Value {
    json!({
        "op": "task.end", "task": TASK, "session": session, "ending": ending, "detail": "",
        "cost": null,
    })
}

pub fn retry(id: impl Into<Value>) -> Value {
    json!({"op": "task.retry", "task": id.into()})
}

pub fn cancel(id: impl Into<Value>, skip: bool) -> Value {
    json!({"op": "task.cancel", "task": id.into(), "skip": skip})
}

pub fn enroll(isolates: bool) -> Value {
    json!({
        "op": "worker.enroll", "token_hash": "3".repeat(64), "program": "bot", "harness": "hooked",
        "isolates": isolates, "attempts": 2,
    })
}

pub fn retire(workers: &[usize]) -> Value {
    json!({"op": "worker.retire", "workers": workers, "cause": "done"})
}

pub fn approve(log: &Log, request: usize) -> Value {
    json!({"op": "approve", "request": request, "entry": log.hash(request)})
}

pub fn worker(seq: usize) -> Value {
    json!({"kind": "worker", "worker": seq})
}

pub fn outcome(reasons: &[&str]) -> &'static str {
    match reasons.last() {
        None | Some(&"released") => "allow",
        Some(last) if last.starts_with("approvals=") => "escalate",
        Some(_) => "deny",
    }
}

/// Appends a request of the human that gets these reasons, and returns its seq.
pub fn sign(log: &mut Log, op: Value, reasons: &[&str]) -> usize {
    append(log, op, outcome(reasons), reasons);
    log.next_seq() - 1
}

/// The same for an actor that does not sign.
pub fn ask(log: &mut Log, actor: Value, op: Value, reasons: &[&str]) -> usize {
    log.step(&unsigned(log, actor, op, outcome(reasons), reasons)).unwrap();
    log.next_seq() - 1
}

pub fn work(log: &mut Log, op: Value, reasons: &[&str]) {
    ask(log, worker(WORKER), op, reasons);
}

/// A log with a worker that has two attempts, and an open task with these fields.
pub fn ready(fields: Value) -> Log {
    let mut log = log_with(2, CONFIG, OPEN_POLICY);
    sign(&mut log, enroll(false), &[]);
    sign(&mut log, add(&[task(fields)]), &[]);
    log
}

pub fn running(fields: Value) -> Log {
    let mut log = ready(fields);
    work(&mut log, begin(TASK, FIRST, json!({})), &[]);
    log
}

pub fn set_rule(log: &mut Log, annotation: &str, action: &str, condition: &str) {
    let policy = format!(
        r#"{OPEN_POLICY} @id("rule") {annotation}
        forbid(principal, action == Lonca::Action::"{action}", resource) when {{ {condition} }};"#
    );
    sign(log, update(files(CONFIG, &policy), 0), &[]);
}

/// Shows the phase by a request that it refuses.
pub fn assert_phase(log: &mut Log, id: impl Into<Value>, phase: &str) {
    let reason = format!("task_is:{phase}");
    if phase == "running" {
        sign(log, retry(id), &[&reason]);
    } else {
        let prober = sign(log, enroll(false), &[]);
        let op = with(end(FIRST, "clean"), json!({"task": id.into()}));
        ask(log, worker(prober), op, &[&reason]);
    }
}

pub fn assert_retired(log: &mut Log, seq: usize) {
    sign(log, retire(&[seq]), &[&format!("no_such_worker:{seq}")]);
}

pub fn propose(log: &mut Log, session: &str, reasons: &[&str]) -> usize {
    let lease = json!({
        "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": 60_000,
        "items": [{"kind": "edit", "symbol": "a.rs#<file>"}],
    });
    ask(log, agent(session), lease, &[]);
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": ["a.rs#<file>"]},
    });
    let mut entry = unsigned(log, agent(session), op, outcome(reasons), reasons);
    entry["facts"] = json!({
        "of": "proposal", "engine": 2, "base_on_trunk": reasons != ["unknown_base"],
        "delta": delta("a.rs"), "brings_commits": false, "undoes": [], "affected": [],
    });
    log.step(&entry).unwrap();
    log.next_seq() - 1
}

pub fn integrate(log: &mut Log, change: usize, passes: bool) {
    let (commit, tree) = ("1".repeat(40), "4".repeat(40));
    let op = json!({
        "op": "change.integrate", "parent": commit,
        "changes": [{"change": change, "commit": commit}],
    });
    let merge = json!({
        "result": "clean", "change": change, "tree": tree, "commit": commit,
        "delta": delta("a.rs"), "follows_rename": false,
    });
    let reasons = if passes { &[][..] } else { &["check_failed:test"][..] };
    let mut entry = unsigned(log, daemon(), op, outcome(reasons), reasons);
    entry["facts"] = json!({"of": "integration", "engine": 2, "merges": [merge]});
    entry["evidence"] = json!([{
        "check": "test", "tree": tree, "command": "test", "exit": i32::from(!passes),
        "sandbox": "none",
    }]);
    log.step(&entry).unwrap();
}

/// A log whose task follows a change, which waits for a human if `is_pending`.
pub fn proposed(is_pending: bool) -> (Log, usize) {
    let mut log = running(json!({"source": if is_pending { "web" } else { "wiki" }}));
    let reasons = if is_pending { &["tainted_session", "approvals=1"][..] } else { &[][..] };
    let change = propose(&mut log, FIRST, reasons);
    work(&mut log, end(FIRST, "proposed"), &[]);
    assert_phase(&mut log, TASK, "proposed");
    (log, change)
}

pub fn set_recovery_key(log: &mut Log) {
    sign(log, json!({"op": "human.recovery_key", "key": RECOVERY_KEY.public()}), &[]);
}

pub fn recover(log: &mut Log, next: Key) {
    log.key = RECOVERY_KEY;
    sign(log, json!({"op": "human.recover", "key": next.public()}), &[]);
    log.key = next;
}

pub fn operations() -> [Value; 8] {
    [
        add(&[task(json!({}))]),
        suggest(),
        begin(TASK, FIRST, json!({})),
        end(FIRST, "clean"),
        retry(TASK),
        cancel(TASK, false),
        enroll(false),
        retire(&[WORKER]),
    ]
}
