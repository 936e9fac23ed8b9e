//! The fuzz targets on fixed input, which needs no libFuzzer. `--nocapture` shows the counts.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use lonca_core::{Entry, Op, Reason, THREAD_STACK_BYTES};
use lonca_fuzz::damage::Harm;
use lonca_fuzz::parsers::Parser;
use lonca_fuzz::replay::Decided;
use lonca_fuzz::{damage, histories, parsers, replay, symbols};
use strum::VariantArray;

const HISTORIES: usize = 150;
const SCRIPTS_MAX: usize = 20_000;

/// Each operation with the outcome that it is for, and each reason's code.
fn every_operation_and_reason() -> BTreeSet<String> {
    let never_allowed = ["repo.init", "unknown"];
    let op = |name: String| {
        let outcome = match name.as_str() {
            "change.park" | "task.suggest" => "escalate",
            name if never_allowed.contains(&name) => "deny",
            _ => "allow",
        };
        format!("{name} {outcome}")
    };
    Op::names().map(op).chain(Reason::CODES.iter().map(|it| it.to_string())).collect()
}

/// `LONCA_HISTORIES=7..8` plays one history again and prints it, and `0..40000` plays ten million entries.
#[test]
fn both_implementations_agree_on_histories_that_reach_every_operation_and_every_reason() {
    let numbers = std::env::var("LONCA_HISTORIES").unwrap_or(format!("0..{HISTORIES}"));
    let (first, end) = numbers.split_once("..").unwrap();
    let numbers = first.parse::<usize>().unwrap()..end.parse().unwrap();
    let mut counts = BTreeMap::<String, u64>::new();
    let play = || {
        for number in numbers.clone() {
            let count = |entry: &Entry| {
                if numbers.len() == 1 {
                    println!("{}", serde_json::json!(entry));
                }
                let (op, outcome) = (entry.op.name(), entry.decision.outcome);
                let codes = entry.decision.reasons.iter().map(|it| it.code().to_owned());
                let totals = ["all".to_owned(), format!("all {outcome}"), entry.format.to_string()];
                for key in codes.chain([format!("{op} {outcome}")]).chain(totals) {
                    *counts.entry(key).or_default() += 1;
                }
            };
            let played =
                catch_unwind(AssertUnwindSafe(|| histories::run(&histories::seed(number), count)));
            assert!(played.is_ok(), "LONCA_HISTORIES={number}..{} fails", number + 1);
        }
    };
    // On a smaller stack, each decision would map one of its own.
    let thread = std::thread::Builder::new().stack_size(THREAD_STACK_BYTES);
    std::thread::scope(|scope| thread.spawn_scoped(scope, play).unwrap().join().unwrap());
    println!("{counts:#?}");
    if numbers.len() >= HISTORIES {
        let missing = Vec::from_iter(
            every_operation_and_reason().into_iter().filter(|it| !counts.contains_key(it)),
        );
        assert!(missing.is_empty(), "{missing:?} were never reached");
        assert!(counts["all allow"] > counts["all deny"] / 2, "mostly denials: {counts:#?}");
    }
}

/// Only answers count that were given after a script had left its scenario's course.
#[test]
fn scripts_reach_every_operation_and_every_reason_and_their_logs_replay() {
    let mut missing = every_operation_and_reason();
    let (mut counts, mut scripts) = (BTreeMap::<String, u32>::new(), 0);
    let scenarios = replay::seeds().len();
    for number in 0.. {
        if missing.is_empty() {
            break;
        }
        assert!(number < SCRIPTS_MAX, "{missing:?} were never reached");
        // After one script of each scenario, only those are played that come near something missing.
        let is_missing =
            |word: &String| missing.iter().any(|it| it.split(' ').next() == Some(word));
        if number >= scenarios && !replay::words_of_seed(number).iter().any(is_missing) {
            continue;
        }
        for Decided { op, outcome, codes } in replay::run(&replay::seed(number)) {
            for key in
                codes.into_iter().chain([format!("{op} {outcome}"), format!("all {outcome}")])
            {
                missing.remove(&key);
                *counts.entry(key).or_default() += 1;
            }
        }
        scripts += 1;
    }
    println!("{scripts} scripts: {counts:#?}");
    assert!(counts["all allow"] > counts["all deny"] / 4, "mostly denials: {counts:#?}");
}

#[test]
fn every_harm_is_done_and_caught() {
    let mut counts = BTreeMap::<Harm, u32>::new();
    for harm in damage::seeds().iter().flat_map(|seed| damage::run(seed)) {
        *counts.entry(harm).or_default() += 1;
    }
    println!("{counts:?}");
    assert!(counts.keys().eq(Harm::VARIANTS), "{counts:?}");
}

#[test]
fn every_parser_accepts_a_seed_and_survives_half_of_each() {
    let seeds = parsers::seeds();
    let accepted: BTreeSet<Parser> = seeds.iter().filter_map(|seed| parsers::run(seed)).collect();
    assert!(accepted.iter().eq(Parser::VARIANTS), "{accepted:?}");
    for seed in &seeds {
        parsers::run(&seed[..seed.len() / 2]);
    }
}

#[test]
fn the_engines_cases_keep_its_laws_and_many_merge() {
    let merged = symbols::seeds().iter().filter(|seed| symbols::run(seed)).count();
    assert!(merged > 100, "{merged}");
}
