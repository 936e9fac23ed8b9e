//! Rules that no scenario shows: the daemon writes no such entry, or not so many, or no answer tells.

use lonca_core::*;

use crate::model::{Model, Move, redecide};

/// The state before an agent's allowed request, and its entry.
fn allowed_request() -> (State, Entry) {
    let model = Model::after(&[Move::End(0)]);
    let (before, entry, _) = model.transitions().last().unwrap();
    assert_eq!(entry.decision.outcome, Outcome::Allow);
    (before.clone(), entry.clone())
}

#[test]
fn a_session_cannot_ask_under_another_agents_name() {
    let (state, mut entry) = allowed_request();
    let session = entry.actor.session().unwrap();
    entry.actor = Actor::Agent { name: "trusted".parse().unwrap(), session };
    assert_eq!(redecide(&state, &entry, state.policy()).reasons, [Reason::UnknownSession]);
}

#[test]
fn the_last_ten_thousand_request_ids_are_remembered() {
    let (mut state, mut entry) = allowed_request();
    let id = |number: u32| format!("request-{number}").parse::<Token>().unwrap();
    for number in 0..=10_000 {
        (entry.seq, entry.request) = (state.next_seq(), Some(id(number)));
        state = fold(state, &entry);
    }
    assert_eq!([0, 1].map(|number| state.answered(&id(number)).is_some()), [false, true]);
}

#[test]
fn a_session_remembers_twenty_thousand_written_files() {
    let (mut model, session) = (Model::after(&[]), SessionId([0; 8]));
    let seen = (0..=20_000).map(|number| format!("f{number}").parse().unwrap()).collect();
    model.ask(Actor::Daemon, Op::SessionObserve { session, seen, unseen: [].into() }, None);
    assert_eq!(model.state.sessions()[&session].writes.len(), 20_000);
}

#[test]
fn a_report_of_hooks_counts_for_nothing_without_a_harness() {
    let (mut model, session) = (Model::after(&[]), SessionId([0; 8]));
    let (seen, unseen) = Default::default();
    model.ask(Actor::Daemon, Op::SessionObserve { session, seen, unseen }, None);
    assert_eq!(model.state.sessions()[&session].observation, Observation::Unobserved);
}

#[test]
fn a_session_counts_its_denials() {
    let model = Model::after(&[Move::End(0), Move::End(0), Move::End(0)]);
    assert_eq!(model.state.sessions()[&SessionId([0; 8])].denials, 2);
}
