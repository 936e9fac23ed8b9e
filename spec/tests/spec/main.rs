//! What the scenarios cannot show, since their daemon writes only sound logs.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod changes;
mod checking;
mod checks;
mod family;
mod forgotten;
mod format_2;
mod log;
mod relations;
mod runners;
mod take_backs;
mod task_helpers;
mod tasks;

use lonca_spec::{Disagreement, Replay};
use serde_json::{Value, json};

use crate::log::{Log, OPEN_POLICY, init};

fn freeze() -> Value {
    json!({"op": "freeze", "message": "stop"})
}

/// What the second implementation answers to an entry that records something else.
fn decided(result: Result<(), Disagreement>) -> Option<String> {
    match result {
        Err(Disagreement::Decision { decided, .. }) => Some(decided),
        _ => None,
    }
}

fn parses(config: &str, policy: &str) -> bool {
    let mut log = Log::initialized();
    let files = json!({"config": config, "policy": policy});
    let op = json!({"op": "policy.update", "files": files, "replaces": 0, "force": true});
    log.step(&log.entry(op, "deny", &["policy_invalid"])).is_err()
}

#[test]
fn a_replay_can_move_between_threads() {
    std::thread::spawn(Replay::default).join().unwrap();
}

#[test]
fn a_flipped_decision_is_shown_beside_the_right_one() {
    let mut log = Log::initialized();
    let disagreement = log.step(&log.entry(json!({"op": "unfreeze"}), "allow", &[])).unwrap_err();
    assert_eq!(
        disagreement.to_string(),
        "the entry records `allow []` for unfreeze, but the second implementation decides \
         `deny [\"not_frozen\"]`"
    );
}

#[test]
fn a_wrong_reason_is_a_disagreement_and_is_folded_as_recorded() {
    let mut log = Log::initialized();
    let result = log.step(&log.entry(freeze(), "allow", &["released"]));
    assert_eq!(decided(result).unwrap(), "allow []");
    assert_eq!(log.step(&log.entry(json!({"op": "unfreeze"}), "allow", &[])), Ok(()));
}

#[test]
fn a_signature_holds_only_for_what_was_signed_and_for_ten_minutes() {
    for (pointer, value, reason) in [
        ("/op/message", json!("go"), "bad_signature"),
        ("/human/nonce", json!("another"), "bad_signature"),
        ("/human/sig", json!("no armour"), "bad_signature"),
        ("/human", Value::Null, "bad_signature"),
        ("/actor/name", json!("nobody"), "unknown_human"),
        ("/time_ms", json!(601_000), "signature_expired"),
    ] {
        let mut log = Log::initialized();
        let mut entry = log.entry(freeze(), "allow", &[]);
        *entry.pointer_mut(pointer).unwrap() = value;
        assert_eq!(decided(log.step(&entry)), Some(format!("deny [{reason:?}]")), "{pointer}");
    }
}

#[test]
fn a_signature_holds_once() {
    let mut log = Log::initialized();
    let first = log.entry(freeze(), "allow", &[]);
    log.step(&first).unwrap();
    let mut second = log.entry(freeze(), "allow", &[]);
    second["human"] = first["human"].clone();
    assert_eq!(decided(log.step(&second)).unwrap(), r#"deny ["signature_reused"]"#);
}

#[test]
fn an_entry_that_breaks_the_chain_changes_nothing() {
    let mut log = Log::initialized();
    let sound = log.entry(freeze(), "allow", &[]);
    for (field, value) in [
        ("seq", json!(2)),
        ("prev", json!("0".repeat(64))),
        ("time_ms", json!(999)),
        ("request", json!("request-0")),
        ("decision", json!({"outcome": "deny", "reasons": ["bad_signature"]})),
    ] {
        let mut entry = sound.clone();
        entry[field] = value;
        assert!(matches!(log.step(&entry), Err(Disagreement::Chain(_))), "{field}");
    }
    assert_eq!(log.step(&sound), Ok(()));
}

#[test]
fn a_log_starts_with_an_allowed_init() {
    let mut log = Log::default();
    for first in [log.entry(freeze(), "allow", &[]), log.entry(init(), "deny", &["empty"])] {
        assert!(matches!(log.step(&first), Err(Disagreement::Chain(_))));
    }
}

#[test]
fn a_malformed_entry_is_unreadable() {
    let mut log = Log::initialized();
    let sound = log.entry(freeze(), "allow", &[]);
    let mut malformed = vec![Value::Null, json!([]), json!({})];
    for field in sound.as_object().unwrap().keys() {
        let mut entry = sound.clone();
        entry[field] = json!(-1.5);
        malformed.push(entry.clone());
        entry.as_object_mut().unwrap().remove(field);
        malformed.push(entry);
    }
    for (field, value) in [
        ("format", json!(3)),
        ("facts", json!({"blob": "0".repeat(64)})),
        ("op", json!({"op": "melt"})),
        ("op", json!({"op": "lease.release", "symbols": ["no-name"]})),
        ("op", json!({"op": "human.rotate", "key": "ssh-ed25519 AAAA"})),
    ] {
        let mut entry = sound.clone();
        entry[field] = value;
        malformed.push(entry);
    }
    for entry in malformed {
        assert!(matches!(log.step(&entry), Err(Disagreement::Unreadable(_))), "{entry}");
    }
    assert_eq!(log.step(&sound), Ok(()));
}

#[test]
fn settings_of_the_wrong_shape_do_not_parse() {
    assert!(parses("\u{feff}[sandbox]\r\nhosts = ['*.example.org:443']", OPEN_POLICY));
    for config in [
        "[unknown]",
        "leases = []",
        "integrity.on_unmediated = { freeze = {} }",
        "leases.unknown = 5",
        "approvals.changes = 10",
        "paths.critical = ['{']",
        "sandbox.hosts = ['a..b']",
    ] {
        assert!(!parses(config, OPEN_POLICY), "{config}");
    }
}

#[test]
fn a_deep_rule_is_refused_and_does_not_overflow_the_stack() {
    let nested = |depth| {
        let (open, close) = ("(".repeat(depth), ")".repeat(depth));
        format!("permit(principal, action, resource) when {{ {open}true{close} }};")
    };
    assert!(parses("", &nested(200)));
    assert!(!parses("", &nested(500_000)));
}

#[test]
fn a_deep_rule_gives_the_same_answer_on_any_stack() {
    let (open, close) = ("[".repeat(240), "]".repeat(240));
    let policy = format!("permit(principal, action, resource) when {{ {open}1{close} != [] }};");
    for kilobytes in [512, 1100, 1200, 2048, 8192] {
        let mut log = format_2::log_with(2, "", &policy);
        let thread = std::thread::Builder::new().stack_size(kilobytes << 10);
        let step = move || log.step(&log.entry(freeze(), "allow", &[]));
        assert_eq!(thread.spawn(step).unwrap().join().unwrap(), Ok(()), "{kilobytes}");
    }
}
