//! The fuzz target on fixed input, which needs no libFuzzer.
#![cfg(test)]

use std::collections::BTreeSet;

use arbitrary::{Arbitrary, Unstructured};
use lonca_core::{Hash, Op};
use lonca_fuzz::Script;

#[test]
fn scripts_reach_every_operation_and_their_logs_replay() {
    let mut seen = BTreeSet::new();
    for seed in 0..80 {
        let bytes: Vec<u8> = (0..20).flat_map(|block| Hash::of(&[seed, block]).0).collect();
        let script = Script::arbitrary(&mut Unstructured::new(&bytes)).unwrap();
        for (act, answer) in
            script.play().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"))
        {
            seen.insert(format!("{act} {}", answer.outcome));
        }
    }
    for name in Op::names() {
        let wanted = match name.as_str() {
            "repo.init" => "repo.init deny".to_owned(),
            // These take a red trunk, or a lucky clock. The corpus has them.
            "change.hold" | "daemon.resume" => continue,
            "change.park" | "human.revoke" => format!("{name} deny"),
            "human.recover" => format!("{name} refused"),
            "unknown" => "an unknown operation deny".to_owned(),
            _ => format!("{name} allow"),
        };
        assert!(seen.contains(&wanted), "{wanted} is not among {seen:?}");
    }
}
