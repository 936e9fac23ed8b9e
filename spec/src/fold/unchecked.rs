//! `unchecked`: the pending changes that await a `change.check`.

use crate::reasons::Outcome;
use crate::record::{Actor, Check, Entry, Facts, Op};
use crate::state::{Stage, State};
use crate::values::Format;

/// Runs after the entry's effects, and before tasks are settled.
pub fn update(state: &mut State, entry: &Entry) {
    if entry.format < Format::Two {
        return;
    }
    let outcome = entry.decision.outcome;
    match (&entry.op.fields, &entry.actor) {
        (Op::ChangeCheck(check), actor) => {
            if let Some(change) = counted(state, actor, check) {
                state.unchecked.remove(&change);
                if outcome == Outcome::Deny && check.caveat.is_none() {
                    state.requests.remove(&change);
                }
            }
        }
        (Op::ChangePark { change }, _) if outcome == Outcome::Escalate => {
            state.unchecked.remove(change);
        }
        (Op::ChangePropose(_), Actor::Agent { .. }) if outcome == Outcome::Escalate => {
            let facts = entry.facts.as_ref().and_then(Facts::of_proposal);
            let paths: Vec<_> = facts.into_iter().flat_map(|facts| facts.delta.paths()).collect();
            if !state.policy.settings.commands_for(&paths).is_empty() {
                state.unchecked.insert(entry.seq);
            }
        }
        _ => {}
    }
    let requests = &state.requests;
    state.unchecked.retain(|seq| requests.get(seq).is_some_and(|it| it.stage == Stage::Pending));
}

/// The change of a `change.check` that counts.
pub fn counted(state: &State, actor: &Actor, check: &Check) -> Option<u64> {
    let [item] = check.integration.changes.as_slice() else { return None };
    let counts = matches!(actor, Actor::Daemon)
        && !state.frozen
        && check.integration.parent == state.trunk
        && state.unchecked.contains(&item.change);
    counts.then_some(item.change)
}
