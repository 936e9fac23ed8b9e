//! A workspace's own change: its working tree, less what has landed already.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use git2::{IndexAddOption, Repository};
use lonca_core::{Delta, Landed, ObjectId, RepoPath, SessionId, Work};
use lonca_daemon::protocol::Status;
use lonca_store::{Store, StoreError, object_id};
use lonca_symbols::Engine;

use super::Workspace;
use crate::base::failure::{Exit, Result};
use crate::base::reporter::Reporter;
use crate::base::text::listed;
use crate::client::repo::{RepoClient, waiting_change};

/// The trees that tell what is new in a workspace.
pub struct LocalChange {
    pub store: Store,
    pub engine: Engine,
    /// The working tree, and the workspace's base.
    pub work: Work,
    /// The base's tree plus the workspace's landed work. What differs from it is new.
    pub settled: ObjectId,
    /// Whether it contains a nested Git repository, which is never proposed.
    pub has_left_out: bool,
    /// The last change to land, unless a sync has brought it into the base.
    landed: Option<Landed>,
}

impl LocalChange {
    /// Reads the working tree. `open` decides whether its objects are written or stay in memory.
    pub fn read(
        client: &mut RepoClient,
        workspace: &Workspace,
        status: &Status,
        open: fn(&Path) -> Result<Store, StoreError>,
    ) -> Result<Self> {
        let base = workspace.marker.base;
        let mut landed = status.sessions.get(&workspace.marker.session).and_then(|it| it.landed);
        let needed: Vec<ObjectId> = landed.iter().map(|it| it.work.tree).collect();
        client.cache()?.fetch(&mut client.connection, status.trunk, &needed)?;
        let (store, engine) = (open(&workspace.root)?, client.engine()?);

        let base_tree = store.tree_of(base)?;
        let mut settled = base_tree;
        match landed {
            Some(Landed { commit, .. }) if store.is_in_history(commit, base)? => landed = None,
            Some(Landed { work, .. }) => {
                settled =
                    store.merge_with(engine, store.tree_of(work.base)?, base_tree, work.tree)?.tree;
            }
            None => {}
        }
        let (tree, has_left_out) = working_tree(workspace, &store, settled, &*client.reporter)?;
        Ok(Self { store, engine, work: Work { base, tree }, settled, has_left_out, landed })
    }

    /// What the workspace holds that has neither landed nor been proposed as it is.
    pub fn unproposed(&self, status: &Status, session: SessionId) -> Result<Option<Delta>> {
        let waiting =
            waiting_change(status, session).and_then(|seq| status.requests.get(&seq)?.change());
        let proposed =
            waiting.map(|(proposal, _)| proposal.workspace.map_or(proposal.tree, |it| it.tree));
        let is_done = self.work.tree == self.settled || Some(self.work.tree) == proposed;
        Ok((!is_done)
            .then(|| self.store.delta_with(self.engine, self.settled, self.work.tree))
            .transpose()?)
    }

    /// What to propose. After a landing that is only the newer work, on top of the landed commit,
    /// so that what was undone since does not come back.
    pub fn proposal(&self) -> Result<Work> {
        let Some(Landed { commit, .. }) = self.landed else { return Ok(self.work) };
        let merged = self.store.merge_with(
            self.engine,
            self.settled,
            self.store.tree_of(commit)?,
            self.work.tree,
        )?;
        if !merged.conflicts.is_empty() {
            return Err(Exit::Denied
                .because(format!(
                    "these edits conflict with trunk in {}",
                    listed(&merged.conflicts)
                ))
                .hint("`lonca sync` brings trunk in and marks the conflicts"));
        }
        Ok(Work { base: commit, tree: merged.tree })
    }
}

/// The working tree as `git add -A` would see it, without writing the index, and whether a
/// repository inside it was left out.
pub fn working_tree(
    workspace: &Workspace,
    store: &Store,
    settled: ObjectId,
    reporter: &(dyn Reporter + 'static),
) -> Result<(ObjectId, bool)> {
    let (mut index, mut has_left_out) = (store.git().index()?, false);
    let withheld = &workspace.marker.withheld;
    let is_withheld = |path: &Path| {
        let mut folders =
            path.ancestors().map(|it| RepoPath::from_bytes(it.as_os_str().as_bytes()));
        !withheld.is_empty() && folders.any(|folder| withheld.contains(&folder))
    };
    let mut skip_repositories = |path: &Path, _: &[u8]| {
        let is_repository = path.as_os_str().as_bytes().ends_with(b"/");
        if is_repository {
            reporter.notice(
                "note",
                format!("{} is a Git repository of its own, and is left out", path.display()),
            );
        }
        has_left_out |= is_repository;
        i32::from(is_repository || is_withheld(path))
    };
    index.add_all(["*"], IndexAddOption::DEFAULT, Some(&mut skip_repositories))?;
    let tree = object_id(index.write_tree()?);

    let checkout = workspace.marker.checkout.as_ref().and_then(|path| Repository::open(path).ok());
    let checkout = checkout.filter(|checkout| !checkout.is_bare());
    let mut ignored = Vec::new();
    for (path, edit) in store.file_edits(settled, tree)? {
        let is_ignored = |checkout: &Repository| {
            checkout.is_path_ignored(OsStr::from_bytes(&path.to_bytes())).unwrap_or(false)
        };
        // The agent may have added it to the index itself.
        if edit.old.is_none()
            && (is_withheld(OsStr::from_bytes(&path.to_bytes()).as_ref())
                || checkout.as_ref().is_some_and(is_ignored))
        {
            reporter.notice(
                "note",
                format!("{path} is left out, since the user's checkout ignores it"),
            );
            ignored.push((path, None));
        }
    }
    Ok((
        if ignored.is_empty() { tree } else { store.write_tree(Some(tree), ignored)?.0 },
        has_left_out,
    ))
}
