//! "Authorised keys" and "Signed runs".

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, start};
use crate::checking::{TESTED, UNOBSERVED, check, waiting};
use crate::format_2::{append, files, is_unreadable, log_with, unsigned, update};
use crate::log::{FIRST_KEY, Key, Log, OPEN_POLICY};
use crate::{freeze, parses};

const RUNNER: Key = Key::Plain(20);
const READER: Key = Key::Plain(21);
const REQUIRED: &str = "runner_required:test";

fn authorize(name: &str, key: Key, role: &str) -> Value {
    json!({"op": "server.authorize", "name": name, "key": key.public(), "role": role})
}

fn revoke(name: &str) -> Value {
    json!({"op": "server.revoke", "name": name})
}

fn signed(log: &Log, runner: &str, key: Key, run: &Value, report: Option<&str>) -> Value {
    let sig = key.sign(json!({"repo": log.hash(0), "report": report, "run": run}));
    json!({"runner": runner, "run": run, "report": report, "sig": sig})
}

/// Has a `change.check` get this denial, or none, after `fill` has added to its facts.
fn judge(requires_runner: bool, denial: Option<&str>, fill: impl Fn(&Log, &Value, &mut Value)) {
    let config = format!("{TESTED}\nverification.require_runner = {requires_runner}");
    let (mut log, change) = waiting(&config, OPEN_POLICY, &UNOBSERVED);
    append(&mut log, authorize("ci", RUNNER, "runner"), "allow", &[]);
    append(&mut log, authorize("guest", READER, "reader"), "allow", &[]);
    let outcome = if denial.is_some() { "deny" } else { "allow" };
    let mut entry = check(&log, change, outcome, denial.as_slice());
    entry["evidence"][0]["duration_ms"] = json!(5);
    let run = entry["evidence"][0].clone();
    fill(&log, &run, &mut entry["facts"]);
    log.step(&entry).unwrap();
}

#[test]
fn a_key_has_one_name_and_only_a_human_gives_it_even_in_a_freeze() {
    let mut log = log_with(2, "", OPEN_POLICY);
    start(&mut log, FIRST);
    let asked = unsigned(&log, agent(FIRST), revoke("ci"), "deny", &["wrong_actor:server.revoke"]);
    log.step(&asked).unwrap();
    append(&mut log, freeze(), "allow", &[]);
    append(&mut log, authorize("ci", FIRST_KEY, "reader"), "allow", &[]);
    append(&mut log, authorize("ci", FIRST_KEY, "runner"), "allow", &[]);
    append(&mut log, authorize("ayse", FIRST_KEY, "member"), "deny", &["key_in_use:ci"]);
    append(&mut log, revoke("ci"), "allow", &[]);
    append(&mut log, revoke("ci"), "deny", &["no_such_key:ci"]);
    append(&mut log, authorize("ayse", FIRST_KEY, "member"), "allow", &[]);
}

#[test]
fn authorizing_needs_the_quorum_and_revoking_does_not() {
    let mut log = log_with(2, "", OPEN_POLICY);
    append(&mut log, authorize("ci", RUNNER, "runner"), "allow", &[]);
    let config = "approvals = { policy_updates = 2, cap_to_enrolled_humans = false }";
    append(&mut log, update(files(config, OPEN_POLICY), 0), "allow", &[]);
    append(&mut log, authorize("guest", READER, "reader"), "escalate", &["quorum", "approvals=2"]);
    append(&mut log, revoke("guest"), "deny", &["no_such_key:guest"]);
    append(&mut log, revoke("ci"), "allow", &[]);
}

#[test]
fn the_words_of_runners_need_format_2() {
    let rule = format!(
        r#"{OPEN_POLICY} @id("no") forbid(principal, action == Lonca::Action::"server.revoke", resource);"#
    );
    let mut log = log_with(2, "verification.slots = 255", &rule);
    append(&mut log, revoke("ci"), "deny", &["no_such_key:ci", "policy:no"]);
    let too_many = update(files("verification.slots = 256", OPEN_POLICY), 0);
    append(&mut log, too_many, "deny", &["policy_invalid"]);

    assert!(!parses("", &rule));
    assert!(!parses("verification.slots = 1", OPEN_POLICY));
    assert!(!parses("verification.require_runner = false", OPEN_POLICY));
    let mut log = Log::initialized();
    let mut entries = vec![log.entry(authorize("ci", RUNNER, "runner"), "allow", &[])];
    for reason in ["no_such_key:ci", "bad_run_signature:ci", REQUIRED] {
        entries.push(log.entry(freeze(), "deny", &[reason]));
    }
    let mut with_facts = log.entry(freeze(), "allow", &[]);
    with_facts["facts"] = json!({"of": "integration", "engine": 1, "merges": [], "signed": []});
    entries.push(with_facts);
    for entry in entries {
        assert!(is_unreadable(&mut log, &entry), "{entry}");
    }
}

#[test]
fn a_signed_run_must_be_a_runners_even_if_none_is_required() {
    for (name, key, denial) in [
        ("ci", RUNNER, None),
        ("ci", READER, Some("bad_run_signature:ci")),
        ("guest", READER, Some("bad_run_signature:guest")),
        ("nobody", RUNNER, Some("bad_run_signature:nobody")),
    ] {
        judge(false, denial, |log, run, facts| {
            facts["signed"] = json!([signed(log, name, key, run, None)]);
        });
    }
}

#[test]
fn a_required_runner_signs_the_very_run_and_its_report() {
    judge(true, Some(REQUIRED), |_, _, _| {});
    let blob = "6".repeat(40);
    for (duration_ms, report, denial) in
        [(5, None, None), (6, None, Some(REQUIRED)), (5, Some(blob.as_str()), Some(REQUIRED))]
    {
        judge(true, denial, |log, run, facts| {
            let mut run = run.clone();
            run["duration_ms"] = json!(duration_ms);
            facts["signed"] = json!([signed(log, "ci", RUNNER, &run, report)]);
        });
    }
}

#[test]
fn a_required_runner_signs_what_trunks_tests_showed() {
    let (tree, blob) = ("7".repeat(40), "6".repeat(40));
    let report = Some(blob.as_str());
    for (passed, report, signed_exit, denial) in [
        (false, None, None, None),
        (true, None, None, Some(REQUIRED)),
        (true, None, Some(0), None),
        (true, None, Some(1), Some(REQUIRED)),
        (false, report, None, Some(REQUIRED)),
        (false, report, Some(1), None),
    ] {
        judge(true, denial, |log, run, facts| {
            facts["tests"] = json!({
                "concerns": [], "trunk_tests": tree, "new_tests": null, "summaries": [],
                "runs": [{"check": "test", "on": "trunk_tests", "passed": passed, "report": report}],
            });
            let mut items = vec![signed(log, "ci", RUNNER, run, None)];
            if let Some(exit) = signed_exit {
                let mut run = run.clone();
                run["tree"] = json!(tree);
                run["exit"] = json!(exit);
                items.push(signed(log, "ci", RUNNER, &run, report));
            }
            facts["signed"] = json!(items);
        });
    }
}
