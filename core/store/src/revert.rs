//! Taking a commit back, and noticing that a proposal does.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Delta, ObjectId, Proposal, Seq, State, Trace};

use crate::{Store, StoreError, TreeMerge};

/// Each costs two merges.
const CANDIDATES_MAX: usize = 16;

impl Store {
    /// `tree`, with the way from the commit `from` to the commit `to` gone once more.
    pub fn replay(
        &self,
        from: ObjectId,
        to: ObjectId,
        tree: ObjectId,
    ) -> Result<TreeMerge, StoreError> {
        self.merge(self.tree_of(from)?, tree, self.tree_of(to)?)
    }

    /// The recent changes that a proposal takes back, whether by `lonca undo` or by hand.
    pub(crate) fn undone_changes(
        &self,
        state: &State,
        proposal: &Proposal,
        delta: &Delta,
        known: &mut BTreeMap<ObjectId, bool>,
    ) -> Result<BTreeSet<Seq>, StoreError> {
        let is_touched = |trace: &&Trace| {
            delta.symbols_near(&trace.witness).any(|it| it.overlaps(&trace.witness))
        };
        let mut undone = BTreeSet::new();
        for trace in state.landings().iter().rev().filter(is_touched).take(CANDIDATES_MAX) {
            let is_undone = match known.entry(trace.commit) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => *unknown.insert(self.undoes(proposal, trace)?),
            };
            undone.extend(is_undone.then_some(trace.change));
        }
        Ok(undone)
    }

    fn undoes(&self, proposal: &Proposal, trace: &Trace) -> Result<bool, StoreError> {
        let is_gone_from = |tree| {
            self.replay(trace.commit, trace.parent, tree)
                .map(|merged| merged.conflicts.is_empty() && merged.tree == tree)
        };
        Ok(self.is_in_history(trace.commit, proposal.base)?
            && is_gone_from(proposal.tree)?
            && !is_gone_from(self.tree_of(proposal.base)?)?)
    }
}
