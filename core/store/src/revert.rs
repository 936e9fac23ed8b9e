//! Taking a commit back, and noticing that a proposal does.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Delta, ObjectId, Proposal, Seq, State, Trace};

use crate::{Engine, Store, StoreError, TreeMerge, engine_of};

/// Each costs two merges.
const CANDIDATES_MAX: usize = 16;

impl Store {
    /// [`Store::replay_with`] engine 1.
    pub fn replay(
        &self,
        from: ObjectId,
        to: ObjectId,
        tree: ObjectId,
    ) -> Result<TreeMerge, StoreError> {
        self.replay_with(Engine::V1, from, to, tree)
    }

    /// Applies to `tree` what changed between the commits `from` and `to`.
    pub fn replay_with(
        &self,
        engine: Engine,
        from: ObjectId,
        to: ObjectId,
        tree: ObjectId,
    ) -> Result<TreeMerge, StoreError> {
        self.merge_with(engine, self.tree_of(from)?, tree, self.tree_of(to)?)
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
                Entry::Vacant(unknown) => {
                    *unknown.insert(self.undoes(engine_of(state.format()), proposal, trace)?)
                }
            };
            undone.extend(is_undone.then_some(trace.change));
        }
        Ok(undone)
    }

    fn undoes(
        &self,
        engine: Engine,
        proposal: &Proposal,
        trace: &Trace,
    ) -> Result<bool, StoreError> {
        let is_gone_from = |tree| {
            self.replay_with(engine, trace.commit, trace.parent, tree)
                .map(|merged| merged.conflicts.is_empty() && merged.tree == tree)
        };
        Ok(self.is_in_history(trace.commit, proposal.base)?
            && is_gone_from(proposal.tree)?
            && !is_gone_from(self.tree_of(proposal.base)?)?)
    }
}
