//! What keeps a workspace's files from being proposed, as it would keep Git from committing them.

use git2::{AttrCheckFlags, AttrValue, RepositoryState};
use lonca_core::RepoPath;
use lonca_store::Mode;

use super::{LocalChange, Workspace, native_path, nested};
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;

/// An agent in a worktree that is linked to a workspace would expect that one's files to be proposed.
pub fn refuse_in_linked_worktree() -> Result<()> {
    let here = git2::Repository::discover(".").ok().filter(git2::Repository::is_worktree);
    let root =
        here.as_ref().and_then(|it| it.commondir().parent()).filter(|it| Workspace::is_at(it));
    root.map_or(Ok(()), |root| {
        Err(Exit::Denied
            .because("this folder is a linked worktree, and only the workspace is proposed")
            .hint(format!(
                "commit here, merge the branch in {}, and propose there",
                root.display()
            )))
    })
}

impl Workspace {
    pub fn require_proposable(&self, local: &LocalChange) -> Result<()> {
        local.require_no_git_conflict()?;
        self.require_settled(&local.store, local.files.tree)?;
        let edits = local.store.file_edits(local.work.base.tree, local.work.tree)?;
        for (path, edit) in &edits {
            let Some(file) = edit.new else { continue };
            // What only moves or changes its mode is as it was on trunk.
            let is_new = || edits.values().all(|it| it.old.is_none_or(|old| old.id != file.id));
            match file.mode {
                Mode::Submodule if is_new() && !nested::is_published(&self.file(path), file.id) => {
                    return Err(Exit::Denied
                        .because(format!(
                            "the submodule {path} points at {}, which is on no branch of its \
                             remote, so nobody else could check it out",
                            file.id
                        ))
                        .hint(format!(
                            "push or fetch that commit in {path}, or propose the rest after \
                             putting the pointer back; the commit is kept with the workspace"
                        )));
                }
                Mode::Plain | Mode::Executable => {
                    if let Some(filter) =
                        filter_of(local, path)?.filter(|name| name != "lfs" && is_new())
                    {
                        return Err(Exit::Denied
                            .because(format!(
                                "{path} has the attribute `filter={filter}`, and a workspace runs \
                                 no filter but Git LFS, so it would land unfiltered"
                            ))
                            .hint(
                                "take it out of the change; a human can commit it in their \
                                 checkout, and `git push lonca`",
                            ));
                    }
                }
                Mode::Submodule | Mode::Symlink => {}
            }
        }
        Ok(())
    }
}

impl LocalChange {
    /// Fails in the middle of a merge, a rebase or their like, and while Git knows of a conflict.
    pub(super) fn require_no_git_conflict(&self) -> Result<()> {
        if let Some(command) = command_in_progress(self.store.git().state()) {
            let next = match command {
                "bisect" => "end it with `git bisect reset`".to_owned(),
                _ => format!("finish it with `git {command} --continue`, or end it with `--abort`"),
            };
            return Err(Exit::Denied
                .because(format!("a `git {command}` is in progress"))
                .hint(next));
        }
        if !self.files.unmerged.is_empty() {
            return Err(Exit::Denied
                .because(format!("Git has a conflict in {}", listed(&self.files.unmerged)))
                .hint("settle each, and say so with `git add` or `git rm`"));
        }
        Ok(())
    }
}

pub(super) fn command_in_progress(state: RepositoryState) -> Option<&'static str> {
    use RepositoryState as State;
    match state {
        State::Clean => None,
        State::Merge => Some("merge"),
        State::Revert | State::RevertSequence => Some("revert"),
        State::CherryPick | State::CherryPickSequence => Some("cherry-pick"),
        State::Bisect => Some("bisect"),
        State::ApplyMailbox => Some("am"),
        State::Rebase
        | State::RebaseInteractive
        | State::RebaseMerge
        | State::ApplyMailboxOrRebase => Some("rebase"),
    }
}

fn filter_of(local: &LocalChange, path: &RepoPath) -> Result<Option<String>> {
    let (git, path) = (local.store.git(), native_path(path));
    let value = git.get_attr_bytes(&path, "filter", AttrCheckFlags::FILE_THEN_INDEX)?;
    Ok(match AttrValue::always_bytes(value) {
        AttrValue::Bytes(name) => Some(String::from_utf8_lossy(name).into_owned()),
        _ => None,
    })
}
