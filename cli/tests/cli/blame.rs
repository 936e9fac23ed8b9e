//! Only the guilty change is blamed, and a failed one can be tried again.

use serde_json::{Value, json};

use crate::oracle::Oracle;
use crate::shell::Shell;

const UNLESS_BAD: &str = "&& test ! -e bad";

/// The exit status of each run in the last integration, and whether it was on the last tree.
fn attempts(shell: &Shell) -> Vec<(i64, bool)> {
    let entry = shell.entries("change.integrate").pop().unwrap();
    let runs = entry["evidence"].as_array().unwrap();
    let tree = &runs.last().unwrap()["tree"];
    runs.iter().map(|run| (run["exit"].as_i64().unwrap(), run["tree"] == *tree)).collect()
}

#[test]
fn one_chance_failure_evicts_nobody_and_every_attempt_is_on_record() {
    let oracle = Oracle::failing(&[1]);
    let shell = Shell::with_config(&oracle.config(UNLESS_BAD), &["a"]);
    assert_eq!(shell.fate(&shell.propose("a", "touch a"))["state"], "landed");
    assert_eq!(attempts(&shell), [(1, true), (0, false), (0, true)]);
    assert_eq!(shell.fate(&shell.propose("a", "touch bad"))["state"], "denied");
    assert_eq!(attempts(&shell), [(1, true), (0, false), (1, true)]);
    assert_eq!(oracle.asked(), 7);
    shell.audit();
}

#[test]
fn retries_are_on_record_too() {
    let config = Oracle::failing(&[1, 2]).config(UNLESS_BAD) + "verification.retries = 2";
    let shell = Shell::with_config(&config, &["a"]);
    assert_eq!(shell.fate(&shell.propose("a", "touch a"))["state"], "landed");
    assert_eq!(attempts(&shell), [(1, true), (1, true), (0, true)]);
}

#[test]
fn each_attempt_starts_from_a_fresh_tree_and_the_same_caches() {
    let config = "[verification]\nretries = 1\ncaches = ['cache']
        test = 'test -e cache/tried -o -e ~/tried -o ! -e bad || { mkdir -p cache; touch cache/tried ~/tried; rm bad; false; }'";
    let shell = Shell::with_config(config, &["a"]);
    assert_eq!(shell.fate(&shell.propose("a", "touch bad"))["state"], "denied");
}

#[test]
fn a_check_that_fails_only_from_warm_caches_is_nobodys_fault() {
    let config = "[verification]\ncaches = ['venv']\ntest = 'test -e version && test ! -e bad'
        prepare = 'test -e venv/ok || { mkdir -p venv; touch venv/ok version; }'";
    let shell = Shell::with_config(config, &["a"]);
    shell.quietly("lonca check");
    for (edit, state) in [("touch a", "landed"), ("touch b", "landed"), ("touch bad", "denied")] {
        assert_eq!(shell.fate(&shell.propose("a", edit))["state"], state, "{edit}");
    }
}

#[test]
fn a_retry_keeps_the_approvals_of_an_unchanged_change() {
    let config = Oracle::failing(&[3, 5]).config(UNLESS_BAD);
    let mut shell = Shell::with_config(&config, &["a"]);
    let change = shell.propose("a", "touch Makefile");
    assert_eq!(shell.fate(&change)["state"], "pending");
    // A new daemon has no runs to reuse.
    shell.quietly(&format!("lonca daemon stop; lonca approve {change}"));
    assert_eq!(shell.fate(&change)["reasons"], json!(["check_failed:test"]));
    shell.quietly("lonca daemon stop");
    shell.run(&format!(
        "lonca retry {change} --wait
        lonca retry {change}
        lonca change {change} | sed -n '/^entries/,/^$/p'
        cd ../a
        lonca sync; git status --short; git log --format=%s"
    ));
    shell.matches("retry");
}

#[test]
fn a_retry_gets_past_what_trunk_has_left_in_the_caches() {
    let config = "verification = { caches = ['out'], test = 'mkdir -p out; cp src/* out; test $(ls out | wc -l) = 1' }";
    let shell = Shell::with_config(config, &["a"]);
    shell.quietly("lonca check");
    let change = shell.propose("a", "git mv src/billing.rs src/till.rs");
    assert_eq!(shell.fate(&change)["state"], "denied");
    shell.quietly(&format!("lonca retry {change} --wait"));
    assert_eq!(attempts(&shell), [(1, true), (0, false), (1, true), (0, true)]);
    assert_eq!(shell.fate(&shell.propose("a", "touch a"))["state"], "landed");
}

#[test]
fn only_the_listed_caches_outlast_a_run_and_an_undo_clears_them() {
    let config = "[verification]\ncaches = ['out', '~/.listed']
        test = '''ls -d out/* ~/.listed/* ~/.other/* 2>/dev/null | xargs -rn1 basename
        if [ -e plant ]; then for it in out ~/.listed ~/.other; do mkdir -p $it; touch $it/in-${it##*.}; done; fi'''";
    let shell = Shell::with_config(config, &["a"]);
    let seen = |change: &Value| {
        assert_eq!(shell.fate(change)["state"], "landed");
        let outputs = shell.outputs(change);
        outputs.lines().filter(|it| it.starts_with("in-")).collect::<Vec<_>>().join(" ")
    };
    let planting = shell.propose("a", "touch plant");
    assert_eq!(seen(&planting), "");
    assert_eq!(seen(&shell.propose("a", "touch a")), "in-listed in-out");
    assert_eq!(seen(&shell.json(&format!("lonca undo {planting}"))["change"]), "");
    assert_eq!(seen(&shell.propose("a", "touch b")), "");
}
