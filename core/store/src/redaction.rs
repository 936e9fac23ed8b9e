//! What a redaction takes away.

use lonca_core::{Entry, Op, Outcome, Redactable, Seq, State};

use crate::{Store, StoreError};

impl Store {
    /// What the entry `seq` is, as of `state`.
    pub(crate) fn redactable(&self, state: &State, seq: Seq) -> Result<Redactable, StoreError> {
        // The entries that share the next commit of the log are only in the state.
        if state.landings().iter().any(|trace| trace.change == seq) {
            return Ok(Redactable::Landed);
        }
        let mut target = Redactable::Nothing;
        for record in self.records_from(self.log_head()?, seq)? {
            let record = record?;
            match record.entry() {
                entry if entry.seq >= state.next_seq() => break,
                entry if entry.seq == seq && entry.op.proposal().is_some() => {
                    target = Redactable::Proposal
                }
                entry if entry.seq == seq && !entry.evidence.is_empty() => {
                    return Ok(Redactable::Outputs);
                }
                _ if target == Redactable::Nothing => break,
                Entry { op: Op::ChangeIntegrate(it), decision, .. }
                    if decision.outcome == Outcome::Allow
                        && it.changes.iter().any(|it| it.change == seq) =>
                {
                    return Ok(Redactable::Landed);
                }
                _ => {}
            }
        }
        Ok(target)
    }
}

/// The entries whose redaction takes away all the objects that `entry` names: itself, and the
/// proposals that it tried and did not land. Of a landing, only the outputs can go.
pub fn redacted_with(entry: &Entry) -> Vec<Seq> {
    let tried = match &entry.op {
        Op::ChangeIntegrate(_) if entry.decision.outcome == Outcome::Allow => return Vec::new(),
        Op::ChangeIntegrate(integration) | Op::ChangeCheck { integration, .. } => {
            integration.changes.iter().map(|it| it.change).collect()
        }
        Op::ChangeHold { change } => vec![*change],
        _ => Vec::new(),
    };
    tried.into_iter().chain(entry.op.proposal().map(|_| entry.seq)).collect()
}
