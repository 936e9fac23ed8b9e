//! What holds for every log, and for every policy.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::*;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::model::{Model, OPEN, files, moves, redecide, seeded};

const CONDITIONS: [&str; 6] = [
    "true",
    "context.tainted",
    "principal is Lonca::Agent",
    r#"context has path && context.path like "*.rs""#,
    r#"action == Lonca::Action::"lease.acquire""#,
    "context.files > 0",
];
const EFFECTS: [&str; 4] =
    ["permit", "forbid", r#"@escalate("x") forbid"#, r#"@escalate("x") @approvals("2") forbid"#];

fn rules() -> impl Strategy<Value = Vec<String>> {
    let rule = (prop::sample::select(&EFFECTS[..]), prop::sample::select(&CONDITIONS[..]));
    prop::collection::vec(rule, 0..5).prop_map(|rules| {
        let spell = |(id, (effect, condition))| {
            format!(r#"@id("r{id}") {effect}(principal, action, resource) when {{ {condition} }};"#)
        };
        rules.into_iter().enumerate().map(spell).collect()
    })
}

fn policy(rules: &[String]) -> Policy {
    Policy::parse(&files(1, &rules.join("\n"))).unwrap()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn replay_gives_the_same_decisions_and_state(moves in moves()) {
        let model = Model::after(&moves);
        let mut state = State::default();
        for (_, record) in &model.history {
            let record = Record::parse(&record.spelling().line, |_| None).unwrap();
            prop_assert_eq!(state.check_next(&record), Ok(()));
            prop_assert_eq!(&redecide(&state, record.entry(), state.policy()), &record.entry().decision);
            state = fold(state, record.entry());
        }
        prop_assert_eq!(state, model.state);
    }

    #[test]
    fn a_snapshot_holds_the_whole_state(moves in moves()) {
        let (state, config) = (Model::after(&moves).state, bincode::config::standard());
        let bytes = bincode::encode_to_vec(&state, config).unwrap();
        prop_assert_eq!(bincode::decode_from_slice::<State, _>(&bytes, config).unwrap().0, state);
    }

    #[test]
    fn a_denied_request_changes_no_session_lease_or_ref(moves in moves()) {
        let model = Model::after(&moves);
        for (before, entry, after) in model.transitions().filter(|it| it.1.decision.outcome == Outcome::Deny) {
            let live = |state: &State| -> Vec<_> {
                let sessions = state.sessions().values().filter(|it| it.is_live(entry.time_ms));
                sessions.map(|it| (it.grant.clone(), it.until_ms, it.observation, it.tainted_by.clone())).collect()
            };
            prop_assert_eq!(live(before), live(after));
            prop_assert!(before.leases(entry.time_ms).eq(after.leases(entry.time_ms)));
            prop_assert_eq!((before.trunk(), before.policy_seq()), (after.trunk(), after.policy_seq()));
        }
    }

    #[test]
    fn no_two_sessions_hold_overlapping_leases(moves in moves()) {
        // Spelled out here, so that the test does not lean on `SymbolId::overlaps`.
        let is_around = |outer: &SymbolId, inner: &SymbolId| {
            let rest = inner.to_string().strip_prefix(&outer.to_string()).map(str::to_owned);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '(']))
                || (outer.is_file() && outer.path() == inner.path())
        };
        for (_, entry, state) in Model::after(&moves).transitions() {
            for (a, first) in state.leases(entry.time_ms) {
                for (b, second) in state.leases(entry.time_ms) {
                    prop_assert!(first.session == second.session || !is_around(a, b), "{a} and {b}");
                }
            }
        }
    }

    #[test]
    fn nothing_lands_without_its_approvals(moves in moves()) {
        let (mut needed, mut approvers) = (BTreeMap::new(), BTreeMap::<Seq, BTreeSet<Name>>::new());
        for (before, entry, after) in Model::after(&moves).transitions().skip(1) {
            let asked = match entry.decision.reasons.last() {
                Some(Reason::Approvals(count)) => *count as usize,
                _ => 0,
            };
            match (&entry.op, entry.decision.outcome) {
                (Op::ChangePropose(_), Outcome::Allow | Outcome::Escalate) => drop(needed.insert(entry.seq, asked)),
                (Op::Approve { request, .. }, Outcome::Allow | Outcome::Escalate) => {
                    approvers.entry(*request).or_default().extend(entry.actor.human().cloned());
                }
                (Op::ChangeIntegrate(integration), Outcome::Allow) => {
                    let change = integration.changes[0].change;
                    prop_assert!(approvers.get(&change).map_or(0, BTreeSet::len) >= needed.remove(&change).unwrap());
                    continue;
                }
                _ => {}
            }
            prop_assert_eq!(before.trunk(), after.trunk());
        }
    }

    #[test]
    fn deny_beats_escalate_beats_allow(moves in moves(), rules in rules()) {
        let with_permit = |rules: &[String]| policy(&[rules, &[OPEN.to_owned()]].concat());
        let together = with_permit(&rules);
        let alone: Vec<Policy> = rules.chunks(1).chain([&[][..]]).map(with_permit).collect();
        let model = Model::after(&moves);
        // An approval's outcome also depends on how many came before it.
        let requests = model.transitions().filter(|it| !matches!(it.1.op, Op::Approve { .. } | Op::ChangeIntegrate(_)));
        for (state, entry, _) in requests {
            let strongest = alone.iter().map(|policy| redecide(state, entry, policy).outcome).max();
            prop_assert_eq!(Some(redecide(state, entry, &together).outcome), strongest);
        }
    }

    #[test]
    fn the_order_of_rules_does_not_matter(
        moves in moves(),
        (rules, shuffled) in rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
    ) {
        let (one, other) = (policy(&rules), policy(&shuffled));
        for (state, entry, _) in Model::after(&moves).transitions() {
            prop_assert_eq!(redecide(state, entry, &one), redecide(state, entry, &other));
        }
    }

    #[test]
    fn no_policy_lets_through_what_steps_1_and_2_refuse(moves in moves(), rules in rules()) {
        let (open, any) = (policy(&[OPEN.to_owned()]), policy(&rules));
        for (state, entry, _) in Model::after(&moves).transitions() {
            prop_assert!(redecide(state, entry, &any).outcome >= redecide(state, entry, &open).outcome);
        }
    }
}

/// The laws above would also hold for logs in which nothing happens.
#[test]
fn the_generated_logs_get_somewhere() {
    let mut runner = TestRunner::new(seeded(64));
    let mut seen = BTreeSet::new();
    for _ in 0..64 {
        let model = Model::after(&moves().new_tree(&mut runner).unwrap().current());
        for (_, entry, _) in model.transitions() {
            seen.insert(format!("{} {}", entry.op.name(), entry.decision.outcome));
            seen.extend(entry.decision.reasons.iter().map(|reason| reason.code().to_owned()));
        }
    }
    for wanted in [
        "change.integrate allow",
        "not_queued",
        "released",
        "approvals_left",
        "lease_held",
        "lease_missing",
        "scope_path",
        "session_expired",
    ] {
        assert!(seen.contains(wanted), "{wanted} is not among {seen:?}");
    }
}
