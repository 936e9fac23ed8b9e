//! What a checkout of one commit holds: its files, those of its submodules, and a `.git` for each.
//!
//! The store has the log and everybody's proposals, so a check never reads it. It borrows from a
//! repository that has only trunk's history, and its own `.git` has the commits that are being tried.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Index, Repository};
use lonca_core::{ObjectId, RepoPath};
use lonca_store::{File, Mode, Store};

use crate::base::files::{Folder, remove};
use crate::base::{AtPath, Error};
use crate::checkout::{GitFolder, UsersCopies, copy_history, index_entry, lfs};
use crate::protocol::Setting;
use crate::storage::packs;

const TRUNK_REF: &str = "refs/heads/trunk";
/// Every landing adds a pack of two or three files, and every pack slows lookups.
const PACK_FILES_MAX: usize = 96;

pub(super) struct Sources {
    /// It reads the store and the history.
    pub(super) objects: Store,
    pub(super) files: BTreeMap<PathBuf, Source>,
    /// A sentence for each thing that the checkout has to do without.
    pub(super) missing: Vec<String>,
    pub(super) history: PathBuf,
    /// The checkout's own, and then each submodule's.
    repositories: Vec<Checkout>,
    branch: String,
}

pub(super) struct Source {
    pub(super) file: File,
    pub(super) content: Content,
}

pub(super) enum Content {
    Blob,
    /// The file that an LFS pointer stands for.
    Large(PathBuf),
    /// The pointer itself, until its file is found.
    Pointer,
}

struct Checkout {
    place: PathBuf,
    commit: ObjectId,
    tags: Vec<u8>,
    files: BTreeMap<RepoPath, File>,
}

impl Sources {
    /// Brings the repository at `history` up to trunk, and lists what `commit` holds.
    pub(super) fn gather(
        store: &Store,
        setting: &Setting,
        commit: ObjectId,
        history: PathBuf,
        users: &UsersCopies,
    ) -> Result<Self, Error> {
        // It is only a copy, so one that a crash has damaged is made again.
        let lender = update_history(store, &history, setting.trunk).or_else(|_| {
            remove(&history).at(&history)?;
            update_history(store, &history, setting.trunk)
        })?;
        let mut sources = Self {
            objects: Store::open(store.git().path())?,
            files: BTreeMap::new(),
            missing: Vec::new(),
            repositories: Vec::new(),
            branch: format!("refs/heads/{}", setting.branch),
            history,
        };
        let borrowed = sources.history.join("objects");
        sources.objects.git().odb()?.add_disk_alternate(&borrowed.to_string_lossy())?;
        let mut large_files = Vec::new();
        let mut unlisted = vec![(PathBuf::new(), commit, users.copy_tags(&lender)?)];
        while let Some((place, commit, tags)) = unlisted.pop() {
            let tree = sources.objects.tree_of(commit)?;
            let (files, pointers) =
                (sources.objects.files(tree)?, lfs::pointers(&sources.objects, tree)?);
            if large_files.is_empty() && !pointers.is_empty() {
                large_files =
                    [vec![lfs::folder_of(store.git().path())], users.lfs_folders()].concat();
            }
            for (path, &file) in &files {
                let inside = place.join(OsStr::from_bytes(&path.to_bytes()));
                if file.mode == Mode::Submodule {
                    match users.copy_submodule(file.id, &lender)? {
                        Some(tags) => unlisted.push((inside.clone(), file.id, tags)),
                        None => sources.missing.push(format!(
                            "the submodule {} is empty, since your checkout lacks its commit {}; \
                             run `git submodule update --init --recursive` there, or `git fetch` in the submodule",
                            inside.display(),
                            file.id
                        )),
                    }
                }
                let content = pointers.get(path).map_or(Content::Blob, |pointer| {
                    pointer.find_in(&large_files).map_or(Content::Pointer, Content::Large)
                });
                sources.missing.extend(matches!(content, Content::Pointer).then(|| {
                    let path = inside.display();
                    format!("{path} is only its LFS pointer; run `git lfs fetch` in your checkout")
                }));
                sources.files.insert(inside, Source { file, content });
            }
            sources.repositories.push(Checkout { place, commit, tags, files });
        }
        Ok(sources)
    }

    /// Gives the files in `tree` their `.git` folders, in which all of them count as unchanged.
    pub(super) fn write_git_folders(&self, tree: &Path) -> Result<(), Error> {
        for Checkout { place, commit, tags, files } in &self.repositories {
            let (is_top, root) = (place.as_os_str().is_empty(), tree.join(place));
            let head = if is_top { format!("ref: {}", self.branch) } else { commit.to_string() };
            let folder = GitFolder { head, lender: &self.history, refs: tags.clone() };
            folder.write(&Folder::new(tree), &place.join(".git")).at(&root)?;
            if is_top {
                copy_history(self.objects.git().path(), &root.join(".git"), *commit, &self.branch)?;
            }
            let mut index = Index::open(&root.join(".git/index"))?;
            for (path, file) in files {
                let path = PathBuf::from(OsStr::from_bytes(&path.to_bytes()));
                let found = root.join(&path).symlink_metadata().at(&root)?;
                index.add(&index_entry(&path, *file, &found))?;
            }
            index.write()?;
        }
        Ok(())
    }
}

fn update_history(store: &Store, path: &Path, trunk: ObjectId) -> Result<Store, Error> {
    if !path.exists() {
        Repository::init_bare(path)?;
    }
    if Store::open(path)?.read_ref(TRUNK_REF)? != Some(trunk) {
        copy_history(store.git().path(), path, trunk, TRUNK_REF)?;
        if path.join("objects/pack").read_dir().at(path)?.count() > PACK_FILES_MAX {
            packs::ask(path, &["repack", "-d", "--geometric=2", "--quiet"], "")?;
        }
    }
    Ok(Store::open(path)?)
}
