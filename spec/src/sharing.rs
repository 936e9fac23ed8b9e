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

    /// The change uses whatever competes with one of these.
    pub fn unshared_symbols<'a>(&self, change: &'a Request) -> impl Iterator<Item = &'a Symbol> {
        let facts = change.change();
        change
            .symbols()
            .filter(move |it| facts.is_some_and(|facts| !self.is_shared_for(&it.path, facts)))
    }
}
