//! Names that a file system which ignores case would take for one.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{ObjectId, RepoPath};

use crate::{Store, StoreError, oid};

/// Latin, Greek, Cyrillic and Armenian, whose cases no new version of Unicode changes.
const FOLDED_BELOW: char = '\u{590}';

impl Store {
    /// Those of the `added` paths with a part that is new, and that has a twin in its folder.
    pub(crate) fn case_collisions<'a>(
        &self,
        old: ObjectId,
        new: ObjectId,
        added: impl Iterator<Item = &'a RepoPath>,
    ) -> Result<BTreeSet<RepoPath>, StoreError> {
        let (mut collisions, mut twins) = (BTreeSet::new(), BTreeMap::new());
        for path in added {
            let (mut old, mut new) = (Some(old), Some(new));
            for name in path.to_bytes().split(|byte| *byte == b'/') {
                let Some(folder) = new else { break };
                if let Entry::Vacant(unknown) = twins.entry(folder) {
                    unknown.insert(self.twins(folder)?);
                }
                let (before, after) = (self.entry(old, name)?, self.entry(new, name)?);
                if before.is_none()
                    && twins.get(&folder).is_some_and(|it| it.contains(&folded(name)))
                {
                    collisions.insert(path.clone());
                }
                (old, new) = (before.flatten(), after.flatten());
            }
        }
        Ok(collisions)
    }

    /// Whether a folder has the name, and if so the folder that it names.
    fn entry(
        &self,
        folder: Option<ObjectId>,
        name: &[u8],
    ) -> Result<Option<Option<ObjectId>>, StoreError> {
        let folder = folder.map(|id| self.listing(id)).transpose()?;
        Ok(folder.and_then(|folder| folder.get(name).map(|node| node.folder())))
    }

    fn twins(&self, folder: ObjectId) -> Result<BTreeSet<String>, StoreError> {
        let (folder, mut seen) = (self.repo.find_tree(oid(folder))?, BTreeSet::new());
        Ok(folder
            .iter()
            .map(|it| folded(it.name_bytes()))
            .filter(|it| !seen.insert(it.clone()))
            .collect())
    }
}

fn folded(name: &[u8]) -> String {
    let fold =
        |it: char| if it < FOLDED_BELOW { it.to_lowercase().collect() } else { it.to_string() };
    RepoPath::from_bytes(name).to_string().chars().map(fold).collect()
}
