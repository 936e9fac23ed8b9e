//! The checks of `approve` and `reject`, and "Counting an approval".

use super::Case;
use crate::reasons::{Decision, Findings, Outcome, asks_for};
use crate::record::Op;
use crate::state::{Request, Stage};
use crate::values::Hash;

impl<'a> Case<'a> {
    pub(super) fn check_answer(&self, seq: u64, entry: &Hash, found: &mut Findings) {
        let Some(request) = self.state.request_at(seq, Stage::Pending) else {
            return found.deny(format!("not_waiting:{seq}"));
        };
        found.deny_if(*entry != request.entry, "wrong_entry");
        found.deny_if(
            matches!(self.op.fields, Op::Approve { .. })
                && self.has_approved(request)
                && (request.approvers.len() as u64) < self.needed(request),
            "already_approved",
        );
    }

    pub(super) fn count_approval(&self, request: &'a Request) -> Decision {
        let given = request.approvers.len() as u64 + u64::from(!self.has_approved(request));
        let needed = self.needed(request);
        if given < needed {
            return Decision::new(Outcome::Allow, format!("approvals_left={}", needed - given));
        }
        let (mut recheck, _) = self.recheck(request);
        match recheck.outcome {
            Outcome::Deny => {
                recheck.reasons.insert(0, "recheck_failed".to_owned());
                recheck
            }
            Outcome::Escalate if !request.answers(&recheck.reasons, given, self.format) => recheck,
            Outcome::Escalate | Outcome::Allow => Decision::new(Outcome::Allow, "released"),
        }
    }

    fn has_approved(&self, request: &Request) -> bool {
        self.actor.human().is_some_and(|name| request.approvers.contains(name))
    }

    fn needed(&self, request: &Request) -> u64 {
        asks_for(&request.reasons).min(self.state.cap())
    }
}
