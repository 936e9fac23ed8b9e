//! What happens between a proposal and its landing.

use serde_json::{Value, json};

use crate::log::{Log, OPEN_POLICY};

pub const FIRST: &str = "ses_0000000000000001";
const SECOND: &str = "ses_0000000000000002";
const SYMBOL: &str = "a.rs#f";

pub fn agent(session: &str) -> Value {
    json!({"kind": "agent", "name": "bot", "session": session})
}

pub fn daemon() -> Value {
    json!({"kind": "daemon"})
}

/// Appends an allowed entry of an actor that does not sign.
fn allow(log: &mut Log, actor: Value, op: Value, facts: Value) {
    let mut entry = log.entry(op, "allow", &[]);
    entry["actor"] = actor;
    entry["human"] = Value::Null;
    entry["facts"] = facts;
    log.step(&entry).unwrap();
}

pub fn grant(session: &str) -> Value {
    let limits = json!({
        "paths": null, "symbols": null, "ops": null, "files": null, "lines": null, "rate": null,
        "hold": false,
    });
    json!({
        "op": "session.start", "session": session, "token_hash": "3".repeat(64), "agent": "bot",
        "task": null, "limits": limits, "ttl_ms": 60_000, "harness": "hooked",
        "harness_sandbox": false, "resumes": null,
    })
}

pub fn start(log: &mut Log, session: &str) {
    log.step(&log.entry(grant(session), "allow", &[])).unwrap();
}

pub fn observe(log: &mut Log, session: &str, seen: &[&str], unseen: &[&str]) {
    let op = json!({"op": "session.observe", "session": session, "seen": seen, "unseen": unseen});
    allow(log, daemon(), op, Value::Null);
}

fn acquire(log: &mut Log, session: &str) {
    let op = json!({
        "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": 60_000,
        "items": [{"kind": "edit", "symbol": SYMBOL}],
    });
    allow(log, agent(session), op, Value::Null);
}

fn release(log: &mut Log, session: &str) {
    allow(log, agent(session), json!({"op": "lease.release", "symbols": [SYMBOL]}), Value::Null);
}

fn delta() -> Value {
    json!({
        "files": [["a.rs", "modify"]], "lines_added": 1, "lines_removed": 1, "edits": [SYMBOL],
        "adds": [], "deletes": [], "signature_changes": [], "tests_deleted": [],
        "tests_skipped": [], "conflict_markers": [], "case_collisions": [],
    })
}

/// Appends a proposal that gets this answer, and returns its seq.
fn propose(log: &mut Log, session: &str, outcome: &str, reasons: &[&str]) -> usize {
    let seq = log.next_seq();
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": [SYMBOL]},
    });
    let mut entry = log.entry(op, outcome, reasons);
    entry["actor"] = agent(session);
    entry["human"] = Value::Null;
    entry["facts"] = json!({
        "of": "proposal", "engine": log.format, "base_on_trunk": true, "delta": delta(),
        "brings_commits": false, "undoes": [], "affected": [],
    });
    log.step(&entry).unwrap();
    seq
}

fn approve(log: &mut Log, change: usize, outcome: &str, reasons: &[&str]) {
    let op = json!({"op": "approve", "request": change, "entry": log.hash(change)});
    log.step(&log.entry(op, outcome, reasons)).unwrap();
}

fn land(log: &mut Log, change: usize) {
    let commit = "5".repeat(40);
    let op = json!({
        "op": "change.integrate", "parent": "1".repeat(40),
        "changes": [{"change": change, "commit": commit}],
    });
    let merge = json!({
        "result": "clean", "change": change, "tree": "4".repeat(40), "commit": commit,
        "delta": delta(), "follows_rename": false,
    });
    let facts = json!({"of": "integration", "engine": log.format, "merges": [merge]});
    allow(log, daemon(), op, facts);
}

#[test]
fn a_landing_clears_only_the_unseen_writes_that_came_before_its_proposal() {
    let unseen = ["unobserved_write:a.rs", "approvals=1"];
    for is_written_again in [false, true] {
        let mut log = Log::initialized();
        start(&mut log, FIRST);
        acquire(&mut log, FIRST);
        observe(&mut log, FIRST, &[], &["a.rs"]);
        let change = propose(&mut log, FIRST, "escalate", &unseen);
        approve(&mut log, change, "allow", &["released"]);
        if is_written_again {
            observe(&mut log, FIRST, &[], &["a.rs"]);
        }
        land(&mut log, change);
        observe(&mut log, FIRST, &["a.rs"], &[]);
        if is_written_again {
            propose(&mut log, FIRST, "escalate", &unseen);
        } else {
            propose(&mut log, FIRST, "allow", &[]);
        }
    }
}

#[test]
fn a_recheck_heeds_a_lease_but_not_another_waiting_change() {
    for is_still_leased in [false, true] {
        let mut log = Log::initialized();
        let files = json!({"config": "leases.pin_minutes = 0", "policy": OPEN_POLICY});
        let op = json!({"op": "policy.update", "files": files, "replaces": 0, "force": false});
        log.step(&log.entry(op, "allow", &[])).unwrap();
        start(&mut log, FIRST);
        acquire(&mut log, FIRST);
        let change = propose(&mut log, FIRST, "escalate", &["unobserved_session", "approvals=1"]);
        release(&mut log, FIRST);
        start(&mut log, SECOND);
        acquire(&mut log, SECOND);
        observe(&mut log, SECOND, &["a.rs"], &[]);
        propose(&mut log, SECOND, "allow", &[]);
        if is_still_leased {
            let held = format!("lease_held:{SYMBOL}:{SECOND}:edit");
            approve(&mut log, change, "deny", &["recheck_failed", held.as_str()]);
        } else {
            release(&mut log, SECOND);
            approve(&mut log, change, "allow", &["released"]);
        }
    }
}
