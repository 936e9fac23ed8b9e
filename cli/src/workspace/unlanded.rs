//! The work in a workspace that has not landed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use git2::Repository;
use lonca_core::{Delta, ObjectId, Proposal, RepoPath, Seq};
use lonca_store::{Mode, object_id, oid};

use super::history::NewWork;
use super::index::staged_tree;
use super::proposable::command_in_progress;
use super::working_tree::blob_of;
use super::{LocalChange, SandboxFolders, Workspace, nested};
use crate::base::failure::Result;

/// Something that would be lost with the workspace.
pub enum Unlanded {
    /// What the files have beside trunk. `change` proposed exactly that, if one did.
    Files { delta: Box<Delta>, change: Option<Seq> },
    /// What HEAD or the index has, and the files do not. `is_proposed` if the last proposal had it all.
    NotInFiles { place: &'static str, is_proposed: bool },
    /// The full name of a branch, a tag or the stash.
    Ref(String),
    /// A commit that was made on a detached HEAD, and left there by a switch.
    LeftBehind(ObjectId),
    /// An edited file that Git has been told not to look at.
    Unwatched(RepoPath),
    /// The Git command that has stopped half-way.
    InProgress(&'static str),
    /// A submodule, a worktree or another repository, by the path that the agent knows.
    Nested { kind: &'static str, path: PathBuf },
    /// What the workspace of a sub-agent in its sandbox has.
    SubAgent(PathBuf, Vec<Unlanded>),
    /// Why nobody can tell.
    Unknown(String),
}

impl Workspace {
    /// `last` is the workspace's last proposal.
    pub fn unlanded(
        &self,
        local: &LocalChange,
        sandbox: &SandboxFolders,
        last: Option<(Seq, &Proposal)>,
    ) -> Result<Vec<Unlanded>> {
        let mut found = Vec::from_iter(in_checkout(local, last)?);
        found.extend(on_refs(local, last)?);
        found.extend(left_behind(local)?.into_iter().map(Unlanded::LeftBehind));
        for path in &local.files.unwatched {
            let staged = local.store.file_at(local.files.tree, path)?.map(|it| it.id);
            let is_edited = blob_of(&self.file(path)).is_some_and(|it| Some(it) != staged);
            found.extend(is_edited.then(|| Unlanded::Unwatched(path.clone())));
        }
        let git_folders = [self.git_folder(), sandbox.git_at_rest()];
        let state = |folder| command_in_progress(Repository::open_bare(folder).ok()?.state());
        found.extend(git_folders.iter().find_map(state).map(Unlanded::InProgress));

        let (store, trunk) = (&local.store, local.history.trunk);
        let mut inside = BTreeMap::new();
        inside.extend(local.files.nested.iter().map(|it| (self.file(it), ("repository", trunk))));
        let worktrees = git_folders.iter().flat_map(|folder| nested::worktrees(folder));
        inside.extend(worktrees.map(|folder| (folder, ("worktree", trunk))));
        for (path, file) in store.files(local.work.tree)? {
            if file.mode == Mode::Submodule {
                let known = store.file_at(local.work.base.tree, &path)?.unwrap_or(file).id;
                inside.insert(self.file(&path), ("submodule", known));
            }
        }
        for (folder, (kind, known)) in inside {
            let outside = sandbox.outside(&folder);
            let is_filled = outside.read_dir().is_ok_and(|mut it| it.next().is_some());
            if is_filled && nested::has_work(sandbox, &folder, known) {
                let path = folder.strip_prefix(&self.root).unwrap_or(&folder).to_owned();
                found.push(Unlanded::Nested { kind, path });
            }
        }
        Ok(found)
    }
}

fn in_checkout(local: &LocalChange, last: Option<(Seq, &Proposal)>) -> Result<Option<Unlanded>> {
    let (store, NewWork { base, tree }) = (&local.store, local.work);
    let (head, has_landed) = (store.tree_of(local.head)?, has_landed(local, local.head)?);
    if !(local.is_on_trunk(local.work)? || (local.own_tree == head && has_landed)) {
        let change = last.filter(|(_, it)| local.is_proposed_as(it)).map(|(seq, _)| seq);
        return Ok(Some(Unlanded::Files { delta: local.delta(base.tree, tree)?.into(), change }));
    }
    // Without a commit for what has landed, HEAD and the index may have its earlier drafts.
    if local.history.has_uncommitted_landing() || !local.files.unmerged.is_empty() {
        return Ok(None);
    }
    let staged = staged_tree(store)?;
    let is_staged = staged != head && !local.is_on_trunk(NewWork { base, tree: staged })?;
    let place = if has_landed { is_staged.then_some("the index") } else { Some("HEAD") };
    let is_proposed = !is_staged && last.is_some_and(|(_, it)| it.work_as_held().tree == head);
    Ok(place.map(|place| Unlanded::NotInFiles { place, is_proposed }))
}

fn on_refs(local: &LocalChange, last: Option<(Seq, &Proposal)>) -> Result<Vec<Unlanded>> {
    let (store, mut tips, mut found) = (&local.store, Vec::new(), Vec::new());
    for reference in store.git().references()?.flatten() {
        let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
        if !["refs/lonca/", "refs/remotes/"].iter().any(|it| name.starts_with(it))
            && let Ok(tip) = reference.peel_to_commit()
        {
            tips.push((name, object_id(tip.id())));
        }
    }
    // One walk for all, since a project may have hundreds of tags deep in its history.
    let beyond =
        local.history.commits_beyond(store, tips.iter().map(|(_, tip)| *tip), [local.head])?;
    let (beyond, proposed) =
        (BTreeSet::from_iter(beyond), last.map(|(_, it)| it.work_as_held().tree));
    for (name, tip) in tips.into_iter().filter(|(_, tip)| beyond.contains(&oid(*tip))) {
        if local.history.waiting == Some(tip) && Some(store.tree_of(tip)?) == proposed {
            continue;
        }
        // A stash has more than its tree: untracked files, the index, and the stashes beneath it.
        if name == "refs/stash" || !has_landed(local, tip).unwrap_or(false) {
            found.push(Unlanded::Ref(name));
        }
    }
    Ok(found)
}

fn left_behind(local: &LocalChange) -> Result<BTreeSet<ObjectId>> {
    let (store, mut found) = (&local.store, BTreeSet::new());
    let refs = store.git().references_glob("refs/heads/*")?.flatten();
    let tips: Vec<_> =
        refs.filter_map(|it| it.target()).map(object_id).chain([local.head]).collect();
    for entry in store.git().reflog("HEAD")?.iter() {
        let (commit, message) =
            (object_id(entry.id_old()), entry.message_bytes().unwrap_or_default());
        if message.starts_with(format!("checkout: moving from {commit} ").as_bytes())
            && !tips
                .iter()
                .chain(&found)
                .any(|tip| store.is_in_history(commit, *tip).unwrap_or(false))
            && !has_landed(local, commit).unwrap_or(true)
        {
            found.insert(commit);
        }
    }
    Ok(found)
}

fn has_landed(local: &LocalChange, tip: ObjectId) -> Result<bool> {
    Ok(local.history.unlanded_commits(&local.store, tip)?.is_empty()
        || local.is_on_trunk(local.work_of(tip)?)?)
}
