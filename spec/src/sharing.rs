//! "Shared text": the paths for which nobody has to take turns.
//!
//! The state's format stands for the entry's here and in `line`. They differ only while a
//! `repo.init` or a `format.upgrade` is decided, and neither asks about these terms.

use crate::record::ProposalFacts;
use crate::state::{Request, State};
use crate::values::{Format, Path, Symbol};

impl State {
    pub fn is_shared(&self, path: &Path) -> bool {
        self.format >= Format::Two && self.policy.settings.shared.guards(path)
    }

    /// Facts of format 1 have no `unions`, so nothing is shared there.
    pub fn is_shared_for(&self, path: &Path, facts: &ProposalFacts) -> bool {
        facts.unions.contains(path) || self.is_shared(path)
    }

    /// A request that is no change uses nothing.
    pub fn uses(&self, change: &Request, symbol: &Symbol) -> bool {
        change.change().is_some_and(|facts| {
            facts.delta.symbols().any(|changed| changed.competes(symbol))
                && !self.is_shared_for(&symbol.path, facts)
        })
    }
}
