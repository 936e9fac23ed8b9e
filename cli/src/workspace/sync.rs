//! Moves a workspace to a later trunk without losing an edit.

use git2::build::CheckoutBuilder;
use git2::{CheckoutNotificationType, ErrorCode, Index};
use lonca_core::{Millis, ObjectId, Work};
use lonca_daemon::protocol::Status;
use lonca_store::{Store, TreeMerge, object_id, oid};

use super::{LocalChange, Workspace, reset_index};
use crate::base::failure::{Exit, Result};
use crate::base::text::{listed, quoted};

/// The working tree as it was before each sync is a commit in this ref's reflog.
const BACKUP_REF: &str = "refs/lonca/before-sync";

impl Workspace {
    /// Merges the local edits onto trunk, and leaves them uncommitted on top of it.
    pub fn sync(&mut self, local: &LocalChange, status: &Status) -> Result<TreeMerge> {
        let (store, git) = (&local.store, local.store.git());
        let merged = store.merge_with(
            local.engine,
            local.settled,
            store.tree_of(status.trunk)?,
            local.work.tree,
        )?;
        let backup = back_up(local, status.time_ms)?;

        // A safe checkout compares the files with HEAD, so with the backup as HEAD it stops at an
        // ignored file that is in the way, or one that was edited a moment ago.
        let head = git.find_reference("HEAD")?;
        git.set_head_detached(oid(backup))?;
        if let Err(failure) = check_out(local, merged.tree) {
            match head.symbolic_target_bytes() {
                Some(branch) => git.set_head_bytes(branch)?,
                None => git.set_head_detached(head.peel_to_commit()?.id())?,
            }
            return Err(failure);
        }

        self.marker.base = status.trunk;
        for path in &merged.unmarked {
            let kept = store.file_at(merged.tree, path)?;
            self.marker.unsettled.extend(kept.map(|file| (path.clone(), file.id)));
        }
        self.save()?;
        let branch = format!("refs/heads/{}", status.branch);
        git.reference(&branch, oid(status.trunk), true, "lonca sync")?;
        git.set_head(&branch)?;
        let mut tracked = Index::new()?;
        tracked.read_tree(&git.find_tree(oid(merged.tree))?)?;
        reset_index(git, git.find_commit(oid(status.trunk))?.as_object(), &tracked)?;
        Ok(merged)
    }

    /// Refuses to overwrite trunk's side of a conflict that nobody has looked at.
    pub fn require_settled(&self, store: &Store, work: Work) -> Result<()> {
        for (path, kept) in &self.marker.unsettled {
            let proposed = store.file_at(work.tree, path)?;
            if proposed.is_some_and(|file| file.id == *kept)
                && proposed != store.file_at(store.tree_of(work.base)?, path)?
            {
                return Err(Exit::Denied
                    .because(format!("{path} conflicts with trunk, and is as the sync left it"))
                    .hint(format!(
                        "edit or remove it, or replace trunk's version on purpose: \
                         `lonca sync --keep {}`",
                        quoted(path.unescaped())
                    )));
            }
        }
        Ok(())
    }
}

fn back_up(local: &LocalChange, time_ms: Millis) -> Result<ObjectId> {
    let git = local.store.git();
    let parent = git.head().ok().and_then(|head| head.target()).map(object_id);
    let backup =
        local.store.write_commit(local.work.tree, parent, "lonca", time_ms, "Before a sync")?;
    git.reference_ensure_log(BACKUP_REF)?;
    git.reference(BACKUP_REF, oid(backup), true, "lonca sync")?;
    Ok(backup)
}

fn check_out(local: &LocalChange, tree: ObjectId) -> Result<()> {
    let git = local.store.git();
    let mut in_the_way = Vec::new();
    let mut options = CheckoutBuilder::new();
    options.safe().overwrite_ignored(false).refresh(false);
    options.notify_on(CheckoutNotificationType::CONFLICT).notify(|_, path, _, _, _| {
        in_the_way.extend(path.map(|path| path.display().to_string()));
        true
    });
    let result = git.checkout_tree(git.find_tree(oid(tree))?.as_object(), Some(&mut options));
    drop(options);
    match result {
        Err(error) if error.code() == ErrorCode::Conflict => Err(Exit::Denied
            .because(format!(
                "nothing was changed, since trunk would overwrite {}",
                listed(in_the_way)
            ))
            .hint("move that away, and run `lonca sync` again")),
        result => Ok(result?),
    }
}
