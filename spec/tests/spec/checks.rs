//! "Named checks", and the "change.retry" of a change that failed one.

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, daemon, grant, start};
use crate::format_2::{append, delta, is_unreadable, log_with, rise, unsigned, upgrade};
use crate::freeze;
use crate::log::{Log, OPEN_POLICY};

const SECOND: &str = "ses_0000000000000002";
const PATH: &str = "a.rs";
const TESTED: &str = "escalate.unobserved_sessions = false\nverification.test = 'test'";

/// Runs whose command is the name of their check, each with its exit status.
fn evidence(runs: &[(&str, i32)]) -> Value {
    let run = |&(check, exit): &(&str, i32)| {
        json!({
            "check": check, "tree": "4".repeat(40), "command": check, "exit": exit,
            "sandbox": "none",
        })
    };
    runs.iter().map(run).collect()
}

/// Queues a change of the session, or of the human, and returns its seq.
fn propose(log: &mut Log, session: Option<&str>, path: &str) -> usize {
    let symbol = format!("{path}#<file>");
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": [symbol]},
    });
    let mut entry = match session {
        Some(session) => {
            let lease = json!({
                "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit",
                "ttl_ms": 60_000, "items": [{"kind": "edit", "symbol": symbol}],
            });
            log.step(&unsigned(log, agent(session), lease, "allow", &[])).unwrap();
            unsigned(log, agent(session), op, "allow", &[])
        }
        None => log.entry(op, "allow", &[]),
    };
    entry["facts"] = json!({
        "of": "proposal", "engine": log.format, "base_on_trunk": true, "delta": delta(path),
        "brings_commits": false, "undoes": [], "affected": [],
    });
    log.step(&entry).unwrap();
    log.next_seq() - 1
}

/// Appends an integration that is denied for these reasons, if there are any.
fn integrate(log: &mut Log, change: usize, path: &str, runs: &[(&str, i32)], reasons: &[&str]) {
    let commit = "1".repeat(40);
    let op = json!({
        "op": "change.integrate", "parent": commit,
        "changes": [{"change": change, "commit": commit}],
    });
    let merge = json!({
        "result": "clean", "change": change, "tree": "4".repeat(40), "commit": commit,
        "delta": delta(path), "follows_rename": false,
    });
    let outcome = if reasons.is_empty() { "allow" } else { "deny" };
    let mut entry = unsigned(log, daemon(), op, outcome, reasons);
    entry["facts"] = json!({"of": "integration", "engine": log.format, "merges": [merge]});
    entry["evidence"] = evidence(runs);
    log.step(&entry).unwrap();
}

/// Has a change fail its test, and returns its seq.
fn fail(log: &mut Log, session: Option<&str>) -> usize {
    let change = propose(log, session, PATH);
    integrate(log, change, PATH, &[("test", 1)], &["check_failed:test"]);
    change
}

fn retry(change: usize) -> Value {
    json!({"op": "change.retry", "change": change})
}

fn assert_not_failed(log: &mut Log, change: usize) {
    append(log, retry(change), "deny", &[&format!("not_failed:{change}")]);
}

#[test]
fn named_checks_follow_the_others_in_byte_order_where_they_apply() {
    let config = "verification.test = 'test'
        checks.a = { run = 'a', paths = ['web/'] }
        checks.B = { run = 'B' }
        checks.A = { run = ' ' }";
    let mut log = log_with(2, config, OPEN_POLICY);
    for (path, runs, reasons) in [
        (PATH, &[][..], &["evidence_missing:test"][..]),
        ("web/a", &[("test", 0)][..], &["evidence_missing:B"][..]),
        ("WEB/a", &[("test", 0), ("B", 0), ("a", 1)][..], &["check_failed:a"][..]),
        (PATH, &[("test", 0), ("B", 0)][..], &[][..]),
    ] {
        let change = propose(&mut log, None, path);
        integrate(&mut log, change, path, runs, reasons);
    }
}

#[test]
fn prepare_is_not_needed_if_every_named_check_is_for_other_paths() {
    let missing = &["evidence_missing:prepare"][..];
    for (run, path, reasons) in [("a", PATH, &[][..]), ("a", "web/a", missing), ("", PATH, missing)]
    {
        let config = format!(
            "verification.prepare = 'prepare'\nchecks.a = {{ run = '{run}', paths = ['web/'] }}"
        );
        let mut log = log_with(2, &config, OPEN_POLICY);
        let change = propose(&mut log, None, path);
        integrate(&mut log, change, path, &[], reasons);
    }
}

#[test]
fn a_hold_counts_only_the_checks_of_its_change() {
    let mut log = log_with(2, "checks.a = { run = 'a', paths = ['web/'] }", OPEN_POLICY);
    let (inside, outside) = (propose(&mut log, None, "web/a"), propose(&mut log, None, PATH));
    for (change, outcome, reasons) in [
        (inside, "allow", &[][..]),
        (outside, "deny", &["trunk_not_red"][..]),
        (0, "deny", &["not_queued:0", "trunk_not_red"][..]),
    ] {
        let op = json!({"op": "change.hold", "change": change});
        let mut entry = unsigned(&log, daemon(), op, outcome, reasons);
        entry["facts"] = json!({"of": "trunk", "engine": 2, "tree": "4".repeat(40)});
        entry["evidence"] = evidence(&[("a", 1)]);
        log.step(&entry).unwrap();
    }
}

#[test]
fn evidence_holds_only_the_checks_of_its_format() {
    let (longest, too_long) = ("a".repeat(32), "a".repeat(33));
    for (format, check, is_read) in [
        (1, "build", true),
        (1, "lint", false),
        (2, "lint", true),
        (2, longest.as_str(), true),
        (2, too_long.as_str(), false),
        (2, "a.b", false),
        (2, "", false),
    ] {
        let mut log = log_with(format, "", OPEN_POLICY);
        let mut entry = log.entry(freeze(), "allow", &[]);
        entry["evidence"] = evidence(&[(check, 0)]);
        assert_eq!(is_unreadable(&mut log, &entry), !is_read, "{format} {check}");
    }
}

#[test]
fn a_retry_queues_a_failed_change_once_under_its_own_seq() {
    let mut log = log_with(2, TESTED, OPEN_POLICY);
    let change = fail(&mut log, None);
    append(&mut log, retry(change), "allow", &[]);
    assert_not_failed(&mut log, change);
    integrate(&mut log, change, PATH, &[("test", 0)], &[]);
}

#[test]
fn only_a_check_that_failed_in_format_2_can_be_retried() {
    let mut log = log_with(1, TESTED, OPEN_POLICY);
    let earlier = fail(&mut log, None);
    assert_eq!(rise(&mut log, upgrade(Value::Null, 0)), None);
    assert_not_failed(&mut log, earlier);
    let untested = propose(&mut log, None, PATH);
    integrate(&mut log, untested, PATH, &[], &["evidence_missing:test"]);
    assert_not_failed(&mut log, untested);
}

#[test]
fn only_the_last_hundred_failures_can_be_retried() {
    let mut log = log_with(2, TESTED, OPEN_POLICY);
    let changes: Vec<_> = (0..101).map(|_| fail(&mut log, None)).collect();
    assert_not_failed(&mut log, changes[0]);
    append(&mut log, retry(changes[1]), "allow", &[]);
}

#[test]
fn an_agent_retries_only_the_change_of_its_workspace() {
    for (resumes, outcome, reasons) in
        [(None, "deny", &["not_yours"][..]), (Some(FIRST), "allow", &[][..])]
    {
        let mut log = log_with(2, TESTED, OPEN_POLICY);
        start(&mut log, FIRST);
        let change = fail(&mut log, Some(FIRST));
        let mut op = grant(SECOND);
        op["resumes"] = json!(resumes);
        append(&mut log, op, "allow", &[]);
        log.step(&unsigned(&log, agent(SECOND), retry(change), outcome, reasons)).unwrap();
    }
}

#[test]
fn a_new_proposal_or_a_redaction_drops_a_failed_change() {
    let mut log = log_with(2, TESTED, OPEN_POLICY);
    start(&mut log, FIRST);
    let (replaced, redacted) = (fail(&mut log, Some(FIRST)), fail(&mut log, Some(FIRST)));
    assert_not_failed(&mut log, replaced);
    let op = json!({"op": "redact", "entry": redacted, "message": ""});
    let mut entry = log.entry(op, "allow", &[]);
    entry["facts"] = json!({"of": "redaction", "engine": 2, "target": "proposal"});
    log.step(&entry).unwrap();
    assert_not_failed(&mut log, redacted);
}

#[test]
fn the_change_of_a_revoked_session_fails_its_recheck_until_it_is_forgotten() {
    let mut log = log_with(2, TESTED, OPEN_POLICY);
    start(&mut log, FIRST);
    let change = fail(&mut log, Some(FIRST));
    append(&mut log, json!({"op": "cap.revoke", "session": FIRST}), "allow", &[]);
    // Only the fold forgets a session, so the first entry after the 14 days still knows it.
    log.time_ms += 14 * 24 * 60 * 60_000;
    append(&mut log, retry(change), "deny", &["session_revoked", "recheck_failed"]);
    assert_not_failed(&mut log, change);
}

#[test]
fn a_retry_that_a_rule_escalates_takes_effect_when_it_is_approved() {
    let rule = r#"@id("again") @escalate
        forbid(principal, action == Lonca::Action::"change.retry", resource);"#;
    let mut log = log_with(2, TESTED, &format!("{OPEN_POLICY} {rule}"));
    let change = fail(&mut log, None);
    let request = log.next_seq();
    append(&mut log, retry(change), "escalate", &["policy:again", "approvals=1"]);
    let op = json!({"op": "approve", "request": request, "entry": log.hash(request)});
    append(&mut log, op, "allow", &["released"]);
    integrate(&mut log, change, PATH, &[("test", 0)], &[]);
}

#[test]
fn a_freeze_stops_a_retry() {
    let mut log = log_with(2, TESTED, OPEN_POLICY);
    let change = fail(&mut log, None);
    append(&mut log, freeze(), "allow", &[]);
    append(&mut log, retry(change), "deny", &["frozen"]);
}
