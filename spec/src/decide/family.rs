//! "What a family may hold". Format 1 has neither cap.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::Findings;
use crate::record::{LeaseRequest, Negotiation, Step};
use crate::state::Session;
use crate::values::Format;

impl Case<'_> {
    pub(super) fn check_family_size(&self, family: &[&Session], found: &mut Findings) {
        let is_full = family.len() as u64 > self.settings.children_max;
        found.deny_if(self.format >= Format::Two && is_full, "too_many_sessions");
    }

    /// Unlike the asker, the interest that counts here may be the actor's own.
    pub(super) fn check_gift_count(&self, negotiation: &Negotiation, found: &mut Findings) {
        let to = negotiation.to.as_deref().filter(|_| negotiation.step == Step::Give);
        let Some(interest) = to.and_then(|to| self.state.interest_of(to, self.now)) else { return };
        self.check_lease_count(&interest.session, &interest.gift(&negotiation.symbols), found);
    }

    pub(super) fn check_lease_count(
        &self,
        taker: &str,
        request: &LeaseRequest,
        found: &mut Findings,
    ) {
        if self.format < Format::Two {
            return;
        }
        let is_too_many = |count: usize| count as u64 > self.settings.lease_count_max;
        // Far below the cap, whose leases they are does not matter.
        if !is_too_many(request.items.len() + self.state.leases.len()) {
            return;
        }
        let family: BTreeSet<_> = self.state.family(taker).into_iter().map(Session::id).collect();
        let leases = self.state.live_leases(self.now);
        let held = leases.filter(|(_, lease)| family.contains(lease.session.as_str()));
        let symbols: BTreeSet<_> =
            held.map(|(leased, _)| leased).chain(request.symbols()).collect();
        found.deny_if(is_too_many(symbols.len()), "too_many_leases");
    }
}
