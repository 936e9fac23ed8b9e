//! Rules for when something has gone wrong: a write around the gate, or a secret in the store.

use crate::policy::OnUnmediated;
use crate::steps::Case;
use crate::{Facts, Findings, Line, Reason, Redactable, Seq};

const LOG_REF: &str = "refs/lonca/oplog";

/// Whoever can move the log has more than trunk to hide, so that always freezes.
pub(super) fn answer_to_stray(case: &Case, name: &Line) -> Reason {
    let freezes =
        name.as_str() == LOG_REF || case.config().integrity.on_unmediated == OnUnmediated::Freeze;
    if freezes { Reason::Frozen } else { Reason::Restored }
}

pub(super) fn check_redact(case: &Case, entry: Seq, found: &mut Findings) {
    // What a closed entry is cannot change while its redaction waits.
    if case.is_recheck {
        return;
    }
    match case.ctx.facts {
        _ if case.state.requests.contains_key(&entry) => found.deny(Reason::StillWaiting(entry)),
        Some(Facts::Redaction { target: Redactable::Proposal | Redactable::Outputs, .. }) => {}
        Some(Facts::Redaction { target: Redactable::Landed, .. }) => {
            found.deny(Reason::OnTrunk(entry))
        }
        _ => found.deny(Reason::NotRedactable(entry)),
    }
}
