//! Lists of symbols are related as their pairs are.

use std::collections::BTreeSet;

use serde_json::json;

use crate::changes::{FIRST, agent, grant, start};
use crate::family::lease;
use crate::format_2::log_with;
use crate::log::{Log, OPEN_POLICY};
use crate::task_helpers::{SECOND, ask, sign, with};

const NAMES: [&str; 13] = [
    "<file>",
    "<imports>",
    "f",
    "f(",
    "f(a)",
    "f(b)",
    "f.g",
    "f(a).g",
    "f.g(a)",
    "f(b).g(b)",
    "f.h",
    "ff",
    "g.f",
];

fn segments(name: &str) -> Vec<(&str, Option<&str>)> {
    name.split('.').map(|it| it.split_once('(').map_or((it, None), |(a, b)| (a, Some(b)))).collect()
}

fn covers(a: &str, b: &str) -> bool {
    let (outer, inner) = (segments(a), segments(b));
    let mut pairs = outer.iter().zip(&inner);
    a == "<file>" || (outer.len() <= inner.len() && pairs.all(|(a, b)| a == b || *a == (b.0, None)))
}

fn compete(a: &str, b: &str) -> bool {
    let mut pairs = segments(a).into_iter().zip(segments(b));
    ![a, b].contains(&"<imports>")
        && ([a, b].contains(&"<file>")
            || pairs.all(|(a, b)| a == b || a == (b.0, None) || b == (a.0, None)))
}

/// Lists of three names that between them have every pair.
fn lists() -> impl Iterator<Item = [&'static str; 3]> {
    let triple = |a: usize, b: usize| [a, b, (a + b + 5) % NAMES.len()].map(|place| NAMES[place]);
    (0..NAMES.len()).flat_map(move |a| (0..a).map(move |b| triple(a, b)))
}

fn acquire(log: &mut Log, session: &str, path: &str, names: &[&str], reasons: &[&str]) {
    let symbols: Vec<_> = names.iter().map(|name| format!("{path}#{name}")).collect();
    let symbols: Vec<_> = symbols.iter().map(String::as_str).collect();
    ask(log, agent(session), lease("lease.acquire", &symbols), reasons);
}

fn spelt(reasons: &BTreeSet<String>) -> Vec<&str> {
    reasons.iter().map(String::as_str).collect()
}

#[test]
fn the_leases_that_are_in_the_way_or_released_are_those_of_a_search_by_pairs() {
    let mut log = log_with(2, "", OPEN_POLICY);
    start(&mut log, FIRST);
    start(&mut log, SECOND);
    let pairs = lists().flat_map(|held| lists().map(move |asked| (held, asked)));
    for (path, (held, asked)) in pairs.step_by(23).enumerate() {
        let path = &path.to_string();
        acquire(&mut log, FIRST, path, &held, &[]);
        let in_the_way = held.iter().filter(|a| asked.iter().any(|b| compete(a, b)));
        let reasons = in_the_way.map(|it| format!("lease_held:{path}#{it}:{FIRST}:edit")).collect();
        acquire(&mut log, SECOND, path, &asked, &spelt(&reasons));

        let frees = |a| held.iter().any(|b| *b != "<imports>" && covers(a, b));
        let idle = asked.iter().filter(|name| !frees(name));
        let reasons = idle.map(|name| format!("not_held:{path}#{name}")).collect();
        let symbols: BTreeSet<_> = asked.iter().map(|name| format!("{path}#{name}")).collect();
        let release = json!({"op": "lease.release", "symbols": symbols});
        ask(&mut log, agent(FIRST), release, &spelt(&reasons));
    }
}

#[test]
fn a_lease_inherits_its_age_through_the_items_before_it() {
    for (symbols, is_old) in [(["a#f", "a#f.b"], true), (["a#f.b", "a#f"], false)] {
        let mut log = log_with(1, "leases.contended_minutes_max = 1", OPEN_POLICY);
        for session in [FIRST, SECOND] {
            sign(&mut log, with(grant(session), json!({"ttl_ms": 600_000})), &[]);
        }
        let lasting = |op, symbols: &[&str]| with(lease(op, symbols), json!({"ttl_ms": 600_000}));
        ask(&mut log, agent(FIRST), lasting("lease.acquire", &["a#f.a"]), &[]);
        ask(&mut log, agent(SECOND), lasting("lease.interest", &["a#f"]), &[]);
        log.time_ms += 1000;
        ask(&mut log, agent(FIRST), lasting("lease.acquire", &symbols), &[]);
        log.time_ms += 59_000;
        let held = format!("lease_held:a#f.b:{FIRST}:edit");
        let reasons = if is_old { &[][..] } else { &[held.as_str()][..] };
        ask(&mut log, agent(SECOND), lasting("lease.acquire", &["a#f"]), reasons);
    }
}
