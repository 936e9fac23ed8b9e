//! "change.check" and "change.return".

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, daemon, start};
use crate::format_2::{append, delta, is_unreadable, log_with, unsigned};
use crate::freeze;
use crate::log::{Log, OPEN_POLICY};

const PATH: &str = "a.rs";
pub const TESTED: &str = "verification.test = 'test'";
pub const UNOBSERVED: [&str; 2] = ["unobserved_session", "approvals=1"];

/// A log in which an agent's change waits for these reasons, and the change's seq.
pub fn waiting(config: &str, policy: &str, reasons: &[&str]) -> (Log, usize) {
    let mut log = log_with(2, config, policy);
    start(&mut log, FIRST);
    let symbol = format!("{PATH}#<file>");
    let lease = json!({
        "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": 60_000,
        "items": [{"kind": "edit", "symbol": symbol}],
    });
    log.step(&unsigned(&log, agent(FIRST), lease, "allow", &[])).unwrap();
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": [symbol]},
    });
    let mut entry = unsigned(&log, agent(FIRST), op, "escalate", reasons);
    entry["facts"] = json!({
        "of": "proposal", "engine": 2, "base_on_trunk": true, "delta": delta(PATH),
        "brings_commits": false, "undoes": [], "affected": [],
    });
    let change = log.next_seq();
    log.step(&entry).unwrap();
    (log, change)
}

/// A check whose one run is in the sandbox, and passes.
pub fn check(log: &Log, change: usize, outcome: &str, reasons: &[&str]) -> Value {
    let commit = "1".repeat(40);
    let integration = json!({"parent": commit, "changes": [{"change": change, "commit": commit}]});
    let op = json!({"op": "change.check", "integration": integration, "caveat": null});
    let merge = json!({
        "result": "clean", "change": change, "tree": "4".repeat(40), "commit": commit,
        "delta": delta(PATH), "follows_rename": false,
    });
    let mut entry = unsigned(log, daemon(), op, outcome, reasons);
    entry["facts"] = json!({"of": "integration", "engine": 2, "merges": [merge]});
    entry["evidence"] = json!([{
        "check": "test", "tree": "4".repeat(40), "command": "test", "exit": 0,
        "sandbox": "bubblewrap", "openings": {"env": [], "hosts": [], "services": []},
    }]);
    entry
}

fn approval(log: &Log, change: usize, entry: usize) -> Value {
    json!({"op": "approve", "request": change, "entry": log.hash(entry)})
}

fn returning(log: &Log, change: usize, text: &str) -> Value {
    json!({"op": "change.return", "request": change, "entry": log.hash(change), "text": text})
}

#[test]
fn a_change_is_checked_once_and_only_if_there_are_commands() {
    let (mut log, change) = waiting("", OPEN_POLICY, &UNOBSERVED);
    let not_waiting = format!("not_waiting:{change}");
    log.step(&check(&log, change, "deny", &[&not_waiting])).unwrap();

    let (mut log, change) = waiting(TESTED, OPEN_POLICY, &UNOBSERVED);
    log.step(&check(&log, change, "allow", &[])).unwrap();
    log.step(&check(&log, change, "deny", &[&format!("not_waiting:{change}")])).unwrap();
    log.step(&log.entry(approval(&log, change, change), "allow", &["released"])).unwrap();
}

#[test]
fn a_change_that_fails_its_check_is_removed_and_a_retry_has_it_checked_again() {
    let (mut log, change) = waiting(TESTED, OPEN_POLICY, &UNOBSERVED);
    let mut red = check(&log, change, "deny", &["check_failed:test"]);
    red["evidence"][0]["exit"] = json!(1);
    log.step(&red).unwrap();
    let approve = approval(&log, change, change);
    append(&mut log, approve.clone(), "deny", &[&format!("not_waiting:{change}")]);
    append(&mut log, json!({"op": "change.retry", "change": change}), "allow", &[]);
    log.step(&check(&log, change, "allow", &[])).unwrap();
    append(&mut log, approve, "allow", &["released"]);
}

#[test]
fn a_check_in_a_freeze_or_on_another_parent_does_not_count() {
    let (mut log, change) = waiting(TESTED, OPEN_POLICY, &UNOBSERVED);
    let mut moved = check(&log, change, "deny", &["trunk_moved"]);
    moved["op"]["integration"]["parent"] = json!("2".repeat(40));
    log.step(&moved).unwrap();
    append(&mut log, freeze(), "allow", &[]);
    log.step(&check(&log, change, "deny", &["frozen"])).unwrap();
    append(&mut log, json!({"op": "unfreeze"}), "allow", &[]);
    log.step(&check(&log, change, "allow", &[])).unwrap();
}

#[test]
fn unapproved_code_runs_only_in_the_sandbox_and_without_what_is_withheld() {
    let token = "sandbox.env = ['TOKEN']";
    let mount = "sandbox.read_only = ['/opt/data']";
    for (setting, is_tainted, sandbox, caveat, env, is_allowed) in [
        (token, false, "none", Some("why"), &[][..], false),
        (token, false, "bubblewrap", None, &["TOKEN"][..], true),
        (token, true, "bubblewrap", None, &[][..], false),
        (token, true, "bubblewrap", Some("why"), &["TOKEN"][..], false),
        (token, true, "bubblewrap", Some("why"), &[][..], true),
        (mount, false, "bubblewrap", None, &[][..], true),
        (mount, true, "bubblewrap", None, &[][..], false),
        (mount, true, "bubblewrap", Some("why"), &[][..], true),
        ("sandbox.read_only = []", true, "bubblewrap", None, &[][..], true),
    ] {
        let config = format!("{TESTED}\n{setting}");
        let (mut log, change) = waiting(&config, OPEN_POLICY, &UNOBSERVED);
        if is_tainted {
            let op = json!({"op": "session.taint", "session": FIRST, "source": "web"});
            log.step(&unsigned(&log, daemon(), op, "allow", &[])).unwrap();
        }
        let mut entry = if is_allowed {
            check(&log, change, "allow", &[])
        } else {
            check(&log, change, "deny", &["unapproved_code"])
        };
        entry["op"]["caveat"] = json!(caveat);
        entry["evidence"][0]["sandbox"] = json!(sandbox);
        entry["evidence"][0]["openings"]["env"] = json!(env);
        log.step(&entry).unwrap();
    }
}

#[test]
fn a_checked_change_waits_anew_only_for_something_new() {
    let rule = |actions: &str| {
        format!(
            r#"{OPEN_POLICY} @id("look") @escalate forbid(principal, action in [{actions}], resource);"#
        )
    };
    let reasons = ["unobserved_session", "policy:look", "approvals=1"];
    let land = r#"Lonca::Action::"change.land""#;

    let (mut log, change) = waiting(TESTED, &rule(land), &UNOBSERVED);
    let checked = log.next_seq();
    log.step(&check(&log, change, "escalate", &reasons)).unwrap();
    log.step(&log.entry(approval(&log, change, change), "deny", &["wrong_entry"])).unwrap();
    log.step(&log.entry(approval(&log, change, checked), "allow", &["released"])).unwrap();

    let both = format!(r#"{land}, Lonca::Action::"change.propose""#);
    let (mut log, change) = waiting(TESTED, &rule(&both), &reasons);
    log.step(&check(&log, change, "allow", &[])).unwrap();
}

#[test]
fn a_change_can_be_parked_in_place_of_its_check_and_not_after_it() {
    let parked = ["unobserved_session", "parked", "approvals=1"];
    let park = |log: &mut Log, change: usize, outcome: &str, reasons: &[&str]| {
        let op = json!({"op": "change.park", "change": change, "cause": "no merge"});
        log.step(&unsigned(log, daemon(), op, outcome, reasons)).unwrap();
        log.next_seq() - 1
    };

    let (mut log, change) = waiting(TESTED, OPEN_POLICY, &UNOBSERVED);
    append(&mut log, freeze(), "allow", &[]);
    park(&mut log, change, "deny", &["frozen"]);
    append(&mut log, json!({"op": "unfreeze"}), "allow", &[]);
    let entry = park(&mut log, change, "escalate", &parked);
    park(&mut log, change, "deny", &[&format!("not_queued:{change}")]);
    log.step(&check(&log, change, "deny", &[&format!("not_waiting:{change}")])).unwrap();
    log.step(&log.entry(approval(&log, change, entry), "allow", &["released"])).unwrap();

    let (mut log, change) = waiting(TESTED, OPEN_POLICY, &UNOBSERVED);
    log.step(&check(&log, change, "allow", &[])).unwrap();
    park(&mut log, change, "deny", &[&format!("not_queued:{change}")]);
}

#[test]
fn a_return_is_judged_and_folded_as_a_reject() {
    let rule = |kind: &str| {
        format!(
            r#"{OPEN_POLICY} @id("no") {kind} forbid(principal, action == Lonca::Action::"reject", resource);"#
        )
    };
    let (mut log, change) = waiting("", &rule(""), &UNOBSERVED);
    let op = returning(&log, change, "one\ntwo");
    append(&mut log, op.clone(), "deny", &["policy:no"]);
    log.step(&unsigned(&log, agent(FIRST), op, "deny", &["wrong_actor:change.return"])).unwrap();

    let (mut log, change) = waiting("", &rule("@escalate"), &UNOBSERVED);
    let op = returning(&log, change, "one\ntwo");
    append(&mut log, op.clone(), "allow", &[]);
    append(&mut log, op, "deny", &[&format!("not_waiting:{change}")]);
}

#[test]
fn a_return_needs_format_2_and_a_text() {
    let too_long = "a".repeat(100_001);
    for (format, text) in [(1, "a"), (2, ""), (2, "\0"), (2, too_long.as_str())] {
        let mut log = log_with(format, "", OPEN_POLICY);
        let entry = log.entry(returning(&log, 0, text), "deny", &["not_waiting:0"]);
        assert!(is_unreadable(&mut log, &entry));
    }
}
