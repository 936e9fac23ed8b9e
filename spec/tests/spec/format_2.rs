//! What format 2 adds, and how a log rises to it.

use lonca_spec::Disagreement;
use serde_json::{Value, json};

use crate::changes::{FIRST, agent, daemon, grant, observe, start};
use crate::log::{FIRST_KEY, Key, Log, OPEN_POLICY, init};
use crate::{decided, freeze};

const BORA: Key = Key::Plain(8);
const CEM: Key = Key::Plain(9);
const SETTINGS: &str = "opencode.json";
const CRITICAL: [&str; 2] = ["critical_path:opencode.json", "approvals=1"];

pub fn files(config: &str, policy: &str) -> Value {
    json!({"config": config, "policy": policy})
}

pub fn append(log: &mut Log, op: Value, outcome: &str, reasons: &[&str]) {
    log.step(&log.entry(op, outcome, reasons)).unwrap();
}

pub fn log_with(format: u64, config: &str, policy: &str) -> Log {
    let mut log = Log::default();
    log.format = format;
    let mut op = init();
    op["files"] = files(config, policy);
    append(&mut log, op, "allow", &[]);
    log
}

/// A log of format 1 with three humans, whose policy is that of entry 3.
fn team(config: &str, policy: &str) -> Log {
    let mut log = Log::initialized();
    for (name, key) in [("bora", BORA), ("cem", CEM)] {
        let op = json!({"op": "human.enroll", "name": name, "key": key.public()});
        append(&mut log, op, "allow", &[]);
    }
    append(&mut log, update(files(config, policy), 0), "allow", &[]);
    log
}

pub fn update(files: Value, replaces: u64) -> Value {
    json!({"op": "policy.update", "files": files, "replaces": replaces, "force": true})
}

pub fn upgrade(files: Value, replaces: u64) -> Value {
    json!({
        "op": "format.upgrade", "format": 2, "replaces": replaces, "files": files,
        "cosignatures": {},
    })
}

fn cosigned(log: &Log, mut op: Value, signers: &[(&str, Key)]) -> Value {
    for &(name, key) in signers {
        let message = json!({
            "files": op["files"], "format": op["format"], "human": name,
            "replaces": op["replaces"], "repo": log.hash(0),
        });
        op["cosignatures"][name] = key.sign(message).into();
    }
    op
}

/// Appends `op` as allowed in format 2, and gives the rules' answer if that is another.
pub fn rise(log: &mut Log, op: Value) -> Option<String> {
    let mut entry = log.entry(op, "allow", &[]);
    entry["format"] = json!(2);
    log.step(&entry).err().map(|error| decided(Err(error)).unwrap())
}

fn denial(reasons: &[&str]) -> Option<String> {
    Some(format!("deny {reasons:?}"))
}

pub fn unsigned(log: &Log, actor: Value, op: Value, outcome: &str, reasons: &[&str]) -> Value {
    let mut entry = log.entry(op, outcome, reasons);
    entry["actor"] = actor;
    entry["human"] = Value::Null;
    entry
}

pub fn is_unreadable(log: &mut Log, entry: &Value) -> bool {
    matches!(log.step(entry), Err(Disagreement::Unreadable(_)))
}

pub fn delta(path: &str) -> Value {
    json!({
        "files": [[path, "modify"]], "lines_added": 1, "lines_removed": 1,
        "edits": [format!("{path}#<file>")], "adds": [], "deletes": [], "signature_changes": [],
        "tests_deleted": [], "tests_skipped": [], "conflict_markers": [], "case_collisions": [],
    })
}

/// Has a watched session propose a change of `path` that gets this answer, and returns its seq.
fn propose(log: &mut Log, path: &str, outcome: &str, reasons: &[&str]) -> usize {
    let symbol = format!("{path}#<file>");
    start(log, FIRST);
    observe(log, FIRST, &[path], &[]);
    let op = json!({
        "op": "lease.acquire", "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": 60_000,
        "items": [{"kind": "edit", "symbol": symbol}],
    });
    log.step(&unsigned(log, agent(FIRST), op, "allow", &[])).unwrap();
    let op = json!({
        "op": "change.propose", "base": "1".repeat(40), "tree": "4".repeat(40), "intent": "edit",
        "claim": {"adds": [], "deletes": [], "edits": [symbol]},
    });
    let mut entry = unsigned(log, agent(FIRST), op, outcome, reasons);
    entry["facts"] = json!({
        "of": "proposal", "engine": log.format, "base_on_trunk": true, "delta": delta(path),
        "brings_commits": false, "undoes": [], "affected": [],
    });
    log.step(&entry).unwrap();
    log.next_seq() - 1
}

fn integrate(log: &mut Log, change: usize, path: &str, outcome: &str, reasons: &[&str]) {
    let commit = "5".repeat(40);
    let op = json!({
        "op": "change.integrate", "parent": "1".repeat(40),
        "changes": [{"change": change, "commit": commit}],
    });
    let merge = json!({
        "result": "clean", "change": change, "tree": "4".repeat(40), "commit": commit,
        "delta": delta(path), "follows_rename": false,
    });
    let mut entry = unsigned(log, daemon(), op, outcome, reasons);
    entry["facts"] = json!({"of": "integration", "engine": log.format, "merges": [merge]});
    log.step(&entry).unwrap();
}

#[test]
fn a_lone_human_upgrades_once_and_the_format_never_falls() {
    let mut log = Log::initialized();
    assert_eq!(rise(&mut log, upgrade(Value::Null, 0)), None);
    let mut fallen = log.entry(freeze(), "allow", &[]);
    fallen["format"] = json!(1);
    assert!(matches!(log.step(&fallen), Err(Disagreement::Chain(_))));
    for format in [1, 2] {
        let mut op = upgrade(Value::Null, 0);
        op["format"] = json!(format);
        append(&mut log, op, "deny", &["format_current"]);
    }
}

#[test]
fn a_format_rises_only_by_an_allowed_upgrade_to_it() {
    let mut log = Log::initialized();
    let mut to_format_1 = upgrade(Value::Null, 0);
    to_format_1["format"] = json!(1);
    for mut entry in [
        log.entry(freeze(), "allow", &[]),
        log.entry(upgrade(Value::Null, 9), "deny", &["policy_stale"]),
        log.entry(upgrade(Value::Null, 0), "escalate", &["quorum", "approvals=2"]),
        log.entry(to_format_1, "allow", &[]),
    ] {
        entry["format"] = json!(2);
        assert!(matches!(log.step(&entry), Err(Disagreement::Chain(_))), "{entry}");
    }
    append(&mut log, freeze(), "allow", &[]);
}

#[test]
fn cosignatures_make_up_the_quorum_or_what_a_rule_asks_for() {
    let rule = r#"@escalate @approvals("3")
        forbid(principal, action == Lonca::Action::"policy.update", resource);"#;
    let escalating = format!("{OPEN_POLICY} {rule}");
    // The quorum of 9 is capped to the three who are enrolled.
    for (config, policy) in [("approvals.policy_updates = 9", OPEN_POLICY), ("", &escalating)] {
        for (signers, answer) in [
            (&[][..], denial(&["signatures_missing=2"])),
            (&[("bora", BORA)][..], denial(&["signatures_missing=1"])),
            (&[("bora", BORA), ("cem", CEM)][..], None),
        ] {
            let mut log = team(config, policy);
            let op = cosigned(&log, upgrade(files("", OPEN_POLICY), 3), signers);
            assert_eq!(rise(&mut log, op), answer);
        }
    }
}

#[test]
fn a_cosignature_counts_only_from_another_human_who_may_approve() {
    let rule = r#"forbid(principal == Lonca::Human::"cem",
        action == Lonca::Action::"approve", resource);"#;
    for (name, key) in [("ayse", FIRST_KEY), ("bora", CEM), ("cem", CEM), ("nobody", BORA)] {
        let mut log = team("", &format!("{OPEN_POLICY} {rule}"));
        let op = cosigned(&log, upgrade(files("", OPEN_POLICY), 3), &[(name, key)]);
        assert_eq!(rise(&mut log, op), denial(&[&format!("bad_cosignature:{name}")]));
    }
}

#[test]
fn a_cosignature_holds_only_for_what_was_signed() {
    let mut log = team("", OPEN_POLICY);
    let mut op = cosigned(&log, upgrade(Value::Null, 3), &[("bora", BORA)]);
    op["files"] = files("", OPEN_POLICY);
    assert_eq!(rise(&mut log, op), denial(&["bad_cosignature:bora"]));
}

#[test]
fn a_cosignature_shows_presence_if_the_policy_requires_it() {
    for (is_touched, answer) in [(false, denial(&["bad_cosignature:bora"])), (true, None)] {
        let own = Key::Security { seed: 1, is_touched: true };
        let other = Key::Security { seed: 2, is_touched };
        let mut log = Log::initialized();
        append(&mut log, json!({"op": "human.rotate", "key": own.public()}), "allow", &[]);
        log.key = own;
        let op = json!({"op": "human.enroll", "name": "bora", "key": other.public()});
        append(&mut log, op, "allow", &[]);
        let strict = files("approvals.require_presence = true", OPEN_POLICY);
        append(&mut log, update(strict, 0), "allow", &[]);
        let op = cosigned(&log, upgrade(Value::Null, 3), &[("bora", other)]);
        assert_eq!(rise(&mut log, op), answer);
    }
}

#[test]
fn the_reasons_of_an_upgrade_are_all_found_and_listed_in_order() {
    let mut log =
        log_with(2, "", r#"permit(principal, action == Lonca::Action::"freeze", resource);"#);
    let rest = ["format_current", "bad_cosignature:bora", "policy_default_deny:policy.update"];
    for (files, first) in [
        (files("[unknown]", OPEN_POLICY), ["policy_invalid", "policy_stale"]),
        (files("", ""), ["policy_stale", "policy_lockout"]),
    ] {
        let op = cosigned(&log, upgrade(files, 9), &[("bora", BORA)]);
        append(&mut log, op, "deny", &[&first[..], &rest[..]].concat());
    }
}

#[test]
fn a_freeze_stops_an_upgrade() {
    let mut log = Log::initialized();
    append(&mut log, freeze(), "allow", &[]);
    assert_eq!(rise(&mut log, upgrade(Value::Null, 0)), denial(&["frozen"]));
}

#[test]
fn a_session_may_not_upgrade_and_spends_its_rate_by_asking() {
    let mut log = log_with(2, "", OPEN_POLICY);
    let mut op = grant(FIRST);
    op["limits"]["ops"] = json!(["lease.interest", "format.upgrade"]);
    op["limits"]["rate"] = json!(1);
    append(&mut log, op, "allow", &[]);
    let interest = json!({
        "op": "lease.interest", "set": "lse_0000000000000001", "intent": "", "ttl_ms": 1,
        "items": [],
    });
    for (op, reason) in
        [(upgrade(Value::Null, 0), "wrong_actor:format.upgrade"), (interest, "rate_limited")]
    {
        log.step(&unsigned(&log, agent(FIRST), op, "deny", &[reason])).unwrap();
    }
}

#[test]
fn a_word_of_format_2_makes_an_entry_of_format_1_unreadable() {
    let mut log = Log::initialized();
    let mut entries = vec![log.entry(upgrade(Value::Null, 0), "allow", &[])];
    entries.push(log.entry(json!({"op": "change.retry", "change": 0}), "allow", &[]));
    for name in ["session.start", "cap.attenuate"] {
        for action in ["format.upgrade", "change.retry"] {
            let mut op = grant(FIRST);
            op["op"] = json!(name);
            op["limits"]["ops"] = json!([action]);
            entries.push(log.entry(op, "allow", &[]));
        }
    }
    for reason in [
        "format_current",
        "bad_cosignature:bora",
        "signatures_missing=1",
        "takes_back:1",
        "wrong_actor:format.upgrade",
        "op_not_granted:format.upgrade",
        "policy_default_deny:format.upgrade",
        "not_failed:1",
        "op_not_granted:change.retry",
        "evidence_missing:lint",
        "check_failed:lint",
        "sandbox_required:lint",
    ] {
        entries.push(log.entry(freeze(), "deny", &[reason]));
    }
    for entry in entries {
        assert!(is_unreadable(&mut log, &entry), "{entry}");
    }
    let free_text = json!({"op": "unknown", "name": "format.upgrade"});
    append(&mut log, free_text, "deny", &["unknown_op:format.upgrade"]);
}

#[test]
fn a_malformed_upgrade_is_unreadable() {
    let mut log = log_with(2, "", OPEN_POLICY);
    let mut malformed = Vec::new();
    for field in ["format", "replaces", "files", "cosignatures"] {
        let mut op = upgrade(Value::Null, 0);
        op.as_object_mut().unwrap().remove(field);
        malformed.push(op);
    }
    for (field, value) in
        [("format", json!(3)), ("force", json!(true)), ("cosignatures", json!({"no name": ""}))]
    {
        let mut op = upgrade(Value::Null, 0);
        op[field] = value;
        malformed.push(op);
    }
    for op in malformed {
        let entry = log.entry(op, "deny", &["format_current"]);
        assert!(is_unreadable(&mut log, &entry), "{entry}");
    }
}

#[test]
fn facts_have_the_engine_of_their_format() {
    for (format, other) in [(1, 2), (2, 1)] {
        let mut log = log_with(format, "", OPEN_POLICY);
        let op = json!({"op": "redact", "entry": 0, "message": ""});
        let mut entry = log.entry(op, "deny", &["not_redactable:0"]);
        entry["facts"] = json!({"of": "redaction", "engine": other, "target": "nothing"});
        assert!(is_unreadable(&mut log, &entry));
        entry["facts"]["engine"] = json!(format);
        assert_eq!(log.step(&entry), Ok(()));
    }
}

#[test]
fn a_policy_is_parsed_under_the_format_of_its_entry() {
    let naming = r#"permit(principal, action == Lonca::Action::"format.upgrade", resource);"#;
    let retrying = r#"permit(principal, action == Lonca::Action::"change.retry", resource);"#;
    for (format, config, policy, parses) in [
        (1, "[harnesses]", OPEN_POLICY, false),
        (1, "harnesses.settings = []", OPEN_POLICY, false),
        (1, "[take_backs]", OPEN_POLICY, false),
        (1, "take_backs.window_minutes = 1440", OPEN_POLICY, false),
        (1, "[checks]", OPEN_POLICY, false),
        (1, "[limits]", OPEN_POLICY, false),
        (1, "verification.copy = []", OPEN_POLICY, false),
        (1, "workspace.copy = []", OPEN_POLICY, true),
        (1, "", naming, false),
        (1, "", retrying, false),
        (2, "[harnesses]", OPEN_POLICY, true),
        (2, "harnesses.settings = ['.tool/']", OPEN_POLICY, true),
        (2, "harnesses.settings = ['{']", OPEN_POLICY, false),
        (2, "harnesses.unknown = []", OPEN_POLICY, false),
        (2, "harnesses = []", OPEN_POLICY, false),
        (2, "[take_backs]", OPEN_POLICY, true),
        (2, "take_backs.window_minutes = 0", OPEN_POLICY, true),
        (2, "take_backs.window_minutes = 4294967295", OPEN_POLICY, true),
        (2, "take_backs.window_minutes = 4294967296", OPEN_POLICY, false),
        (2, "take_backs.window_minutes = -1", OPEN_POLICY, false),
        (2, "take_backs.window_minutes = '1'", OPEN_POLICY, false),
        (2, "take_backs.unknown = 1", OPEN_POLICY, false),
        (2, "take_backs = []", OPEN_POLICY, false),
        (2, "[checks]", OPEN_POLICY, true),
        (2, "checks.lint.run = ''", OPEN_POLICY, true),
        (2, "checks.-_0 = { run = 'a', paths = ['web/'] }", OPEN_POLICY, true),
        (2, "checks.lint = { run = 'a', paths = ['{'] }", OPEN_POLICY, false),
        (2, "checks.lint = { run = 'a', unknown = 1 }", OPEN_POLICY, false),
        (2, "checks.lint.paths = []", OPEN_POLICY, false),
        (2, "checks.lint.run = 1", OPEN_POLICY, false),
        (2, "checks.lint = 'a'", OPEN_POLICY, false),
        (2, "checks.test.run = 'a'", OPEN_POLICY, false),
        (2, "checks.'a.b'.run = 'a'", OPEN_POLICY, false),
        (2, "checks = []", OPEN_POLICY, false),
        (2, "verification.copy = ['.env']", OPEN_POLICY, true),
        (2, "verification.copy = ['{']", OPEN_POLICY, false),
        (2, "limits = { memory_mb = 0, processes = 1, disk_mb = 4294967295 }", OPEN_POLICY, true),
        (2, "limits.memory_mb = 4294967296", OPEN_POLICY, false),
        (2, "limits.processes = 0", OPEN_POLICY, false),
        (2, "limits.disk_mb = 0", OPEN_POLICY, false),
        (2, "limits.unknown = 1", OPEN_POLICY, false),
        (2, "", naming, false),
        (2, "", retrying, true),
    ] {
        let mut log = log_with(format, "", OPEN_POLICY);
        let result = log.step(&log.entry(update(files(config, policy), 0), "allow", &[]));
        let answer = if parses { None } else { denial(&["policy_invalid"]) };
        assert_eq!(decided(result), answer, "{format} {config} {policy}");
    }
}

#[test]
fn the_settings_of_harnesses_are_critical_since_format_2() {
    let rule = r#"@id("critical") @escalate
        forbid(principal, action == Lonca::Action::"change.propose", resource)
        when { context.critical };"#;
    for (format, config, path, is_critical) in [
        (1, "", SETTINGS, false),
        (2, "", SETTINGS, true),
        (2, "", "web/.OpenCode", true),
        (1, "", ".worktreeinclude", false),
        (2, "", ".worktreeinclude", true),
        (2, "", "web/.worktreeinclude", false),
        (2, "paths.critical = []", SETTINGS, true),
        (2, "harnesses.settings = ['.tool/']", SETTINGS, false),
        (2, "harnesses.settings = ['.tool/']", ".tool/a", true),
        (2, "harnesses.settings = []", "Cargo.toml", true),
    ] {
        let mut log = log_with(format, config, &format!("{OPEN_POLICY} {rule}"));
        if is_critical {
            let reason = format!("critical_path:{path}");
            propose(&mut log, path, "escalate", &[&reason, "policy:critical", "approvals=1"]);
        } else {
            propose(&mut log, path, "allow", &[]);
        }
    }
}

#[test]
fn a_queued_change_of_opencode_json_waits_again_after_the_upgrade() {
    for files in [Value::Null, files("", OPEN_POLICY)] {
        let mut log = Log::initialized();
        let change = propose(&mut log, SETTINGS, "allow", &[]);
        assert_eq!(rise(&mut log, upgrade(files, 0)), None);
        integrate(&mut log, change, SETTINGS, "escalate", &CRITICAL);
        let op = json!({"op": "approve", "request": change, "entry": log.hash(log.next_seq() - 1)});
        append(&mut log, op, "allow", &["released"]);
        integrate(&mut log, change, SETTINGS, "allow", &[]);
    }
}

#[test]
fn an_upgrade_without_files_keeps_the_policy_and_lets_other_changes_land() {
    let mut log = Log::initialized();
    let change = propose(&mut log, "a.rs", "allow", &[]);
    assert_eq!(rise(&mut log, upgrade(Value::Null, 0)), None);
    integrate(&mut log, change, "a.rs", "allow", &[]);
    append(&mut log, update(files("", OPEN_POLICY), 0), "allow", &[]);
}

#[test]
fn an_upgrade_with_files_sets_a_policy_of_format_2() {
    let mut log = Log::initialized();
    assert_eq!(rise(&mut log, upgrade(files("harnesses.settings = []", OPEN_POLICY), 0)), None);
    propose(&mut log, SETTINGS, "allow", &[]);
    append(&mut log, update(files("", OPEN_POLICY), 0), "deny", &["policy_stale"]);
    append(&mut log, update(files("", OPEN_POLICY), 1), "allow", &[]);
}
