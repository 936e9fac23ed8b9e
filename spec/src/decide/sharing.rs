//! What format 2 no longer asks for: a lease on shared text, and a scope for a name.

use super::Case;
use crate::reasons::Findings;
use crate::record::{Op, ProposalFacts};
use crate::values::{Format, Symbol};

impl Case<'_> {
    /// Whether the proposal changes the symbol without a lease, where one would count.
    pub(super) fn lacks_lease(&self, symbol: &Symbol, facts: &ProposalFacts) -> bool {
        !self.own_leases().any(|leased| leased.covers(symbol))
            && !self.state.is_shared_for(&symbol.path, facts)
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
        for name in symbols.iter().filter(|symbol| symbol.is_name()) {
            found.denials.remove(&format!("scope_symbol:{name}"));
            if symbols.iter().all(|symbol| symbol.path != name.path || symbol.is_name()) {
                found.denials.remove(&format!("scope_path:{}", name.path));
            }
        }
    }
}
