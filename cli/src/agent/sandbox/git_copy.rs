//! The sandbox's own copy of `.git`.
//!
//! What is only data is mirrored into it at the start, and back at the end. All the rest, such as
//! settings, hooks, worktrees, submodules and a rebase's list of commands, stays in the copy: the next
//! sandbox finds it again, and no Git outside ever reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use git2::Repository;
use lonca_core::ObjectId;
use lonca_daemon::files::{Folder, remove, unlock};
use lonca_store::{object_id, oid};

use super::nested_settings;
use crate::base::failure::{AtPath, Result};
use crate::base::json_file;
use crate::git::is_lock;
use crate::workspace::{
    MARKER_FILE, Marker, PROPOSING_FILE, SYNC_FILE, SandboxFolders, Workspace, copy_index_entries,
};

const DATA: [&str; 14] = [
    "refs",
    "packed-refs",
    "logs",
    "HEAD",
    "ORIG_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "info/exclude",
    PROPOSING_FILE,
    SYNC_FILE,
];
const OBJECTS: [&str; 2] = ["objects", "lfs/objects"];
/// The state of a command that has stopped half-way. One that was begun outside moves in for good.
const IN_PROGRESS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
/// In the scratch folder: where the workspace's refs were when the sandbox started.
const REFS_AT_START: &str = "refs-at-start.json";
/// Where the branches go that somebody moved outside meanwhile.
const OUTSIDE_PREFIX: &str = "refs/heads/outside/";

/// Brings the copy up to the workspace, and gives it `marker`.
pub(super) fn copy_in(
    folders: &SandboxFolders,
    workspace: &Workspace,
    marker: &Marker,
) -> Result<()> {
    let (outer, inner) = (workspace.git_folder(), folders.git_at_rest());
    let _lock = workspace.lock()?;
    let copy = || {
        let to = Folder::new(&inner);
        fs::create_dir_all(&inner)?;
        unlock(&inner, &inner.metadata()?)?;
        for name in names_in(&outer)? {
            let is_missing = to.join(&name).symlink_metadata().is_err();
            if is_missing || IN_PROGRESS.iter().any(|it| name == *it) {
                mirror(&outer, &to, name.as_ref(), Extra::Remove)?;
            }
        }
        // A sync outside may have brought a submodule.
        for entry in walkdir::WalkDir::new(outer.join("modules")).into_iter().flatten() {
            let folder = entry.path().parent().and_then(|it| it.strip_prefix(&outer).ok());
            if let Some(folder) =
                folder.filter(|it| entry.file_name() == "HEAD" && !to.join(it).exists())
            {
                mirror(&outer, &to, folder, Extra::Remove)?;
            }
        }
        // An index that libgit2 cannot read, such as a sparse one, has not come out.
        let index = inner.join("index");
        let has_stayed = is_plain_file(&index) && git2::Index::open(&index).is_err();
        let others =
            ["objects/info/alternates"].into_iter().chain((!has_stayed).then_some("index"));
        DATA.into_iter()
            .chain(others)
            .try_for_each(|path| mirror(&outer, &to, path.as_ref(), Extra::Remove))?;
        OBJECTS.iter().try_for_each(|it| mirror(&outer, &to, it.as_ref(), Extra::Keep))?;
        to.make_room(MARKER_FILE.as_ref())?;
        remove_locks(&inner)
    };
    copy().at(&inner)?;
    marker.save(&inner)?;
    json_file::write(&folders.scratch.join(REFS_AT_START), &refs_of(&outer)?)?;
    fs::rename(&inner, folders.git_in_use()).at(&inner)?;
    nested_settings::put_back(&workspace.root).at(&workspace.root)
}

/// Brings the workspace up to the copy that the last sandbox had, unless that has been done. It can
/// be cut short anywhere, and run again.
pub(super) fn copy_back(folders: &SandboxFolders, workspace: &mut Workspace) -> Result<()> {
    let (outer, inner) = (workspace.git_folder(), folders.git_in_use());
    if !inner.exists() {
        return Ok(());
    }
    let _lock = workspace.lock()?;
    nested_settings::set_aside(&workspace.root).at(&workspace.root)?;
    inner.metadata().and_then(|found| unlock(&inner, &found)).at(&inner)?;
    // If the agent has wrecked its `.git`, the one outside is all that is left.
    if !is_plain_file(&inner.join("HEAD")) {
        return remove(&inner).at(&inner);
    }
    keep_outside_commits(folders, &outer)?;
    let to = Folder::new(&outer);
    OBJECTS.iter().try_for_each(|it| mirror(&inner, &to, it.as_ref(), Extra::Keep)).at(&outer)?;
    DATA.iter().try_for_each(|it| mirror(&inner, &to, it.as_ref(), Extra::Remove)).at(&outer)?;
    IN_PROGRESS.iter().try_for_each(|it| remove(&outer.join(it))).at(&outer)?;
    to.make_folder("refs".as_ref()).at(&outer)?;
    copy_index_entries(&inner.join("index"), &outer)?;
    if let Some(theirs) = json_file::read::<Marker>(&inner.join(MARKER_FILE)) {
        workspace.marker.last_trunk = theirs.last_trunk;
        workspace.marker.unsettled = theirs.unsettled;
        workspace.save()?;
    }
    let at_rest = folders.git_at_rest();
    remove(&at_rest).and_then(|()| fs::rename(&inner, &at_rest)).at(&inner)
}

/// The user may have committed in the workspace while the sandbox had its copy.
fn keep_outside_commits(folders: &SandboxFolders, outer: &Path) -> Result<()> {
    let file = folders.scratch.join(REFS_AT_START);
    let Some(at_start) = json_file::read::<BTreeMap<String, ObjectId>>(&file) else {
        return Ok(());
    };
    let inner = Folder::new(folders.git_in_use());
    for (name, commit) in refs_of(outer)? {
        if at_start.get(&name) != Some(&commit) && !name.starts_with("refs/lonca/") {
            let short = name.trim_start_matches("refs/").trim_start_matches("heads/");
            let branch = format!(
                "{OUTSIDE_PREFIX}{}-{:.7}",
                short.replace('/', "-"),
                oid(commit).to_string()
            );
            inner.write(branch.as_ref(), format!("{commit}\n").as_bytes(), false).at(outer)?;
        }
    }
    remove(&file).at(&file)
}

fn refs_of(git_folder: &Path) -> Result<BTreeMap<String, ObjectId>> {
    let git = Repository::open(git_folder)?;
    let named = |it: git2::Reference| {
        Some((String::from_utf8_lossy(it.name_bytes()).into_owned(), object_id(it.target()?)))
    };
    let refs = git.references()?.flatten().chain(git.find_reference("HEAD"));
    Ok(refs.filter_map(named).collect())
}

/// What becomes of a file that only the target has.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Remove,
    /// For objects, which never change.
    Keep,
}

/// Makes `path` in `to` what it is in `from`. It follows no link, and copies no lock.
fn mirror(from: &Path, to: &Folder, path: &Path, extra: Extra) -> io::Result<()> {
    let is_link = |it: &Path| from.join(it).is_symlink();
    let source = from.join(path);
    let found = source.symlink_metadata().ok().filter(|_| !path.ancestors().any(is_link));
    match found {
        // It says where else to look for objects.
        _ if extra == Extra::Keep && path == Path::new("objects/info") => Ok(()),
        Some(found) if found.is_dir() => {
            unlock(&source, &found)?;
            let target = to.make_folder(path)?;
            unlock(&target, &target.metadata()?)?;
            let names = &names_in(&source)? | &names_in(&target)?;
            names.iter().try_for_each(|name| mirror(from, to, &path.join(name), extra))
        }
        Some(found) if found.is_file() && !is_lock(path) => {
            // A copy that was cut short has another length.
            let is_there = to.join(path).symlink_metadata().is_ok_and(|it| it.len() == found.len());
            if extra == Extra::Keep && is_there { Ok(()) } else { to.copy(&source, path) }
        }
        _ if extra == Extra::Remove => to.make_room(path),
        _ => Ok(()),
    }
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file())
}

/// Whatever made them died with the last sandbox.
fn remove_locks(git_folder: &Path) -> io::Result<()> {
    let entries = walkdir::WalkDir::new(git_folder).into_iter();
    let entries = entries.filter_entry(|it| it.file_name() != "objects").flatten();
    let mut locks = entries.filter(|it| it.file_type().is_file() && is_lock(it.path()));
    locks.try_for_each(|lock| fs::remove_file(lock.path()))
}
