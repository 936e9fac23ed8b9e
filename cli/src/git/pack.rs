//! The objects that go to the daemon with a proposal.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use git2::{ObjectType, PackBuilder};
use lonca_core::{ObjectId, Work};
use lonca_store::{Mode, Store, oid};

use crate::base::failure::Result;

/// A pack of the objects by which each tree differs from its base.
pub fn pack(store: &Store, works: impl IntoIterator<Item = Work>) -> Result<Cursor<Vec<u8>>> {
    finish(start(store, works)?)
}

/// Like [`pack`], with the history of `commit` that the base lacks.
pub fn pack_with_history(store: &Store, work: Work, commit: ObjectId) -> Result<Cursor<Vec<u8>>> {
    let (mut builder, mut walk) = (start(store, [work])?, store.git().revwalk()?);
    walk.push(oid(commit)).and_then(|()| walk.hide(oid(work.base)))?;
    builder.insert_walk(&mut walk)?;
    finish(builder)
}

fn finish(mut builder: PackBuilder) -> Result<Cursor<Vec<u8>>> {
    let mut bytes = git2::Buf::new();
    builder.write_buf(&mut bytes)?;
    Ok(Cursor::new(bytes.to_vec()))
}

fn start(store: &Store, works: impl IntoIterator<Item = Work>) -> Result<PackBuilder<'_>> {
    let git = store.git();
    let mut objects = BTreeSet::new();
    for Work { base, tree } in works {
        let root = git.find_tree(oid(tree))?;
        objects.insert(root.id());
        for (path, edit) in store.file_edits(store.tree_of(base)?, tree)? {
            objects.extend(edit.new.filter(|it| it.mode != Mode::Submodule).map(|it| oid(it.id)));
            let path = path.to_bytes();
            let folders = Path::new(OsStr::from_bytes(&path)).ancestors().skip(1);
            let entries = folders.filter_map(|folder| root.get_path(folder).ok());
            objects
                .extend(entries.filter(|it| it.kind() == Some(ObjectType::Tree)).map(|it| it.id()));
        }
    }
    let mut builder = git.packbuilder()?;
    objects.into_iter().try_for_each(|id| builder.insert_object(id, None))?;
    Ok(builder)
}
