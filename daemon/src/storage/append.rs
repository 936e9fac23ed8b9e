//! Makes a commit of the log durable, which is most of a decision's time.
//!
//! libgit2 would write and sync its three objects and the ref one after the other. Here the disk
//! gets all four files at once, and the names follow in Git's own order.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fdeflate::StoredOnlyCompressor;
use git2::{TreeWalkMode, TreeWalkResult};
use lonca_core::{ObjectId, Record};
use lonca_store::{LOG_REF, Store, kept_objects, oid};
use tempfile::{Builder, NamedTempFile};

use crate::base::{AtPath, Error, ErrorKind, Faults, Point};
use crate::storage::recovery::find_ref;

/// Makes records durable, after the commit `head`: first the refs that keep what they name, then the
/// log's own, which must still be where it was `found`.
pub(crate) fn append(
    store: &Store,
    head: Option<ObjectId>,
    found: Option<ObjectId>,
    records: &[Record],
    faults: &Faults,
) -> Result<ObjectId, Error> {
    for (name, id) in records.iter().flat_map(|record| kept_objects(record.entry())) {
        faults.before(Point::Keep)?;
        store.git().reference(&name, oid(id), true, "")?;
    }
    faults.before(Point::Commit)?;
    let (objects, log) = (store.git().path().join("objects"), store.git().path().join(LOG_REF));
    let (commit, loose) = loose_objects(head, records)?;
    let mut drafts = Vec::new();
    for Loose { path, bytes } in loose {
        // `git prune` knows this prefix, and removes what a crash leaves.
        let draft = draft(Builder::new().prefix("tmp_obj_"), &objects, &bytes).at(&objects)?;
        drafts.push((objects.join(path), draft));
    }
    let lock = lock(&log, commit).at(&log)?;
    if find_ref(store, LOG_REF)? != found {
        return Err(ErrorKind::Failed.error(format!("somebody else has just moved {LOG_REF}")));
    }
    for file in drafts.iter().map(|(_, draft)| draft).chain([&lock]) {
        sync(file.as_file()).at(file.path())?;
    }
    name(drafts).at(&objects)?;
    faults.before(Point::Append)?;
    name([(log.clone(), lock)]).at(&log)?;
    Ok(commit)
}

/// An object as Git stores it.
struct Loose {
    /// Inside `objects`.
    path: PathBuf,
    bytes: Vec<u8>,
}

/// The new commit, and its objects.
fn loose_objects(
    head: Option<ObjectId>,
    records: &[Record],
) -> Result<(ObjectId, Vec<Loose>), Error> {
    let memory = Store::in_memory()?;
    let commit = memory.write_log_commit(head, records)?;
    let tree = memory.git().find_commit(oid(commit))?.tree()?;
    let mut ids = BTreeSet::from([oid(commit), tree.id()]);
    tree.walk(TreeWalkMode::PreOrder, |_, entry| {
        ids.insert(entry.id());
        TreeWalkResult::Ok
    })?;
    let (database, mut loose) = (memory.git().odb()?, Vec::new());
    for id in ids {
        let (object, hex) = (database.read(id)?, id.to_string());
        let (folder, file) = hex.split_at(2);
        let path = Path::new(folder).join(file);
        let header = format!("{} {}\0", object.kind(), object.len());
        loose.push(Loose { bytes: in_zlib(&header, object.data()).at(&path)?, path });
    }
    Ok((commit, loose))
}

/// Zlib's format, but not compressed. That is left to packing, for which nobody waits.
fn in_zlib(header: &str, content: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = StoredOnlyCompressor::new(Cursor::new(Vec::new()))?;
    stream.write_data(header.as_bytes())?;
    stream.write_data(content)?;
    Ok(stream.finish()?.into_inner())
}

/// Git's lock of a ref, which holds its next value.
fn lock(reference: &Path, next: ObjectId) -> io::Result<NamedTempFile> {
    let (folder, name) = (folder_of(reference), reference.file_name().unwrap_or_default());
    make_folder(folder)?;
    let line = format!("{next}\n");
    draft(Builder::new().prefix(name).rand_bytes(0).suffix(".lock"), folder, line.as_bytes())
}

/// A file that is on its way to the disk, and is removed unless it gets a name.
fn draft(builder: &mut Builder, folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    // Linux answers this advice by starting the write, and does not wait for it.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
    Ok(file)
}

/// Gives synced files their names, and syncs those.
fn name(drafts: impl IntoIterator<Item = (PathBuf, NamedTempFile)>) -> io::Result<()> {
    let mut folders = BTreeSet::new();
    for (path, mut draft) in drafts {
        let folder = folder_of(&path);
        // Packing removes each empty folder of objects, also one that has only just been made.
        while let Err(failure) = draft.persist(&path) {
            if failure.error.kind() != io::ErrorKind::NotFound || !failure.file.path().exists() {
                return Err(failure.error);
            }
            fs::create_dir_all(folder)?;
            folders.insert(folder_of(folder).to_owned());
            draft = failure.file;
        }
        folders.insert(folder.to_owned());
    }
    folders.iter().try_for_each(|folder| sync(&File::open(folder)?))
}

fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir(folder)?;
    sync(&File::open(folder_of(folder))?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// As libgit2 syncs the rest of a store. `File::sync_all` would also empty the drive's cache on macOS.
fn sync(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fsync(file)?)
}
