//! What a workspace's commits have to do with trunk.
//!
//! A change lands as a new commit, so Git cannot tell that the workspace's own commit has landed.
//! Refs remember it: `refs/lonca/proposed/SEQ` until the change's fate is known, and then
//! `refs/lonca/landed/SEQ-COMMIT`, where `COMMIT` is what it became on trunk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, UNIX_EPOCH};

use git2::{Oid, Sort};
use lonca_core::{Landed, ObjectId, Seq, SessionId};
use lonca_daemon::protocol::{Fate, GetChange, Status};
use lonca_store::{Store, object_id, oid};
use lonca_symbols::Engine;

use super::lock::GitLock;
use super::reapply::reapply;
use crate::base::failure::{Exit, Result};
use crate::client::repo::RepoClient;

const PROPOSED: &str = "refs/lonca/proposed/";
const LANDED: &str = "refs/lonca/landed/";
const LONCA_EMAIL: &[u8] = b"lonca@lonca.invalid";

/// The workspace's proposals, as of one trunk.
pub struct History {
    pub trunk: ObjectId,
    pub engine: Engine,
    /// In the order in which they landed.
    landed: BTreeMap<Seq, LandedProposal>,
    /// The commit of the change that waits.
    pub waiting: Option<ObjectId>,
    /// Those that will never land.
    closed: Vec<Seq>,
    /// The last change to land, if no commit has it: `.git` was read-only, or an older Lonca
    /// proposed it.
    uncommitted: Option<Landed>,
    /// Whether Git may have restored files since that one was proposed. If so, it wrote the index.
    may_be_restored: bool,
}

#[derive(Clone, Copy)]
struct LandedProposal {
    /// The workspace's commit.
    own: ObjectId,
    on_trunk: ObjectId,
}

/// All that a commit's history has of trunk and of landed work. What differs from it is new.
#[derive(Clone, Copy)]
pub struct Base {
    /// The newest commit of trunk in that history.
    pub shared: ObjectId,
    pub tree: ObjectId,
    /// A commit of trunk that has all of `tree`'s work.
    pub commit: ObjectId,
}

/// What a tree has that is new.
#[derive(Clone, Copy)]
pub struct NewWork {
    pub base: Base,
    pub tree: ObjectId,
}

impl History {
    /// Fetches trunk, and opens the workspace's objects with `open`.
    pub fn read(
        client: &mut RepoClient,
        status: &Status,
        session: SessionId,
        open: impl FnOnce() -> Result<Store>,
    ) -> Result<(Self, Store)> {
        let last = status.sessions.get(&session).and_then(|it| it.landed);
        let needed: Vec<ObjectId> = last.iter().map(|it| it.work.tree).collect();
        client.cache()?.fetch(&mut client.connection, status.trunk, &needed)?;
        let store = open()?;
        let mut it = Self {
            trunk: status.trunk,
            engine: client.engine()?,
            landed: BTreeMap::new(),
            waiting: None,
            closed: Vec::new(),
            uncommitted: None,
            may_be_restored: false,
        };
        for (name, own) in refs_under(&store, LANDED)? {
            let parsed = name.split_once('-').map(|(seq, commit)| (seq.parse(), commit.parse()));
            if let Some((Ok(seq), Ok(on_trunk))) = parsed {
                it.landed.insert(seq, LandedProposal { own, on_trunk });
            }
        }
        for (name, own) in refs_under(&store, PROPOSED)? {
            let Ok(change) = name.parse::<Seq>() else { continue };
            let on_trunk = match last {
                Some(last) if last.change == change => Some(last.commit),
                _ if status.requests.contains_key(&change) => {
                    it.waiting = Some(own);
                    continue;
                }
                // It is newer than `status`.
                _ if status.entries <= change.get() => continue,
                Some(last) if change < last.change => landed_as(client, change)?,
                _ => None,
            };
            it.landed.extend(on_trunk.map(|on_trunk| (change, LandedProposal { own, on_trunk })));
            it.closed.push(change);
        }
        if let Some(last) = last.filter(|last| !it.landed.contains_key(&last.change)) {
            match it.commit_with_tree(&store, last.work.tree)? {
                Some(own) => {
                    it.landed.insert(last.change, LandedProposal { own, on_trunk: last.commit });
                }
                None => {
                    let proposed_ms = client.record(last.change)?.entry().time_ms;
                    let written =
                        store.git().path().join("index").metadata().and_then(|it| it.modified());
                    it.may_be_restored =
                        written.is_ok_and(|it| UNIX_EPOCH + Duration::from(proposed_ms) < it);
                    it.uncommitted = Some(last);
                }
            }
        }
        Ok((it, store))
    }

    /// Records what has become of earlier proposals, since the daemon's status has only the last.
    pub(super) fn save(&self, store: &Store, _: &GitLock) -> Result<()> {
        for (seq, LandedProposal { own, on_trunk }) in &self.landed {
            let name = format!("{LANDED}{seq}-{on_trunk}");
            if store.read_ref(&name)?.is_none() {
                store.git().reference(&name, oid(*own), true, "")?;
            }
        }
        for seq in &self.closed {
            let found = store.git().find_reference(&format!("{PROPOSED}{seq}"));
            found.ok().map(|mut it| it.delete()).transpose()?;
        }
        Ok(())
    }

    pub(super) fn save_proposal(store: &Store, _: &GitLock, seq: Seq, own: ObjectId) -> Result<()> {
        Ok(store.git().reference(&format!("{PROPOSED}{seq}"), oid(own), true, "").map(drop)?)
    }

    pub fn base_of(&self, store: &Store, tip: ObjectId) -> Result<Base> {
        let shared = store.git().merge_base(oid(tip), oid(self.trunk)).map_err(|_| {
            Exit::Denied
                .because(format!("the commit {tip} shares no history with trunk"))
                .hint("`git switch` to a branch that comes from trunk, and bring the work there")
        })?;
        let shared = object_id(shared);
        let mut base = Base { shared, tree: store.tree_of(shared)?, commit: shared };
        let own_commits: BTreeSet<Oid> =
            self.commits_beyond(store, [tip], [])?.into_iter().collect();
        let mut included = vec![shared];
        for &LandedProposal { own, on_trunk } in self.landed.values() {
            if !own_commits.contains(&oid(own))
                || !store.is_in_history(on_trunk, self.trunk)?
                || store.is_in_history(on_trunk, shared)?
            {
                continue;
            }
            base.tree = if all_in_history(store, &included, own)? {
                store.tree_of(own)?
            } else {
                // Trunk was merged in while the change waited, so no one commit has both.
                let before = store.tree_before(on_trunk)?.unwrap_or(base.tree);
                store.merge_with(self.engine, before, base.tree, store.tree_of(on_trunk)?)?.tree
            };
            base.commit = self.later_of(store, base.commit, on_trunk)?;
            included.push(own);
        }
        self.with_duplicates(store, base, tip)
    }

    /// Adds to `base` each file that one of the last commits has just as trunk does, or as the landed
    /// commit does that it is an amend of. Otherwise taking that back later would look like no change.
    fn with_duplicates(&self, store: &Store, base: Base, tip: ObjectId) -> Result<Base> {
        let (trunk, mut files) = (store.tree_of(self.trunk)?, BTreeMap::new());
        let (unlanded, mut commit) =
            (self.unlanded_commits(store, tip)?, store.git().find_commit(oid(tip))?);
        let landed = if unlanded.is_empty() { Vec::new() } else { self.landed_beyond(store, tip)? };
        while commit.parent_count() == 1 && unlanded.contains(&commit.id()) {
            let parent = commit.parent(0)?;
            // An amend keeps the author and the date.
            let originals = landed.iter().filter(|it| it.author() == commit.author());
            let trees: Vec<_> =
                originals.map(|it| object_id(it.tree_id())).chain([trunk]).collect();
            for (path, edit) in
                store.file_edits(object_id(parent.tree_id()), object_id(commit.tree_id()))?
            {
                // A file that both lack may have been renamed in two ways, which is a conflict.
                if edit.new.is_none() || edit.new == store.file_at(base.tree, &path)? {
                    continue;
                }
                for tree in &trees {
                    if edit.new == store.file_at(*tree, &path)? {
                        files.entry(path.clone()).or_insert(edit.new);
                    }
                }
            }
            commit = parent;
        }
        if files.is_empty() {
            return Ok(base);
        }
        let (tree, collisions) = store.write_tree(Some(base.tree), files)?;
        Ok(if collisions.is_empty() { Base { tree, commit: self.trunk, ..base } } else { base })
    }

    /// The commits of trunk that `tip` lacks, and those of this workspace that landed as one of them.
    fn landed_beyond<'s>(&self, store: &'s Store, tip: ObjectId) -> Result<Vec<git2::Commit<'s>>> {
        let mut walk = store.git().revwalk()?;
        walk.push(oid(self.trunk)).and_then(|()| walk.hide(oid(tip)))?;
        let on_trunk: BTreeSet<Oid> = walk.collect::<Result<_, _>>()?;
        let own = self.landed.values().filter(|it| on_trunk.contains(&oid(it.on_trunk)));
        let commits = own.map(|it| oid(it.own)).chain(on_trunk.iter().copied());
        Ok(commits.map(|id| store.git().find_commit(id)).collect::<Result<_, _>>()?)
    }

    /// What `tree` adds to `base`. Landed work that no commit has is not new, and nor is its
    /// absence: `git diff` would not show that as a removal.
    pub fn new_work(&self, store: &Store, base: Base, tree: ObjectId) -> Result<NewWork> {
        let as_it_is = NewWork { base, tree };
        let Some(Landed { commit, work, .. }) = self.uncommitted else { return Ok(as_it_is) };
        if store.is_in_history(commit, base.shared)? {
            return Ok(as_it_is);
        }
        let before = if work.base == base.shared { base.tree } else { store.tree_of(work.base)? };
        let landed = store.merge_with(self.engine, before, base.tree, work.tree)?;
        let reapplied = reapply(store, [base.tree, landed.tree, tree], self.may_be_restored)?;
        let Some(tree) = reapplied.filter(|_| landed.conflicts.is_empty()) else {
            return Ok(as_it_is);
        };
        let commit = self.later_of(store, base.commit, commit)?;
        Ok(NewWork { base: Base { tree: landed.tree, commit, ..base }, tree })
    }

    pub fn has_uncommitted_landing(&self) -> bool {
        self.uncommitted.is_some()
    }

    /// The commits of `tip` that were never trunk, and were in no proposal that has landed.
    pub fn unlanded_commits(&self, store: &Store, tip: ObjectId) -> Result<Vec<Oid>> {
        self.commits_beyond(store, [tip], self.landed.values().map(|it| it.own))
    }

    /// Whether none of those is the agent's, as opposed to a merge that a sync made.
    pub fn has_only_landed_commits(&self, store: &Store, tip: ObjectId) -> Result<bool> {
        let is_from_sync = |id| {
            let commit = store.git().find_commit(id);
            commit.is_ok_and(|it| {
                it.parent_count() == 2 && it.committer().email_bytes() == LONCA_EMAIL
            })
        };
        Ok(self.unlanded_commits(store, tip)?.into_iter().all(is_from_sync))
    }

    /// The commit that `propose` made before it was killed, or that the agent made by itself.
    fn commit_with_tree(&self, store: &Store, tree: ObjectId) -> Result<Option<ObjectId>> {
        let Ok(head) = store.git().refname_to_id("HEAD") else { return Ok(None) };
        let commits = self.unlanded_commits(store, object_id(head))?.into_iter().map(object_id);
        Ok(commits.rev().find(|it| store.tree_of(*it).is_ok_and(|it| it == tree)))
    }

    /// What `tips` have, and neither trunk nor `others`. Newest first.
    pub(super) fn commits_beyond(
        &self,
        store: &Store,
        tips: impl IntoIterator<Item = ObjectId>,
        others: impl IntoIterator<Item = ObjectId>,
    ) -> Result<Vec<Oid>> {
        let mut walk = store.git().revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL)?;
        tips.into_iter().try_for_each(|it| walk.push(oid(it)))?;
        others.into_iter().chain([self.trunk]).try_for_each(|it| walk.hide(oid(it)))?;
        Ok(walk.collect::<Result<_, _>>()?)
    }

    /// A commit of trunk that has both.
    fn later_of(&self, store: &Store, earlier: ObjectId, later: ObjectId) -> Result<ObjectId> {
        Ok(if store.is_in_history(earlier, later)? { later } else { self.trunk })
    }
}

fn refs_under(store: &Store, prefix: &str) -> Result<Vec<(String, ObjectId)>> {
    let found = store.git().references_glob(&format!("{prefix}*"))?.flatten();
    let named = |it: git2::Reference| {
        let name = String::from_utf8_lossy(it.name_bytes()).strip_prefix(prefix)?.to_owned();
        Some((name, object_id(it.peel_to_commit().ok()?.id())))
    };
    Ok(found.filter_map(named).collect())
}

fn landed_as(client: &mut RepoClient, change: Seq) -> Result<Option<ObjectId>> {
    let call = GetChange { repo: client.repo()?, change, wait: false, timeout_ms: None };
    Ok(match client.connection.retrying(|it| it.stream(&call, |_| Ok(())))?.fate {
        Fate::Landed { commit, .. } => Some(commit),
        _ => None,
    })
}

fn all_in_history(store: &Store, commits: &[ObjectId], tip: ObjectId) -> Result<bool> {
    for commit in commits.iter().rev() {
        if !store.is_in_history(*commit, tip)? {
            return Ok(false);
        }
    }
    Ok(true)
}
