//! Brings trunk into a workspace without losing an edit or a commit.
//!
//! The files change first, then the index, and HEAD last. Until HEAD has moved, trunk's work looks like
//! uncommitted edits, which take nothing off trunk whatever the agent does with them.

use std::collections::BTreeSet;

use lonca_core::{ObjectId, SymbolId};
use lonca_daemon::checkout::lfs;
use lonca_daemon::files::remove;
use lonca_daemon::protocol::Status;
use lonca_store::{Mode, Store, oid};
use serde::{Deserialize, Serialize};

use super::commit::{HeadUpdate, head_name};
use super::conflicts::without_conflicts;
use super::index::staged_tree;
use super::local_change::head;
use super::update_files::{FileUpdate, remove_staging};
use super::{LocalChange, Workspace, WorkspaceLock, large_files, nested};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::json_file;
use crate::client::repo::RepoClient;

pub const SYNC_FILE: &str = "lonca-sync.json";
/// The working tree as it was before each sync is a commit in this ref's reflog.
const BACKUP_REF: &str = "refs/lonca/before-sync";

pub struct SyncResult {
    /// The working tree now.
    pub tree: ObjectId,
    /// How many files have changed.
    pub updated: usize,
    pub conflicts: BTreeSet<SymbolId>,
}

/// The record of a sync that has begun to replace files.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UnfinishedSync {
    head: ObjectId,
    /// The working tree before it.
    from: ObjectId,
    /// The trees that it was writing, one for each attempt.
    to: Vec<ObjectId>,
}

impl UnfinishedSync {
    /// Once HEAD has moved, by that sync or by the agent, the record means nothing.
    pub(super) fn read(workspace: &Workspace, store: &Store, head: ObjectId) -> Option<Self> {
        let it: Self = json_file::read(&workspace.git_folder().join(SYNC_FILE))?;
        let is_whole = it.to.iter().chain([&it.from]).all(|tree| store.has(*tree).unwrap_or(false));
        (it.head == head && is_whole).then_some(it)
    }

    /// `tree`, with each file that the sync wrote as it was before.
    pub(super) fn undone(&self, store: &Store, tree: ObjectId) -> Result<ObjectId> {
        let mut files = Vec::new();
        for to in &self.to {
            for (path, edit) in store.file_edits(self.from, *to)? {
                if store.file_at(tree, &path)? == edit.new {
                    files.push((path, edit.old));
                }
            }
        }
        Ok(store.write_tree(Some(tree), files)?.0)
    }
}

impl Workspace {
    /// Brings trunk into the current branch and the files, and uncommitted edits stay uncommitted.
    /// Returns `None` if they had all of trunk already.
    pub fn sync(
        &mut self,
        lock: &WorkspaceLock,
        local: &LocalChange,
        status: &Status,
    ) -> Result<Option<SyncResult>> {
        if !lock.can_write_git() {
            return Err(Exit::Failed
                .because(format!("{} is read-only here", self.git_folder().display()))
                .hint("use the tool `sync` of Lonca's MCP server, which can write it"));
        }
        local.require_no_git_conflict()?;
        self.move_trunk_branch(lock, local, status)?;
        let head = head_after_sync(local, status)?;
        let result = if head == local.head && local.unfinished_sync.is_none() {
            None
        } else {
            Some(self.move_to(lock, local, status, head)?)
        };
        if self.marker.last_trunk != status.trunk {
            self.marker.last_trunk = status.trunk;
            self.save()?;
        }
        self.clear_sync().map(|()| result)
    }

    /// Puts large files in place of the pointers that a sync has brought, and moves the submodules.
    pub fn fill_after(
        &self,
        client: &mut RepoClient,
        lock: &WorkspaceLock,
        local: &LocalChange,
        synced: &SyncResult,
    ) -> Result<()> {
        let store = &local.store;
        // Git needs trunk's side of a conflict too, which is only in HEAD.
        let [old, new] = [local.head, head(store)?].map(|commit| store.tree_of(commit));
        for pointer in lfs::new_pointers(store, old?, new?)?.into_values() {
            let folder = lfs::folder_of(&client.cache()?.path);
            client.large_file(pointer, &folder)?;
        }
        let pointers = lfs::new_pointers(store, local.own_tree, synced.tree)?;
        if !pointers.is_empty() {
            let fill = |index: &mut _| large_files::fill(client, &self.root, index, &pointers);
            lock.lock_git()?.change_index(fill)?;
        }
        let mut edits = store.file_edits(local.own_tree, synced.tree)?.into_values();
        let moves_any = edits.any(|edit| edit.new.is_some_and(|it| it.mode == Mode::Submodule));
        if moves_any { self.fill_submodules(client) } else { Ok(()) }
    }

    /// Whether HEAD is on the branch of trunk's name.
    pub fn is_on_trunk_branch(&self, status: &Status) -> bool {
        let git = git2::Repository::open(&self.root);
        git.is_ok_and(|git| head_name(&git).is_ok_and(|name| name == trunk_ref(status)))
    }

    pub fn may_have_unfinished_sync(&self) -> bool {
        self.git_folder().join(SYNC_FILE).exists()
    }

    /// Syncs again if the last sync was cut short, and HEAD is still where that found it.
    pub fn finish_sync(
        &mut self,
        lock: &WorkspaceLock,
        local: &LocalChange,
        status: &Status,
    ) -> Result<Option<SyncResult>> {
        if local.unfinished_sync.is_some() {
            return self.sync(lock, local, status);
        }
        self.clear_sync().map(|()| None)
    }

    fn clear_sync(&self) -> Result<()> {
        remove_staging(&self.root)?;
        remove(&self.git_folder().join(SYNC_FILE)).at(&self.root)
    }

    /// Moves the branch of trunk's name on to trunk, if that takes no merge and leaves no conflict.
    pub fn follow_trunk(
        &mut self,
        lock: &WorkspaceLock,
        local: &LocalChange,
        status: &Status,
    ) -> Result<Option<SyncResult>> {
        if head_name(local.store.git())? != trunk_ref(status) {
            return self.move_trunk_branch(lock, local, status).map(|()| None);
        }
        if can_be_replaced_by_trunk(local, local.head)?
            && local.merged_onto(status.trunk, local.work)?.conflicts.is_empty()
        {
            return self.sync(lock, local, status);
        }
        Ok(None)
    }

    /// Moves that branch where it is not checked out, unless it has commits that have not landed.
    fn move_trunk_branch(
        &self,
        lock: &WorkspaceLock,
        local: &LocalChange,
        status: &Status,
    ) -> Result<()> {
        let (store, name) = (&local.store, trunk_ref(status));
        let Some(tip) = store.read_ref(&name)?.filter(|tip| *tip != status.trunk) else {
            return Ok(());
        };
        let is_checked_out = head_name(store.git())? == name
            || nested::is_checked_out_in_worktree(&self.git_folder(), &name);
        let has_landed = local.history.unlanded_commits(store, tip)?.is_empty();
        if !is_checked_out && (has_landed || can_be_replaced_by_trunk(local, tip)?) {
            let _git_lock = lock.lock_git()?;
            store.git().reference_matching(
                &name,
                oid(status.trunk),
                true,
                oid(tip),
                "lonca sync",
            )?;
        }
        Ok(())
    }

    fn move_to(
        &mut self,
        lock: &WorkspaceLock,
        local: &LocalChange,
        status: &Status,
        head: ObjectId,
    ) -> Result<SyncResult> {
        let (store, engine) = (&local.store, local.history.engine);
        let merged = local.merged_onto(status.trunk, local.work)?;
        let update = FileUpdate::prepare(self, store, &local.files, merged.tree)?;

        let git_lock = lock.lock_git()?;
        let head_update = HeadUpdate::begin(store, local.head)?;
        store.git().index()?.read(true)?;
        if self.working_tree(store, local.head_base.tree)?.tree != local.files.tree {
            return Err(Exit::Failed
                .because("nothing was changed, since files were being edited during the sync")
                .hint("run `lonca sync` again"));
        }
        let (staged, new) = (staged_tree(store)?, store.tree_of(head)?);
        let to_stage = store.merge_with(engine, store.tree_of(local.head)?, new, staged)?;
        let to_stage = without_conflicts(store, new, &to_stage)?;
        local.history.save(store, &git_lock)?;
        back_up(local, staged, status)?;
        if !merged.conflicts.is_empty() {
            self.note_conflicts(store, (local.work, store.tree_of(status.trunk)?), &merged)?;
            self.save()?;
        }
        let mut to = local.unfinished_sync.clone().map(|it| it.to).unwrap_or_default();
        to.push(merged.tree);
        let record = UnfinishedSync { head: local.head, from: local.own_tree, to };
        json_file::write(&self.git_folder().join(SYNC_FILE), &record)?;

        let finish = || {
            update.apply()?;
            git_lock.stage(store, to_stage)?;
            head_update.finish(head, "lonca sync")
        };
        finish()
            .map_err(|it| it.hint("no edit is lost; `lonca sync` finishes what it has begun"))?;

        Ok(SyncResult {
            tree: merged.tree,
            updated: store.file_edits(local.own_tree, merged.tree)?.len(),
            conflicts: merged.conflicts,
        })
    }
}

fn trunk_ref(status: &Status) -> String {
    format!("refs/heads/{}", status.branch)
}

/// Whether a branch at `tip` would lose nothing by moving to trunk.
fn can_be_replaced_by_trunk(local: &LocalChange, tip: ObjectId) -> Result<bool> {
    Ok(local.history.has_only_landed_commits(&local.store, tip)?
        && local.is_on_trunk(local.work_of(tip)?)?)
}

/// Trunk, or a merge of trunk into the agent's commits, which so keep their ids. Where they conflict,
/// that merge has trunk's version, and the conflict is in the files alone.
fn head_after_sync(local: &LocalChange, status: &Status) -> Result<ObjectId> {
    let (store, trunk) = (&local.store, status.trunk);
    if can_be_replaced_by_trunk(local, local.head)? {
        return Ok(trunk);
    }
    if local.head_base.shared == trunk {
        return Ok(local.head);
    }
    let merged = local.merged_onto(trunk, local.work_of(local.head)?)?;
    let tree = without_conflicts(store, store.tree_of(trunk)?, &merged)?;
    Ok(store.write_commit(tree, [local.head, trunk], "lonca", status.time_ms, "Merge trunk")?)
}

/// As in a stash, the second parent has the index.
fn back_up(local: &LocalChange, staged: ObjectId, status: &Status) -> Result<()> {
    let (store, git) = (&local.store, local.store.git());
    let commit = |tree, parents: &[ObjectId], message| {
        store.write_commit(tree, parents.iter().copied(), "lonca", status.time_ms, message)
    };
    let index = commit(staged, &[local.head], "The index before a sync")?;
    let backup = commit(local.own_tree, &[local.head, index], "Before a sync")?;
    git.reference_ensure_log(BACKUP_REF)?;
    Ok(git.reference(BACKUP_REF, oid(backup), true, "lonca sync").map(drop)?)
}
