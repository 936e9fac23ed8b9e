//! "The chain", less the daemon's signature, which is no part of an entry.

use crate::Disagreement;
use crate::reasons::{CREDENTIAL_FAILURES, Outcome};
use crate::record::{Entry, Op};
use crate::state::State;

pub fn check(state: &State, entry: &Entry) -> Result<(), Disagreement> {
    let is_allowed_init =
        matches!(entry.op.fields, Op::RepoInit { .. }) && entry.decision.outcome == Outcome::Allow;
    let problem = if entry.seq != state.next_seq {
        format!("its seq is {}, and the next is {}", entry.seq, state.next_seq)
    } else if entry.prev != state.head {
        format!("its prev is {}, and the last hash is {}", entry.prev.0, state.head.0)
    } else if entry.time_ms < state.time_ms {
        format!("its time is {}, and the last was {}", entry.time_ms, state.time_ms)
    } else if entry.format < state.format {
        format!("it has {}, and the last had {}", entry.format, state.format)
    } else if state.is_initialized() && entry.format > state.format && !is_allowed_upgrade(entry) {
        format!("a log rises to {} only by an allowed format.upgrade to it", entry.format)
    } else if !state.is_initialized() && !is_allowed_init {
        "a log starts with an allowed repo.init".to_owned()
    } else if let Some(id) = entry.request.as_ref().filter(|id| state.answered.contains(*id)) {
        format!("the request {id} was answered before")
    } else if let Some(code) = CREDENTIAL_FAILURES.iter().find(|code| entry.decision.has(code)) {
        format!("a request that fails with {code} gets no entry")
    } else {
        return Ok(());
    };
    Err(Disagreement::Chain(problem))
}

fn is_allowed_upgrade(entry: &Entry) -> bool {
    matches!(&entry.op.fields, Op::FormatUpgrade(upgrade) if upgrade.format == entry.format)
        && entry.decision.outcome == Outcome::Allow
}
