//! The fuzz targets on fixed input, which needs no libFuzzer. `--nocapture` shows the counts.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Op, Reason};
use lonca_fuzz::damage::Harm;
use lonca_fuzz::parsers::Parser;
use lonca_fuzz::replay::Decided;
use lonca_fuzz::{damage, parsers, replay, symbols};
use strum::VariantArray;

const SCRIPTS_MAX: usize = 20_000;

/// Only answers count that were given after a script had left its scenario's course.
#[test]
fn scripts_reach_every_operation_and_every_reason_and_their_logs_replay() {
    let never_allowed = ["repo.init", "unknown"];
    let op = |name: String| {
        let outcome = match name.as_str() {
            "change.park" | "task.suggest" => "escalate",
            name if never_allowed.contains(&name) => "deny",
            _ => "allow",
        };
        format!("{name} {outcome}")
    };
    let mut missing: BTreeSet<String> =
        Op::names().map(op).chain(Reason::CODES.iter().map(|it| it.to_string())).collect();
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
