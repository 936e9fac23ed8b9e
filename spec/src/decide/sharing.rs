//! What format 2 no longer asks for: a lease on shared text, and a scope for a name.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::Findings;
use crate::record::{Op, ProposalFacts};
use crate::values::{Format, Relation, Symbol};

impl Case<'_> {
    /// Those of `symbols` that the proposal changes without a lease, where one would count.
    pub(super) fn unleased<'s>(
        &self,
        symbols: &[&'s Symbol],
        facts: &ProposalFacts,
    ) -> Vec<&'s Symbol> {
        let symbols = || symbols.iter().copied();
        let leased = Relation::CoveredBy.select(symbols(), self.own_leases_near(symbols()));
        symbols()
            .filter(|it| !leased.contains(it) && !self.state.is_shared_for(&it.path, facts))
            .collect()
    }

    /// Takes back the denials for scope that a lease operation got for its `<name>` symbols.
    pub(super) fn free_names_from_scope(&self, found: &mut Findings) {
        if self.format < Format::Two {
            return;
        }
        // A `lease.release` has no such denials.
        let symbols: Vec<&Symbol> = match &self.op.fields {
            Op::LeaseAcquire(request) | Op::LeaseInterest(request) => request.symbols().collect(),
            Op::Negotiate(negotiation) => negotiation.symbols.iter().collect(),
            _ => return,
        };
        let (names, others): (Vec<_>, Vec<_>) = symbols.into_iter().partition(|it| it.is_name());
        let scoped_paths: BTreeSet<_> = others.iter().map(|symbol| &symbol.path).collect();
        for name in names {
            found.denials.remove(&format!("scope_symbol:{name}"));
            if !scoped_paths.contains(&name.path) {
                found.denials.remove(&format!("scope_path:{}", name.path));
            }
        }
    }
}
