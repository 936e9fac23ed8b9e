//! A checkout for a human: made and populated as a workspace is, and with no session.

use std::io::Write;
use std::path::PathBuf;

use git2::build::CheckoutBuilder;
use lonca_core::{ObjectId, SessionId, Work};
use lonca_daemon::files::remove;
use lonca_daemon::random_bytes;
use lonca_store::{Store, oid};

use super::{LocalChange, MARKER, Marker, Registry, Workspace, clear_unfinished};
use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;
use crate::git::pack::pack;

/// It is a workspace until this is dropped, and then an ordinary checkout.
pub struct Scratch {
    pub workspace: Workspace,
    sandbox_folder: PathBuf,
}

impl Scratch {
    /// Checks `trunk` out in `root`.
    pub fn create(client: &mut RepoClient, root: PathBuf, trunk: ObjectId) -> Result<Self> {
        let (repo, branch, cache) = (client.repo()?, client.status()?.branch, client.cache()?);
        cache.fetch(&mut client.connection, trunk, &[])?;
        let registry = Registry::of(&client.connection.home, &repo);
        let marker = Marker::new(
            &client.connection.home,
            repo,
            SessionId(random_bytes()?),
            trunk,
            cache.checkout(),
        );
        let (objects, author) = (cache.path.clone(), "lonca".parse()?);
        drop(cache);
        clear_unfinished(&root)?;
        std::fs::create_dir_all(&root).at(&root)?;
        let workspace = Workspace::create(root, marker, (&branch, &author), &objects, |_| Ok(()))?;
        Ok(Self { sandbox_folder: registry.scratch(&workspace), workspace })
    }

    /// Moves a checkout that was once a `Scratch` on to trunk, with its edits. Returns its new marker
    /// and tree.
    pub fn sync(client: &mut RepoClient, workspace: Workspace) -> Result<(Marker, ObjectId)> {
        let (status, registry) =
            (client.status()?, Registry::of(&client.connection.home, &workspace.marker.repo));
        let mut it = Self { sandbox_folder: registry.scratch(&workspace), workspace };
        let lock = it.workspace.lock()?;
        let local = LocalChange::read(client, &it.workspace, &status, Store::open)?;
        let synced = it.workspace.sync(&lock, &local, &status)?;
        Ok((it.workspace.marker.clone(), synced.map_or(local.files.tree, |it| it.tree)))
    }

    /// Copies a tree's new objects from another store.
    pub fn receive(&self, from: &Store, work: Work) -> Result<()> {
        let store = Store::open(&self.workspace.root)?;
        let objects = store.git().odb()?;
        let mut writer = objects.packwriter()?;
        writer.write_all(pack(from, [work])?.get_ref()).at(&self.workspace.root)?;
        Ok(writer.commit().map(drop)?)
    }

    /// Makes the files those of `tree`, as an uncommitted change of trunk.
    pub fn show(mut self, client: &mut RepoClient, tree: ObjectId) -> Result<Self> {
        let store = Store::open(&self.workspace.root)?;
        let git = store.git();
        git.checkout_tree(
            git.find_tree(oid(tree))?.as_object(),
            Some(CheckoutBuilder::new().force()),
        )?;
        self.workspace.populate(client)?;
        self.workspace.save()?;
        Ok(self)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Errors are ignored, since leftover files are harmless.
        let _ = remove(&self.workspace.root.join(MARKER)).and(remove(&self.sandbox_folder));
    }
}
