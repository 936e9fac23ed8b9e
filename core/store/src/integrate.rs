//! Waiting changes, merged one on top of the other.

use std::collections::BTreeSet;

use lonca_core::{
    Integration, IntegrationFacts, Landing, Line, Merge, ObjectId, RemadeLockfile, Seq, State,
};

use crate::{Engine, File, Mode, Store, StoreError, TreeMerge, engine_of};

impl Store {
    /// Merges waiting changes onto `parent`, each on top of the one before, and stops after the
    /// first that conflicts or before the first that is not waiting.
    pub fn integrate(
        &self,
        state: &State,
        parent: ObjectId,
        changes: impl IntoIterator<Item = Seq>,
    ) -> Result<(Integration, IntegrationFacts), StoreError> {
        self.integrate_with(state, parent, changes, &mut Vec::new())
    }

    /// The same, with the lockfiles of `remade` in place of those that conflict. It leaves there only
    /// those that it has used, each with its new packages.
    pub fn integrate_with(
        &self,
        state: &State,
        parent: ObjectId,
        changes: impl IntoIterator<Item = Seq>,
        remade: &mut Vec<RemadeLockfile>,
    ) -> Result<(Integration, IntegrationFacts), StoreError> {
        let (engine, offered) = (engine_of(state.format()), std::mem::take(remade));
        let mut integration = Integration { parent, changes: Vec::new() };
        let mut facts = IntegrationFacts { engine: engine.number(), merges: Vec::new() };
        let mut tip = parent;
        for change in changes {
            let Some(request) = state.requests().get(&change) else { break };
            let Some((proposal, _)) = request.change() else { break };
            let ours = self.tree_of(tip)?;
            let mut merged =
                self.merge_with(engine, self.tree_of(proposal.base)?, ours, proposal.tree)?;
            let may_be_remade = Engine::V2 <= engine && request.actor.session().is_some();
            let own = offered.iter().filter(|it| may_be_remade && it.change == change);
            remade.extend(self.settle(&mut merged, [ours, proposal.tree], own.collect())?);
            if !merged.conflicts.is_empty() {
                integration.changes.push(Landing { change, commit: None });
                facts.merges.push(Merge::Conflict { change, symbols: merged.conflicts });
                break;
            }
            let tree = merged.tree;
            tip = self.write_change_commit(state, (change, request, proposal), tree, tip)?;
            integration.changes.push(Landing { change, commit: Some(tip) });
            facts.merges.push(Merge::Clean {
                change,
                commit: tip,
                tree,
                delta: Box::new(self.delta_with(engine, ours, tree)?),
                follows_rename: merged.follows_rename,
            });
        }
        Ok((integration, facts))
    }

    /// Puts the files in, if they are exactly those in conflict, and each is a lockfile that can be read.
    fn settle(
        &self,
        merged: &mut TreeMerge,
        sides: [ObjectId; 2],
        offered: Vec<&RemadeLockfile>,
    ) -> Result<Vec<RemadeLockfile>, StoreError> {
        let in_conflict: BTreeSet<_> = merged.conflicts.iter().map(|it| it.path()).collect();
        if offered.is_empty() || !offered.iter().map(|it| &it.path).eq(in_conflict) {
            return Ok(Vec::new());
        }
        let (mut files, mut used) = (Vec::new(), Vec::new());
        for mut lockfile in offered.into_iter().cloned() {
            let (path, file) =
                (lockfile.path.clone(), File { mode: Mode::Plain, id: lockfile.blob });
            let name = path.unescaped();
            let packages = |file| self.packages(&name, &name, &self.text(file)?);
            let Some(mut new) = packages(Some(file))? else { return Ok(Vec::new()) };
            for side in sides {
                new = &new - &packages(self.file_at(side, &path)?)?.unwrap_or_default();
            }
            let spelt = |(name, version)| Line::flatten(&format!("{path}:{name} {version}"));
            lockfile.new_packages = new.into_iter().map(spelt).collect();
            files.push((path, Some(file)));
            used.push(lockfile);
        }
        (merged.tree, merged.conflicts) =
            (self.write_tree(Some(merged.tree), files)?.0, BTreeSet::new());
        Ok(used)
    }
}
