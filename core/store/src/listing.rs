//! The folders that a store has lately looked names up in. libgit2 parses a large tree anew each time
//! that it is asked for, so a look at each of its files would cost their number squared.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use lonca_core::ObjectId;

use crate::tree::{Folder, Node};
use crate::{Store, StoreError, oid};

/// About 100 MB.
const NAMES_MAX: usize = 1_000_000;
/// A small folder is kept only for a while, or a writer's store would grow with its history.
const FOLDERS_MAX: usize = 1000;

#[derive(Default)]
pub(crate) struct Listings(Mutex<(BTreeMap<ObjectId, Arc<Folder>>, usize)>);

impl Store {
    /// What libgit2 finds under each name of a tree.
    pub(crate) fn listing(&self, tree: ObjectId) -> Result<Arc<Folder>, StoreError> {
        let mut kept = self.listings.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (folders, names) = &mut *kept;
        if let Some(folder) = folders.get(&tree) {
            return Ok(Arc::clone(folder));
        }
        let read = self.repo.find_tree(oid(tree))?;
        // Each is looked up again, so that a tree which has a name twice gives what it always has.
        let found = read.iter().filter_map(|entry| read.get_name_bytes(entry.name_bytes()));
        let folder: Folder = found.map(|it| (it.name_bytes().to_vec(), Node::of(&it))).collect();
        if *names > NAMES_MAX || folders.len() > FOLDERS_MAX {
            (*folders, *names) = Default::default();
        }
        *names += folder.len();
        Ok(Arc::clone(folders.entry(tree).or_insert(Arc::new(folder))))
    }

    /// What `names` lead to from the root of `tree`.
    pub(crate) fn node_at<'a>(
        &self,
        tree: ObjectId,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<Node>, StoreError> {
        let mut node = Some(Node::Folder(tree));
        for name in names {
            let Some(folder) = node.and_then(Node::folder) else { return Ok(None) };
            node = self.listing(folder)?.get(name).copied();
        }
        Ok(node)
    }
}
