//! A child is never wider than its parent.

use lonca_core::*;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::model::{Model, Move, SYMBOLS, agent, files, grant, human, seeded};

/// `*` seems to hold `**`, and does not.
const GLOBS: [&str; 6] = ["*", "**", "a.rs", "*.rs", "deep/", "deep/*.rs"];
const OPS: [Action; 3] = [Action::CapAttenuate, Action::LeaseAcquire, Action::ChangePropose];
const DEEP: &str = "deep/b.rs#B";
const RULES: &str = r#"permit(principal, action, resource);
    forbid(principal, action == Lonca::Action::"change.propose", resource) when { context.task == "read" };"#;

fn limits() -> impl Strategy<Value = (Limits, Option<Line>)> {
    let paths = subsequence(&GLOBS[..], 1..3)
        .prop_map(|it| it.into_iter().map(String::from).collect::<Vec<_>>().try_into().unwrap());
    let symbols = subsequence(&SYMBOLS[..], 1..4)
        .prop_map(|it| it.iter().map(|id| id.parse().unwrap()).collect());
    let ops = subsequence(&OPS[..], 2..=3).prop_map(|it| it.into_iter().collect());
    let task = weighted(0.3, select(&["read", "write"][..]).prop_map(Line::flatten));
    let parts = (
        weighted(0.6, paths),
        weighted(0.2, symbols),
        weighted(0.2, ops),
        weighted(0.2, 0..2u32),
        any::<bool>(),
    );
    (
        parts.prop_map(|(paths, symbols, ops, files, hold)| Limits {
            paths,
            symbols,
            ops,
            files,
            hold,
            ..Limits::default()
        }),
        task,
    )
}

/// What a session gets when it leases a symbol, and when it then proposes a change to it.
fn outcomes(model: &Model, session: u8, symbol: &str) -> Vec<Outcome> {
    let mut model = Model::continuing(model);
    model.play(Move::Propose(session, symbol.parse().unwrap(), true));
    model.history.iter().map(|(_, record)| record.entry().decision.outcome).collect()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_child_is_allowed_nothing_that_its_parent_is_not(parent in limits(), child in limits(), inherits: bool) {
        let mut model = Model::after(&[]);
        let update = PolicyUpdate { files: files(1, RULES), replaces: Seq::default(), force: false };
        model.ask(human("ayse"), Op::PolicyUpdate(update), None);
        model.ask(human("ayse"), Op::SessionStart(Grant { limits: parent.0.clone(), task: parent.1, ..grant(8) }), None);
        model.play(Move::Isolate(8));
        let limits = if inherits { child.0.or(parent.0) } else { child.0 };
        let wanted = Grant { limits, task: child.1, ttl_ms: Millis::minutes(999), ..grant(9) };
        model.ask(agent(8), Op::CapAttenuate(wanted), None);
        let sessions = model.state.sessions();
        if let Some(child) = sessions.get(&grant(9).session) {
            prop_assert!(child.until_ms <= sessions[&grant(8).session].until_ms);
            for symbol in SYMBOLS.into_iter().chain([DEEP]) {
                let (parents, childs) = (outcomes(&model, 8, symbol), outcomes(&model, 9, symbol));
                prop_assert!(parents.iter().zip(&childs).all(|(a, b)| a <= b), "{symbol}: {parents:?} {childs:?}");
            }
        }
    }
}
