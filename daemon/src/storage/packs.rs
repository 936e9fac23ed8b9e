//! Packs on their way into and out of a store.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use git2::{Indexer, ObjectType, Odb, Oid, Repository};
use lonca_core::ObjectId;
use lonca_store::{Store, oid};
use tempfile::TempDir;

use crate::base::{AtPath, Error, ErrorKind};
use crate::protocol::CHUNK_BYTES;
use crate::storage::pack_limits;

/// Each loose object costs a sync, and each pack slows every later lookup.
const LOOSE_OBJECTS_MAX: usize = 64;

/// Fills a new store from a pack, which must hold all the history of `trunk`.
pub(crate) fn import(store: &Path, pack: Option<File>, trunk: ObjectId) -> Result<(), Error> {
    let pack = pack.ok_or_else(|| ErrorKind::Invalid.error("repo.init came without a pack"))?;
    finish(spawn(git(store).args(["index-pack", "--stdin"]).stdin(pack).stdout(Stdio::null()))?)?;
    let tip = format!("{trunk}^{{commit}}");
    finish(spawn(git(store).args(["rev-list", "--objects", "--quiet", &tip]))?)
}

/// The objects of an upload that a store lacks, outside that store.
pub(crate) struct Quarantine {
    incoming: Repository,
    missing: Vec<Oid>,
    bytes: u64,
    _folder: TempDir,
}

impl Quarantine {
    /// Finds in a pack what `roots` reach and the store lacks. Whatever else the pack holds stays out,
    /// and a tree with a hole in it is refused.
    pub(crate) fn open(
        store: &Store,
        scratch: &Path,
        pack: Option<File>,
        roots: impl IntoIterator<Item = (ObjectId, ObjectType)>,
    ) -> Result<Self, Error> {
        let folder = tempfile::tempdir_in(scratch).at(scratch)?;
        let incoming = unpack(folder.path(), pack)
            .map_err(|error| ErrorKind::Invalid.error(format!("the pack is unusable: {error}")))?;
        let (missing, bytes) = find_missing(&incoming, store, roots)?;
        Ok(Self { incoming, missing, bytes, _folder: folder })
    }

    /// Their size, unpacked.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn move_to(self, store: &Store) -> Result<(), Error> {
        copy(&self.incoming, store, &self.missing)
    }
}

fn find_missing(
    incoming: &Repository,
    store: &Store,
    roots: impl IntoIterator<Item = (ObjectId, ObjectType)>,
) -> Result<(Vec<Oid>, u64), Error> {
    let (source, target, mut bytes) = (incoming.odb()?, store.git().odb()?, 0);
    // Children come before their tree, so that a tree in the store always has all of them.
    let (mut missing, mut seen) = (Vec::new(), BTreeSet::new());
    let mut stack: Vec<_> = roots.into_iter().map(|(id, kind)| (oid(id), kind, false)).collect();
    while let Some((id, kind, is_expanded)) = stack.pop() {
        if is_expanded {
            missing.push(id);
            continue;
        }
        if !seen.insert((id, kind.raw())) {
            continue;
        }
        let is_stored = target.exists(id);
        let header = if is_stored { target.read_header(id) } else { source.read_header(id) };
        let Some((size, _)) = header.ok().filter(|(_, found)| *found == kind) else {
            return Err(ErrorKind::Invalid.error(format!("the {kind} {id} was not sent")));
        };
        if !is_stored {
            bytes += size as u64;
            stack.push((id, kind, true));
        }
        if !is_stored && kind == ObjectType::Commit {
            let commit = incoming.find_commit(id)?;
            stack.push((commit.tree_id(), ObjectType::Tree, false));
            stack.extend(commit.parent_ids().map(|parent| (parent, ObjectType::Commit, false)));
        }
        if !is_stored && kind == ObjectType::Tree {
            let tree = incoming.find_tree(id)?;
            // A submodule's commit is in another repository.
            let kinds = tree.iter().filter_map(|it| Some((it.id(), it.kind()?, false)));
            stack.extend(kinds.filter(|(_, kind, _)| *kind != ObjectType::Commit));
        }
    }
    Ok((missing, bytes))
}

fn unpack(folder: &Path, pack: Option<File>) -> Result<Repository, Error> {
    let objects = Odb::new()?;
    if let Some(mut pack) = pack {
        pack_limits::check(&mut pack)?;
        let packs = folder.join("pack");
        std::fs::create_dir(&packs).at(&packs)?;
        let mut indexer = Indexer::new(None, &packs, 0, false)?;
        io::copy(&mut pack, &mut indexer).map_err(|error| ErrorKind::Invalid.error(error))?;
        indexer.commit()?;
        objects.add_disk_alternate(&folder.to_string_lossy())?;
    }
    Ok(Repository::from_odb(objects)?)
}

fn copy(source: &Repository, target: &Store, objects: &[Oid]) -> Result<(), Error> {
    if objects.len() <= LOOSE_OBJECTS_MAX {
        let source = source.odb()?;
        for id in objects {
            let object = source.read(*id)?;
            target.write_object(object.kind(), object.data())?;
        }
        return Ok(());
    }
    let target = target.git().odb()?;
    let (mut builder, mut writer) = (source.packbuilder()?, target.packwriter()?);
    objects.iter().try_for_each(|id| builder.insert_object(*id, None))?;
    builder.foreach(|bytes| writer.write_all(bytes).is_ok())?;
    writer.commit()?;
    Ok(())
}

/// Sends a pack of all that `want` reaches and `have` does not.
pub(crate) fn send(
    store: &Store,
    want: &[ObjectId],
    have: &[ObjectId],
    on_chunk: impl FnMut(Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut revisions: String = want.iter().map(|id| format!("{id}\n")).collect();
    for (commit, tree) in have.iter().filter_map(|it| Some((it, store.tree_of(*it).ok()?))) {
        revisions += &format!("^{commit}\n^{tree}\n");
    }
    // Git reuses the deltas that are on the disk, and libgit2 would compute them all again.
    let arguments = ["pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet"];
    stream(store.git().path(), &arguments, &revisions, on_chunk)
}

/// Every object that a revision, or `--all`, reaches. It fails if one of those is missing.
pub(crate) fn reached_by(store: &Path, revision: &str) -> Result<BTreeSet<ObjectId>, Error> {
    let listed = ask(store, &["rev-list", "--objects", "--no-object-names", revision], "")?;
    Ok(listed.lines().filter_map(|line| line.parse().ok()).collect())
}

/// What Git prints about a store.
pub(crate) fn ask(store: &Path, arguments: &[&str], input: &str) -> Result<String, Error> {
    let mut printed = Vec::new();
    stream(store, arguments, input, |chunk| {
        printed.extend(chunk);
        Ok(())
    })?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// Runs a Git command that reads all of its input before it prints much.
pub(crate) fn stream(
    path: &Path,
    arguments: &[&str],
    revisions: &str,
    mut on_chunk: impl FnMut(Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut child = spawn(git(path).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let sent = pipes.map_or(Ok(()), |(mut input, mut output)| {
        input.write_all(revisions.as_bytes()).at(path)?;
        drop(input);
        loop {
            let mut chunk = Vec::new();
            if output.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk).at(path)? == 0 {
                return Ok(());
            }
            on_chunk(chunk)?;
        }
    });
    finish(child).and(sent)
}

/// Git on a store, with none of the user's settings or environment.
pub(crate) fn git(store: &Path) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
        .args(["-c", "core.fsync=all"])
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_NO_REPLACE_OBJECTS", "1")
        .env("GIT_DIR", store)
        .stderr(Stdio::piped());
    command
}

fn spawn(command: &mut Command) -> Result<Child, Error> {
    command.spawn().map_err(|error| ErrorKind::Failed.error(format!("cannot run git: {error}")))
}

pub(crate) fn finish(child: Child) -> Result<(), Error> {
    let output = child.wait_with_output().at(Path::new("git"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failure = || ErrorKind::Failed.error(format!("git failed: {}", said.trim()));
    output.status.success().then_some(()).ok_or_else(failure)
}
