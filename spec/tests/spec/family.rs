//! "What a family may hold".

use serde_json::{Value, json};

use crate::changes::{FIRST, agent, grant, start};
use crate::format_2::{files, is_unreadable, log_with, unsigned, update};
use crate::log::{Log, OPEN_POLICY};
use crate::task_helpers::{SECOND, THIRD, approve, ask, sign, with};

const FOURTH: &str = "ses_0000000000000004";
const ACQUIRE: &str = "lease.acquire";
const INTEREST: &str = "lease.interest";

pub fn child(session: &str) -> Value {
    with(grant(session), json!({"op": "cap.attenuate", "harness": null}))
}

pub fn lease(op: &str, symbols: &[&str]) -> Value {
    let items: Vec<_> = symbols.iter().map(|it| json!({"kind": "edit", "symbol": it})).collect();
    json!({
        "op": op, "set": "lse_0000000000000001", "intent": "edit", "ttl_ms": 30_000, "items": items,
    })
}

fn started(config: &str, policy: &str) -> Log {
    let mut log = log_with(2, config, policy);
    start(&mut log, FIRST);
    log
}

fn escalating(action: &str) -> String {
    format!(
        r#"{OPEN_POLICY} @id("look") @escalate
        forbid(principal, action == Lonca::Action::"{action}", resource);"#
    )
}

#[test]
fn the_keys_and_the_reason_are_words_of_format_2() {
    for key in ["sessions.children_max", "sessions.quota_mb", "leases.count_max"] {
        for (format, value, parses) in [
            (2, "0", true),
            (2, "4294967295", true),
            (2, "4294967296", false),
            (2, "-1", false),
            (1, "1", false),
        ] {
            let op = update(files(&format!("{key} = {value}"), OPEN_POLICY), 0);
            let reasons = if parses { &[][..] } else { &["policy_invalid"][..] };
            sign(&mut log_with(format, "", OPEN_POLICY), op, reasons);
        }
    }
    let mut log = Log::initialized();
    let entry = unsigned(&log, agent(FIRST), lease(ACQUIRE, &[]), "deny", &["too_many_leases"]);
    assert!(is_unreadable(&mut log, &entry));
}

#[test]
fn grandchildren_and_ended_children_count_until_they_are_forgotten() {
    let mut log =
        log_with(2, "sessions = { children_max = 2, ttl_minutes_max = 99999 }", OPEN_POLICY);
    sign(&mut log, with(grant(FIRST), json!({"ttl_ms": 2_000_000_000})), &[]);
    ask(&mut log, agent(FIRST), child(SECOND), &[]);
    ask(&mut log, agent(SECOND), child(THIRD), &[]);
    ask(&mut log, agent(THIRD), child(FOURTH), &["too_many_sessions"]);
    sign(&mut log, json!({"op": "session.end", "session": SECOND}), &[]);
    log.time_ms += 14 * 24 * 3_600_000;
    ask(&mut log, agent(FIRST), child(FOURTH), &["too_many_sessions"]);
    ask(&mut log, agent(FIRST), child(FOURTH), &[]);
}

#[test]
fn a_family_has_room_for_a_thousand_children_and_in_format_1_for_more() {
    for (format, reasons) in [(1, &[][..]), (2, &["too_many_sessions"][..])] {
        let mut log = log_with(format, "", OPEN_POLICY);
        start(&mut log, FIRST);
        for number in 0..1000 {
            let op = with(child(&format!("ses_1{number:015}")), json!({"ttl_ms": 1}));
            ask(&mut log, agent(FIRST), op, &[]);
            log.time_ms += 1;
        }
        ask(&mut log, agent(FIRST), child(SECOND), reasons);
    }
}

#[test]
fn different_symbols_of_the_items_and_of_the_live_leases_of_the_family_count() {
    let mut log = started("leases.count_max = 2", OPEN_POLICY);
    ask(&mut log, agent(FIRST), child(SECOND), &[]);
    start(&mut log, THIRD);
    ask(&mut log, agent(THIRD), lease(ACQUIRE, &["z.rs#a", "z.rs#b"]), &[]);
    ask(&mut log, agent(SECOND), lease(ACQUIRE, &["a.rs#f"]), &[]);
    ask(&mut log, agent(FIRST), lease(ACQUIRE, &["a.rs#g", "a.rs#g"]), &[]);
    ask(&mut log, agent(FIRST), lease(ACQUIRE, &["a.rs#g"]), &[]);
    for op in [ACQUIRE, INTEREST] {
        for symbol in ["a.rs#g.inner", "a.rs#<imports>", "CHANGELOG.md#<file>"] {
            ask(&mut log, agent(FIRST), lease(op, &[symbol]), &["too_many_leases"]);
        }
    }
    let timeless = with(lease(ACQUIRE, &["a.rs#h"]), json!({"ttl_ms": 0}));
    ask(&mut log, agent(FIRST), timeless, &["too_many_leases", "ttl_out_of_range"]);
    log.time_ms += 30_000;
    ask(&mut log, agent(FIRST), lease(ACQUIRE, &["a.rs#h", "a.rs#i"]), &[]);
}

#[test]
fn too_many_leases_does_not_stop_the_last_check() {
    let mut log = started("leases.count_max = 2", OPEN_POLICY);
    start(&mut log, SECOND);
    start(&mut log, THIRD);
    ask(&mut log, agent(THIRD), lease(ACQUIRE, &["a.rs#f"]), &[]);
    ask(&mut log, agent(SECOND), lease(INTEREST, &["a.rs#f", "a.rs#g"]), &[]);
    let op = lease(ACQUIRE, &["a.rs#g", "a.rs#h", "a.rs#i"]);
    let reserved = format!("lease_reserved:a.rs#g:{SECOND}:edit");
    ask(&mut log, agent(FIRST), op, &["too_many_leases", &reserved]);
}

#[test]
fn a_gift_counts_against_the_family_that_gets_it() {
    let reply = |step: &str, symbol: &str| json!({"op": "negotiate", "step": step, "symbols": [symbol], "to": SECOND, "message": "ok"});
    let mut log = started("leases.count_max = 2", OPEN_POLICY);
    start(&mut log, SECOND);
    ask(&mut log, agent(SECOND), child(THIRD), &[]);
    ask(&mut log, agent(FIRST), lease(ACQUIRE, &["a.rs#f", "a.rs#g"]), &[]);
    ask(&mut log, agent(SECOND), lease(INTEREST, &["a.rs#f.x", "a.rs#f.y"]), &[]);
    ask(&mut log, agent(THIRD), lease(ACQUIRE, &["b.rs#h"]), &[]);
    ask(&mut log, agent(FIRST), reply("give", "a.rs#f"), &["too_many_leases"]);
    let to_itself = ["too_many_leases", "not_asked:a.rs#f", "not_held:a.rs#f"];
    ask(&mut log, agent(SECOND), reply("give", "a.rs#f"), &to_itself);
    ask(&mut log, agent(FIRST), reply("decline", "a.rs#f"), &[]);
    ask(&mut log, agent(FIRST), reply("give", "a.rs#f.x"), &[]);
}

#[test]
fn a_recheck_heeds_both_caps() {
    for (action, ops, reason) in [
        ("cap.attenuate", [child(SECOND), child(THIRD)], "too_many_sessions"),
        (ACQUIRE, [lease(ACQUIRE, &["a#f"]), lease(ACQUIRE, &["a#g"])], "too_many_leases"),
    ] {
        let config = "sessions.children_max = 1\nleases.count_max = 1";
        let mut log = started(config, &escalating(action));
        let waiting =
            ops.map(|op| ask(&mut log, agent(FIRST), op, &["policy:look", "approvals=1"]));
        let [first, second] = waiting.map(|seq| approve(&log, seq));
        sign(&mut log, first, &["released"]);
        sign(&mut log, second, &["recheck_failed", reason]);
    }
}
