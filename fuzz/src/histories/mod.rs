//! Generates a whole history in memory, in either format or across the upgrade, and gives each entry to
//! both implementations of the rules. They must agree, and the invariants must hold.
//!
//! No daemon, disk or Git is involved, and the facts are made up, so it decides thousands of entries a
//! second.

mod changes;
mod dice;
mod governance;
mod invariants;
mod policies;
mod proposals;
mod requests;
mod sessions;
mod tasks;
mod words;

use arbitrary::Unstructured;
use lonca_core::{
    Action, Ctx, Entry, Format, HumanSignature, Millis, Outcome, Reason, Seq, State, decide, fold,
};
use lonca_spec::Replay;
use serde_json::json;
use strum::IntoEnumIterator;

use self::dice::Dice;
use self::invariants::Invariants;
use self::requests::{Asker, Request};
use crate::noise;

const START_MS: Millis = Millis::new(1_800_000_000_000);
/// How many of the last proposals a request may name.
const PROPOSALS_MAX: usize = 6;
const FAILED_MAX: usize = 2;

/// Plays the history that `bytes` spell, and shows `on_entry` each decided request, also one that a log
/// would not get.
pub fn run(bytes: &[u8], mut on_entry: impl FnMut(&Entry)) {
    let mut dice = Dice(Unstructured::new(bytes));
    let first_format = dice.pick(&[Format::V2, Format::V2, Format::V1]);
    // Each history dwells on some actions and leaves others out, and so gets deep into a few rules.
    let mut actions = vec![Action::ChangePropose];
    for action in Action::iter() {
        let count = requests::weight(action) * dice.pick(&[1, 1, 1, 1, 0, 0, 0, 6]);
        actions.extend(std::iter::repeat_n(action, count));
    }
    let odds_of_a_pause = dice.pick(&[24, 6, 96]);
    let mut history = History { now: START_MS, ..History::default() };
    while !dice.0.is_empty() {
        history.now = history.now + history.pause(&mut dice, odds_of_a_pause);
        let History { state, now, proposals, failed, last_signature, .. } = &history;
        let action = dice.pick(&actions);
        let mut asker = Asker { dice: &mut dice, state, now: *now, proposals, failed };
        let (request, format) = match state.is_initialized() {
            true => {
                let request = asker.ask(action);
                let format = state.format_for(&request.op);
                (request, format)
            }
            false => (asker.genesis(first_format), first_format),
        };
        let signature = asker.signature(&request, last_signature.as_ref());
        let entry = history.decide(request, format, signature);
        // The daemon refuses such a request before the rules see it.
        if entry.since() <= entry.format {
            on_entry(&entry);
            history.add(&entry);
        }
    }
}

/// A history of a few hundred entries for each number.
pub fn seed(number: usize) -> Vec<u8> {
    noise(number, 12_000)
}

/// Some to start from.
pub fn seeds() -> Vec<Vec<u8>> {
    (0..32).map(|number| noise(number, 4000)).collect()
}

#[derive(Default)]
struct History {
    state: State,
    second: Replay,
    invariants: Invariants,
    now: Millis,
    proposals: Vec<Seq>,
    failed: Vec<Seq>,
    last_signature: Option<HumanSignature>,
}

impl History {
    /// The time to the next request. It often ends just as something runs out, or a millisecond off.
    fn pause(&self, dice: &mut Dice, odds: usize) -> Millis {
        if !dice.one_in(odds) {
            return Millis::new(dice.pick(&[1000, 0, 1, 5000]));
        }
        let leases = self.state.leases(self.now).map(|(_, lease)| lease.until_ms);
        let turns =
            self.state.interests(self.now).flat_map(|it| [it.turn_ms, it.reserved_until_ms]);
        let landings = self.state.recent_changes().back().map(|it| it.time_ms + dice.span());
        let ends = leases
            .chain(turns)
            .chain(landings)
            .filter(|it| *it < self.now + Millis::minutes(24 * 60));
        match dice.among(ends).filter(|_| dice.one_in(2)) {
            Some(end) => end.since(self.now + Millis::new(dice.up_to(1).into())),
            None => dice.span(),
        }
    }

    fn decide(&self, request: Request, format: Format, human: Option<HumanSignature>) -> Entry {
        let (Request { actor, op, facts, evidence }, state, time_ms) =
            (request, &self.state, self.now);
        let ctx = Ctx { format, facts: facts.as_ref(), evidence: &evidence, ..state.ctx(time_ms) };
        let decision = decide(state, &actor, &op, human.as_ref(), &ctx);
        let (seq, prev) = (state.next_seq(), state.head());
        Entry {
            format,
            seq,
            prev,
            time_ms,
            request: None,
            actor,
            op,
            evidence,
            facts,
            decision,
            human,
        }
    }

    fn add(&mut self, entry: &Entry) {
        let (state, spelt) = (&self.state, json!(entry));
        let would_start_a_format = !state.is_initialized() || state.format() < entry.format;
        let gets_no_entry = entry.decision.is_credential_failure()
            || (would_start_a_format && entry.decision.outcome != Outcome::Allow);
        let second_opinion = if gets_no_entry {
            self.second.compare(&spelt)
        } else {
            self.invariants.before(state, entry);
            let trunk = state.trunk();
            self.state = fold(std::mem::take(&mut self.state), entry);
            self.invariants.after(&self.state, entry, trunk != self.state.trunk());
            self.remember(entry);
            self.second.step(&spelt, &self.state.head().to_string())
        };
        if let Err(disagreement) = second_opinion {
            panic!("entry {}: {disagreement}\n{spelt}", entry.seq);
        }
    }

    fn remember(&mut self, entry: &Entry) {
        if entry.op.proposal().is_some() && entry.decision.outcome != Outcome::Deny {
            self.proposals.push(entry.seq);
            self.proposals.drain(..self.proposals.len().saturating_sub(PROPOSALS_MAX));
        }
        if let [Reason::CheckFailed(_)] = entry.decision.reasons[..] {
            self.failed.extend(entry.op.concerns());
            self.failed.drain(..self.failed.len().saturating_sub(FAILED_MAX));
        }
        self.last_signature = entry.human.clone().or(self.last_signature.take());
    }
}
