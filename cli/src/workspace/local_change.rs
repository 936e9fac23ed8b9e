//! A workspace's own change: its working tree, less what HEAD's history has of trunk and of landed
//! work.

use std::fs;
use std::path::Path;

use lonca_core::{Delta, ObjectId, SessionId, Work};
use lonca_daemon::protocol::Status;
use lonca_store::{Store, StoreError, TreeMerge, object_id};

use super::Workspace;
use super::history::{Base, History, NewWork};
use super::sync::UnfinishedSync;
use super::working_tree::WorkingTree;
use crate::base::failure::{Exit, Result};
use crate::base::reporter::Reporter;
use crate::base::text::listed;
use crate::client::repo::{RepoClient, waiting_change};

pub struct LocalChange {
    pub store: Store,
    pub history: History,
    pub head: ObjectId,
    pub(super) head_base: Base,
    /// The files as they are on the disk.
    pub files: WorkingTree,
    /// The same, without what a sync wrote before it was cut short.
    pub(super) own_tree: ObjectId,
    pub(super) unfinished_sync: Option<UnfinishedSync>,
    pub work: NewWork,
}

impl LocalChange {
    /// Reads the workspace. `open` decides whether new objects are written or stay in memory.
    pub fn read(
        client: &mut RepoClient,
        workspace: &Workspace,
        status: &Status,
        open: fn(&Path) -> Result<Store, StoreError>,
    ) -> Result<Self> {
        let session = workspace.marker.session;
        let (history, store) =
            History::read(client, status, session, || Ok(open(&workspace.root)?))?;
        let head = head(&store)?;
        let head_base = history.base_of(&store, head)?;
        let files = workspace.working_tree(&store, head_base.tree)?;
        let unfinished_sync = UnfinishedSync::read(workspace, &store, head);
        let own_tree =
            unfinished_sync.as_ref().map_or(Ok(files.tree), |it| it.undone(&store, files.tree))?;
        let work = history.new_work(&store, head_base, own_tree)?;
        Ok(Self { store, history, head, head_base, files, own_tree, unfinished_sync, work })
    }

    /// Tells the agent of each way in which the change is not what its files suggest.
    pub fn report_differences(&self, reporter: &(dyn Reporter + 'static)) {
        self.files.report_left_out(reporter);
        if self.work.tree != self.own_tree {
            let note = "the files lack some of what has landed from here, which stays on trunk since \
                        no commit has it; to remove it, `lonca sync` first";
            reporter.notice("note", note);
        }
    }

    pub fn delta(&self, old: ObjectId, new: ObjectId) -> Result<Delta> {
        Ok(self.store.delta_with(self.history.engine, old, new)?)
    }

    /// What the workspace has that has neither landed nor been proposed as it is.
    pub fn unproposed(&self, status: &Status, session: SessionId) -> Result<Option<Delta>> {
        let waiting =
            waiting_change(status, session).and_then(|seq| status.requests.get(&seq)?.change());
        let NewWork { base, tree } = self.work;
        let is_done = tree == base.tree || waiting.is_some_and(|(it, _)| self.is_proposed_as(it));
        (!is_done).then(|| self.delta(base.tree, tree)).transpose()
    }

    /// Whether the files have nothing that is new beside what `proposal` had.
    pub fn is_proposed_as(&self, proposal: &lonca_core::Proposal) -> bool {
        let tree = proposal.work_as_held().tree;
        let with_trunk_merged_in = || {
            let (base, engine) = (self.store.tree_of(proposal.base)?, self.history.engine);
            self.store.merge_with(engine, base, self.work.base.tree, proposal.tree)
        };
        self.work.tree == tree || with_trunk_merged_in().is_ok_and(|it| it.tree == self.work.tree)
    }

    /// What to propose. After a landing that is only the newer work, on top of the landed commit,
    /// so that what was undone since does not come back.
    pub fn proposal(&self) -> Result<Work> {
        let merged = self.merged_onto(self.work.base.commit, self.work)?;
        if !merged.conflicts.is_empty() {
            return Err(Exit::Denied
                .because(format!(
                    "these edits conflict with trunk in {}",
                    listed(&merged.conflicts)
                ))
                .hint("`lonca sync` brings trunk in and marks the conflicts"));
        }
        Ok(Work { base: self.work.base.commit, tree: merged.tree })
    }

    /// Whether the change touches a file that `landed` did, without building on that commit of trunk.
    pub fn repeats(&self, landed: ObjectId) -> Result<bool> {
        let (store, NewWork { base, tree }) = (&self.store, self.work);
        if store.is_in_history(landed, base.commit)? {
            return Ok(false);
        }
        let before = store.tree_before(landed)?.unwrap_or(base.tree);
        let earlier = store.file_edits(before, store.tree_of(landed)?)?;
        Ok(store.file_edits(base.tree, tree)?.keys().any(|path| earlier.contains_key(path)))
    }

    /// The workspace's tree, and the commit of trunk that it was made from.
    pub fn as_it_stands(&self) -> Work {
        Work { base: self.work.base.shared, tree: self.work.tree }
    }

    pub(super) fn merged_onto(&self, commit: ObjectId, work: NewWork) -> Result<TreeMerge> {
        let (engine, onto) = (self.history.engine, self.store.tree_of(commit)?);
        Ok(self.store.merge_with(engine, work.base.tree, onto, work.tree)?)
    }

    /// What a commit has that is new.
    pub(super) fn work_of(&self, commit: ObjectId) -> Result<NewWork> {
        let base = self.history.base_of(&self.store, commit)?;
        self.history.new_work(&self.store, base, self.store.tree_of(commit)?)
    }

    /// Whether merging `work` would change nothing on trunk.
    pub(super) fn is_on_trunk(&self, work: NewWork) -> Result<bool> {
        let merged = self.merged_onto(self.history.trunk, work)?;
        Ok(merged.conflicts.is_empty() && merged.tree == self.store.tree_of(self.history.trunk)?)
    }
}

impl Workspace {
    /// The base that HEAD gives. It does not read the files.
    pub fn base(&self, client: &mut RepoClient, status: &Status) -> Result<(Base, Store)> {
        let open = || Ok(Store::open_read_only(&self.root)?);
        let (history, store) = History::read(client, status, self.marker.session, open)?;
        Ok((history.base_of(&store, head(&store)?)?, store))
    }

    /// Whether HEAD's branch is as the start or the last sync wrote it. That takes two small reads,
    /// where [`Self::base`] has to open the repository and ask the daemon.
    pub fn is_surely_at_last_trunk(&self) -> bool {
        let read = |name: &str| fs::read_to_string(self.root.join(".git").join(name.trim())).ok();
        let commit = read("HEAD").and_then(|head| read(head.strip_prefix("ref: ")?));
        commit.is_some_and(|it| it.trim() == self.marker.last_trunk.to_string())
    }
}

pub(super) fn head(store: &Store) -> Result<ObjectId> {
    store.git().refname_to_id("HEAD").map(object_id).map_err(|_| {
        Exit::Denied
            .because("HEAD is on a branch that has no commit, so the work here has no base")
            .hint("`git switch` to a branch that comes from trunk")
    })
}
