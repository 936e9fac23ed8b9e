//! Which of trunk's changes a remote has under other ids, since a pull request was squashed or
//! rebased.

use std::collections::BTreeSet;

use lonca_core::{Action, Hash, ObjectId, Op, Outcome, Seq};
use lonca_daemon::protocol::Filter;
use lonca_store::{Store, object_id, oid};
use lonca_symbols::Engine;

use super::shared_tree;
use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::client::landings::{Landed, landings};

pub struct Exports {
    pub landed: Vec<Landed>,
    /// Those that an earlier pull found on a remote.
    pub returned: BTreeSet<Seq>,
    /// The changes of each branch that was pushed.
    branches: BTreeSet<BTreeSet<Seq>>,
    /// The start of the line that names a change in a commit's message.
    trailer: String,
    pub engine: Engine,
}

/// The start of a repository's id, which tells its log from another on one remote.
pub fn short_id(id: Hash) -> String {
    id.to_string().chars().take(16).collect()
}

impl Exports {
    pub fn read(context: &mut Context, id: Hash) -> Result<Self> {
        let pushes = Filter { outcome: Some(Outcome::Allow), ..Filter::ops([Action::BridgePush]) };
        let branches =
            context.client.entries(pushes, None)?.into_iter().filter_map(|entry| match entry.op {
                Op::BridgePush { branch, .. } => Some(branch?.changes),
                _ => None,
            });
        let (branches, landed) = (branches.collect(), landings(&mut context.client)?);
        let returned = landed.iter().flat_map(|it| it.returns.iter().flatten()).copied().collect();
        let trailer = format!("Lonca-Change: {}/", short_id(id));
        Ok(Self { landed, returned, branches, trailer, engine: context.client.engine()? })
    }

    pub fn trailer(&self, change: Seq) -> String {
        format!("{}{change}", self.trailer)
    }

    /// The changes that the messages of `commits` name.
    pub fn named_in(&self, store: &Store, commits: &[ObjectId]) -> Result<BTreeSet<Seq>> {
        let mut named = BTreeSet::new();
        for commit in commits {
            let commit = store.git().find_commit(oid(*commit))?;
            let message = String::from_utf8_lossy(commit.message_bytes());
            // A squash indents the messages that it joins.
            let numbers =
                message.lines().filter_map(|line| line.trim().strip_prefix(&self.trailer));
            named.extend(numbers.filter_map(|number| number.parse::<Seq>().ok()));
        }
        Ok(named)
    }

    /// The pushed changes that `upstream` has gained since trunk last took it in: those that its
    /// commits name, and the branches that one of its trees holds whole.
    pub fn returning(
        &self,
        store: &Store,
        trunk: ObjectId,
        upstream: ObjectId,
    ) -> Result<BTreeSet<Seq>> {
        let (commits, base) =
            (commits_between(store, trunk, upstream)?, shared_tree(store, trunk, upstream)?);
        let mut found = self.named_in(store, &commits)?;
        found.retain(|change| self.branches.iter().any(|branch| branch.contains(change)));
        for branch in &self.branches {
            let open = branch - &self.returned;
            if open.is_subset(&found) {
                continue;
            }
            let with_branch = self.applied(store, base, &open, upstream)?;
            for commit in commits.iter().filter(|_| with_branch != base) {
                let tree = store.tree_of(*commit)?;
                let merged = store.merge_with(self.engine, base, tree, with_branch)?;
                if merged.conflicts.is_empty() && merged.tree == tree {
                    found.extend(open);
                    break;
                }
            }
        }
        Ok(&found - &self.returned)
    }

    /// `tree` with those of `changes` that fit on it, and that `upstream` lacks by their own ids.
    pub fn applied(
        &self,
        store: &Store,
        mut tree: ObjectId,
        changes: &BTreeSet<Seq>,
        upstream: ObjectId,
    ) -> Result<ObjectId> {
        for landed in self.landed.iter().filter(|it| changes.contains(&it.change)) {
            let merged = store.replay_with(self.engine, landed.parent, landed.commit, tree)?;
            if merged.conflicts.is_empty() && !store.is_in_history(landed.commit, upstream)? {
                tree = merged.tree;
            }
        }
        Ok(tree)
    }
}

/// The commits of `tip`'s history that `known`'s lacks.
pub fn commits_between(store: &Store, known: ObjectId, tip: ObjectId) -> Result<Vec<ObjectId>> {
    let mut walk = store.git().revwalk()?;
    walk.push(oid(tip)).and_then(|()| walk.hide(oid(known)))?;
    walk.map(|commit| Ok(object_id(commit?))).collect()
}
