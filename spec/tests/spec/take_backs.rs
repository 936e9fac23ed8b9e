//! "Taking work back".

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, daemon, grant};
use crate::format_2::{
    append, delta, files, is_unreadable, log_with, rise, unsigned, update, upgrade,
};
use crate::log::{Log, OPEN_POLICY};

const SECOND: &str = "ses_0000000000000002";
const PATH: &str = "a.rs";
const SYMBOL: &str = "a.rs#<file>";
const MINUTE: u64 = 60_000;

/// A log in which it does not matter whether a session is watched.
fn log_of(format: u64, config: &str) -> Log {
    log_with(format, &format!("escalate.unobserved_sessions = false\n{config}"), OPEN_POLICY)
}

/// Starts a session that holds the file.
fn begin(log: &mut Log, session: &str, resumes: Option<&str>) {
    let mut op = grant(session);
    op["resumes"] = json!(resumes);
    append(log, op, "allow", &[]);
    let op = json!({
        "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": MINUTE,
        "items": [{"kind": "edit", "symbol": SYMBOL}],
    });
    log.step(&unsigned(log, agent(session), op, "allow", &[])).unwrap();
}

/// A proposal of the session, or of the human, that waits for these reasons if there are any.
fn proposal(log: &Log, session: Option<&str>, reasons: &[&str]) -> Value {
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": [SYMBOL]},
    });
    let outcome = if reasons.is_empty() { "allow" } else { "escalate" };
    let mut entry = match session {
        Some(session) => unsigned(log, agent(session), op, outcome, reasons),
        None => log.entry(op, outcome, reasons),
    };
    entry["facts"] = json!({
        "of": "proposal", "engine": log.format, "base_on_trunk": true, "delta": delta(PATH),
        "brings_commits": false, "undoes": [], "affected": [],
    });
    entry
}

/// Appends a proposal whose facts have `seqs` in `field`, and returns its seq.
fn propose(
    log: &mut Log,
    session: Option<&str>,
    field: &str,
    seqs: &[usize],
    reasons: &[&str],
) -> usize {
    let mut entry = proposal(log, session, reasons);
    entry["facts"][field] = json!(seqs);
    log.step(&entry).unwrap();
    log.next_seq() - 1
}

/// Trunk stays at its first commit, so that any number of changes can land.
fn integrate(log: &mut Log, change: usize, outcome: &str, reasons: &[&str]) {
    let commit = "1".repeat(40);
    let op = json!({
        "op": "change.integrate", "parent": commit,
        "changes": [{"change": change, "commit": commit}],
    });
    let merge = json!({
        "result": "clean", "change": change, "tree": "4".repeat(40), "commit": commit,
        "delta": delta(PATH), "follows_rename": false,
    });
    let mut entry = unsigned(log, daemon(), op, outcome, reasons);
    entry["facts"] = json!({"of": "integration", "engine": log.format, "merges": [merge]});
    log.step(&entry).unwrap();
}

fn land(log: &mut Log, session: Option<&str>) -> usize {
    let change = propose(log, session, "undoes", &[], &[]);
    integrate(log, change, "allow", &[]);
    change
}

fn approve(log: &mut Log, change: usize, shown: usize) {
    let op = json!({"op": "approve", "request": change, "entry": log.hash(shown)});
    append(log, op, "allow", &["released"]);
}

#[test]
fn an_agent_waits_to_take_back_the_work_of_another_workspace() {
    for resumes in [None, Some(FIRST)] {
        let mut log = log_of(2, "");
        begin(&mut log, FIRST, None);
        let change = land(&mut log, Some(FIRST));
        propose(&mut log, None, "takes_back", &[change], &[]);
        append(&mut log, json!({"op": "session.end", "session": FIRST}), "allow", &[]);
        begin(&mut log, SECOND, resumes);
        let reason = format!("takes_back:{change}");
        let reasons = if resumes.is_some() { vec![] } else { vec![reason.as_str(), "approvals=1"] };
        propose(&mut log, Some(SECOND), "takes_back", &[change], &reasons);
    }
}

#[test]
fn the_window_opens_when_the_change_lands() {
    for (config, later_ms, waits) in [
        ("", 1440 * MINUTE - 1, true),
        ("", 1440 * MINUTE, false),
        ("take_backs.window_minutes = 2", 2 * MINUTE - 1, true),
        ("take_backs.window_minutes = 2", 2 * MINUTE, false),
        ("take_backs.window_minutes = 0", 0, false),
    ] {
        let mut log = log_of(2, config);
        let change = propose(&mut log, None, "undoes", &[], &[]);
        log.time_ms += MINUTE;
        integrate(&mut log, change, "allow", &[]);
        log.time_ms += later_ms;
        begin(&mut log, FIRST, None);
        let reasons: &[&str] = if waits { &["takes_back:1", "approvals=1"] } else { &[] };
        propose(&mut log, Some(FIRST), "takes_back", &[change], reasons);
    }
}

#[test]
fn the_reason_follows_test_skipped_and_asks_for_the_approvals_of_a_change() {
    let mut log = log_of(2, "approvals = { changes = 2, cap_to_enrolled_humans = false }");
    let change = land(&mut log, None);
    begin(&mut log, FIRST, None);
    propose(&mut log, Some(FIRST), "takes_back", &[change], &["takes_back:1", "approvals=2"]);
    let reasons = ["test_skipped:a.rs#t", "takes_back:1", "approvals=2"];
    let mut entry = proposal(&log, Some(FIRST), &reasons);
    entry["facts"]["takes_back"] = json!([change]);
    entry["facts"]["delta"]["tests_skipped"] = json!(["a.rs#t"]);
    log.step(&entry).unwrap();
}

#[test]
fn only_the_last_thousand_changes_to_land_count() {
    let mut log = log_of(2, "");
    let (first, second) = (land(&mut log, None), land(&mut log, None));
    begin(&mut log, FIRST, None);
    for _ in 0..999 {
        land(&mut log, Some(FIRST));
    }
    let seqs = [0, first, second];
    propose(&mut log, Some(FIRST), "takes_back", &seqs, &["takes_back:3", "approvals=1"]);
}

#[test]
fn undoes_stands_in_only_for_facts_of_engine_1_that_format_2_rechecks() {
    for (later_ms, waits) in [(0, true), (1440 * MINUTE, false)] {
        let mut log = log_of(1, "");
        let landed = land(&mut log, None);
        begin(&mut log, FIRST, None);
        let change = propose(&mut log, Some(FIRST), "undoes", &[landed], &[]);
        log.time_ms += later_ms;
        assert_eq!(rise(&mut log, upgrade(Value::Null, 0)), None);
        if waits {
            let shown = log.next_seq();
            integrate(&mut log, change, "escalate", &["takes_back:1", "approvals=1"]);
            approve(&mut log, change, shown);
        }
        integrate(&mut log, change, "allow", &[]);
    }
    let mut log = log_of(2, "");
    let landed = land(&mut log, None);
    begin(&mut log, FIRST, None);
    propose(&mut log, Some(FIRST), "undoes", &[landed], &[]);
}

#[test]
fn a_waiting_request_does_not_keep_the_fact() {
    let mut log = log_of(2, "take_backs.window_minutes = 0");
    let landed = land(&mut log, None);
    begin(&mut log, FIRST, None);
    let change = propose(&mut log, Some(FIRST), "takes_back", &[landed], &[]);
    let wider = files("escalate.unobserved_sessions = false", OPEN_POLICY);
    append(&mut log, update(wider, 0), "allow", &[]);
    integrate(&mut log, change, "allow", &[]);
}

#[test]
fn a_recheck_keeps_the_reason_after_the_window() {
    let mut log = log_of(2, "");
    let landed = land(&mut log, None);
    begin(&mut log, FIRST, None);
    let reasons = ["takes_back:1", "approvals=1"];
    let change = propose(&mut log, Some(FIRST), "takes_back", &[landed], &reasons);
    approve(&mut log, change, change);
    log.time_ms += 1440 * MINUTE;
    let op = json!({"op": "change.park", "change": change});
    let reasons = ["takes_back:1", "parked", "approvals=1"];
    log.step(&unsigned(&log, daemon(), op, "escalate", &reasons)).unwrap();
}

#[test]
fn the_fact_makes_an_entry_of_format_1_unreadable() {
    let mut log = log_of(1, "");
    for seqs in [json!([1]), json!([]), Value::Null] {
        let mut entry = proposal(&log, None, &[]);
        entry["facts"]["takes_back"] = seqs;
        assert!(is_unreadable(&mut log, &entry), "{entry}");
    }
    land(&mut log, None);
}
