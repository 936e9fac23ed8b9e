//! The commit that a proposal is in its workspace.
//!
//! It is made before the daemon is asked, and taken back if the daemon refuses at once. The other way
//! round, a kill in between would leave landed work looking uncommitted.

use git2::Repository;
use lonca_core::{ObjectId, Seq};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::Status;
use lonca_store::{Store, object_id, oid};
use serde::{Deserialize, Serialize};

use super::local_change::head;
use super::lock::GitLock;
use super::{History, LocalChange, Workspace, WorkspaceLock};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::json_file;
use crate::client::repo::waiting_change;

pub const PROPOSING_FILE: &str = "lonca-proposing.json";

/// The record of a commit whose proposal has no answer yet.
#[derive(Serialize, Deserialize)]
struct Proposing {
    commit: ObjectId,
    parent: ObjectId,
    /// The number that the proposal's entry has at least.
    earliest: Seq,
}

pub struct ProposalCommit<'a> {
    local: &'a LocalChange,
    lock: &'a WorkspaceLock,
    id: ObjectId,
}

impl<'a> ProposalCommit<'a> {
    /// Commits the files, unless HEAD has them already.
    pub fn make(
        local: &'a LocalChange,
        lock: &'a WorkspaceLock,
        (author, status): (&str, &Status),
        message: &str,
    ) -> Result<Self> {
        let (store, tree, git_lock) = (&local.store, local.files.tree, lock.lock_git()?);
        local.history.save(store, &git_lock)?;
        let id = if store.tree_of(local.head)? == tree {
            local.head
        } else {
            store.write_commit(tree, [local.head], author, status.time_ms, message)?
        };
        let update = HeadUpdate::begin(store, local.head)?;
        let record =
            Proposing { commit: id, parent: local.head, earliest: Seq::new(status.entries) };
        json_file::write(&git_lock.git_folder().join(PROPOSING_FILE), &record)?;
        git_lock.save_index()?;
        git_lock.stage(store, tree)?;
        let committed = update.finish(id, &format!("lonca propose: {message}"));
        committed.or_else(|failure| git_lock.restore_index().and(Err(failure)))?;
        Ok(Self { local, lock, id })
    }

    /// Whether it has the work of the change that it replaces, if any.
    pub fn includes_waiting_change(&self) -> bool {
        let Some(waiting) = self.local.history.waiting else { return true };
        let store = &self.local.store;
        let has = |tip| store.is_in_history(waiting, tip).unwrap_or(false);
        let branches = store.git().references_glob("refs/heads/*").into_iter().flatten().flatten();
        // An amended commit is on no branch any more, and its work is in the new one.
        has(self.id) || !branches.filter_map(|it| it.target()).any(|tip| has(object_id(tip)))
    }

    pub fn keep_as(self, change: Seq) -> Result<()> {
        let git_lock = self.lock.lock_git()?;
        History::save_proposal(&self.local.store, &git_lock, change, self.id)?;
        forget(&git_lock)
    }

    /// Leaves HEAD and the index as they were.
    pub fn take_back(self) -> Result<()> {
        let git_lock = self.lock.lock_git()?;
        HeadUpdate::begin(&self.local.store, self.id)?
            .finish(self.local.head, "lonca: not proposed")?;
        git_lock.restore_index()?;
        forget(&git_lock)
    }
}

impl Workspace {
    pub fn may_have_unanswered_commit(&self) -> bool {
        self.git_folder().join(PROPOSING_FILE).exists()
    }

    /// Takes back the commit of a `propose` that was killed, unless its change waits or has landed.
    /// Its work stays in the files and the index.
    pub fn settle_unanswered_commit(&self, lock: &WorkspaceLock, status: &Status) -> Result<()> {
        let (store, git_lock) = (Store::open(&self.root)?, lock.lock_git()?);
        let record = json_file::read::<Proposing>(&self.git_folder().join(PROPOSING_FILE));
        if let Some(Proposing { commit, parent, earliest }) = record {
            let landed = status.sessions.get(&self.marker.session).and_then(|it| it.landed);
            let change = waiting_change(status, self.marker.session).or(landed.map(|it| it.change));
            match change.filter(|change| earliest <= *change) {
                Some(change) => History::save_proposal(&store, &git_lock, change, commit)?,
                None if head(&store).is_ok_and(|it| it == commit) => {
                    HeadUpdate::begin(&store, commit)?.finish(parent, "lonca: not proposed")?;
                }
                None => {}
            }
        }
        forget(&git_lock)
    }
}

fn forget(git_lock: &GitLock) -> Result<()> {
    git_lock.forget_saved_index()?;
    remove(&git_lock.git_folder().join(PROPOSING_FILE)).at(git_lock.git_folder())
}

/// A move of HEAD, or of the branch that it is on. The ref is locked from the start, so that a lock
/// in the way shows before anything has changed.
pub(super) struct HeadUpdate<'a> {
    transaction: git2::Transaction<'a>,
    name: String,
    from: ObjectId,
}

impl<'a> HeadUpdate<'a> {
    pub(super) fn begin(store: &'a Store, from: ObjectId) -> Result<Self> {
        let (mut transaction, name) = (store.git().transaction()?, head_name(store.git())?);
        transaction.lock_ref(&name)?;
        if head(store)? != from {
            return Err(Exit::Failed.because("HEAD has moved meanwhile").hint("try again"));
        }
        Ok(Self { transaction, name, from })
    }

    pub(super) fn finish(mut self, to: ObjectId, reason: &str) -> Result<()> {
        if to != self.from {
            self.transaction.set_target(&self.name, oid(to), None, reason)?;
        }
        Ok(self.transaction.commit()?)
    }
}

/// The full name of the current branch, or `HEAD` if there is none.
pub(super) fn head_name(git: &Repository) -> Result<String> {
    Ok(String::from_utf8_lossy(git.head()?.name_bytes()).into_owned())
}
