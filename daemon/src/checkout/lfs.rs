//! Git LFS: pointers in a tree, and the folders that keep the large files which they stand for.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use git2::{AttrCheckFlags, Index, Repository};
use lonca_core::{Hash, ObjectId, RepoPath};
use lonca_store::{Mode, Store, oid};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::base::Error;

pub(super) const FILTER_SETTINGS: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\
    \tsmudge = git-lfs smudge -- %f\n\tprocess = git-lfs filter-process\n\trequired = true\n";
const VERSION_LINE: &str = "version https://git-lfs.github.com/spec/v1\n";
const POINTER_BYTES_MAX: usize = 1024;

/// What a tree holds in place of a large file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer {
    /// The SHA-256 of the file.
    pub id: Hash,
    /// Its length.
    pub size: u64,
}

impl Pointer {
    /// The pointer that `bytes` spell, if they are one.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let keys = str::from_utf8(bytes).ok()?.strip_prefix(VERSION_LINE)?;
        let value = |key| keys.lines().find_map(|line: &str| line.strip_prefix(key));
        let (id, size) = (value("oid sha256:")?.parse().ok()?, value("size ")?.parse().ok()?);
        // With conflict markers in it, it stands for neither side.
        Some(Self { id, size }).filter(|it| it.to_string().as_bytes() == bytes)
    }

    /// The pointer that a file on the disk is, if it is one.
    pub fn in_file(path: &Path) -> Option<Self> {
        let is_small = |it: &fs::Metadata| it.is_file() && it.len() <= POINTER_BYTES_MAX as u64;
        path.symlink_metadata().ok().filter(is_small)?;
        Self::parse(&fs::read(path).ok()?)
    }

    /// The pointer to `content`, which is also written to `copy`.
    pub fn of(mut content: impl Read, mut copy: impl Write) -> io::Result<Self> {
        let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 256 << 10]);
        while let Some(bytes @ [_, ..]) = content.read(&mut buffer).map(|it| buffer.get(..it))? {
            hasher.update(bytes);
            copy.write_all(bytes)?;
            size += bytes.len() as u64;
        }
        Ok(Self { id: Hash(hasher.finalize().into()), size })
    }

    /// Keeps `content` in `folder`, durably, and returns the pointer to it.
    pub fn keep(content: impl Read, folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let mut new = NamedTempFile::new_in(folder)?;
        let pointer = Self::of(content, &mut new)?;
        let path = pointer.place_in(folder);
        path.parent().map(fs::create_dir_all).transpose()?;
        new.as_file().sync_all()?;
        new.persist(&path)?;
        // The file's two folders, `objects`, `lfs` and the repository.
        path.ancestors().skip(1).take(5).try_for_each(|it| File::open(it)?.sync_all())?;
        Ok(pointer)
    }

    /// Its file, in the first of `folders` that has it.
    pub fn find_in(&self, folders: &[PathBuf]) -> Option<PathBuf> {
        let is_whole = |it: &fs::Metadata| it.is_file() && it.len() == self.size;
        let mut places = folders.iter().map(|folder| self.place_in(folder));
        places.find(|place| place.symlink_metadata().is_ok_and(|it| is_whole(&it)))
    }

    fn place_in(&self, folder: &Path) -> PathBuf {
        let [first, second, ..] = self.id.0;
        folder.join(format!("{first:02x}/{second:02x}/{}", self.id))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION_LINE}oid sha256:{}\nsize {}\n", self.id, self.size)
    }
}

/// Where one of Lonca's repositories keeps its large files, which is where `git-lfs` looks.
pub fn folder_of(git_folder: &Path) -> PathBuf {
    git_folder.join("lfs/objects")
}

/// The same for one of the user's, who may have moved them.
pub fn users_folder(repository: &Repository) -> PathBuf {
    let moved = repository.config().and_then(|config| config.get_path("lfs.storage"));
    repository.commondir().join(moved.unwrap_or("lfs".into())).join("objects")
}

/// Whether a file is a pointer or has one in it, as after a conflict between two.
pub fn has_pointer(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.len() <= 3 * POINTER_BYTES_MAX as u64)
        && fs::read_to_string(path).is_ok_and(|text| text.contains(VERSION_LINE))
}

/// All the pointers of a tree.
pub fn pointers(store: &Store, tree: ObjectId) -> Result<BTreeMap<RepoPath, Pointer>, Error> {
    let files = store.files(tree)?;
    let names_filter = |(path, file): (&RepoPath, &lonca_store::File)| {
        path.to_bytes().ends_with(b".gitattributes")
            && store
                .content(*file)
                .ok()
                .flatten()
                .is_some_and(|text| String::from_utf8_lossy(&text).contains("filter=lfs"))
    };
    let uses_lfs = files.iter().any(names_filter);
    pointers_among(store, tree, files.into_iter().filter(|_| uses_lfs))
}

/// The pointers that the tree `new` has, and `old` has not in the same place.
pub fn new_pointers(
    store: &Store,
    old: ObjectId,
    new: ObjectId,
) -> Result<BTreeMap<RepoPath, Pointer>, Error> {
    let edits = store.file_edits(old, new)?.into_iter();
    pointers_among(store, new, edits.filter_map(|(path, edit)| Some((path, edit.new?))))
}

/// A file is a pointer if it reads as one, and the tree's attributes give it to the filter.
fn pointers_among(
    store: &Store,
    tree: ObjectId,
    files: impl Iterator<Item = (RepoPath, lonca_store::File)>,
) -> Result<BTreeMap<RepoPath, Pointer>, Error> {
    let (objects, mut found) = (store.git().odb()?, BTreeMap::new());
    for (path, file) in files.filter(|(_, it)| matches!(it.mode, Mode::Plain | Mode::Executable)) {
        if objects.read_header(oid(file.id))?.0 <= POINTER_BYTES_MAX {
            found.extend(Pointer::parse(&store.read_blob(file.id)?).map(|it| (path, it)));
        }
    }
    if found.is_empty() {
        return Ok(found);
    }
    let (git, mut index) = (Repository::open_bare(store.git().path())?, Index::new()?);
    git.set_odb(&objects)?;
    index.read_tree(&git.find_tree(oid(tree))?)?;
    git.set_index(&mut index)?;
    found
        .retain(|path, _| is_filtered(&git, path.unescaped().as_ref(), AttrCheckFlags::INDEX_ONLY));
    Ok(found)
}

/// Whether the attributes that `flags` choose give `path` to Git LFS.
pub fn is_filtered(git: &Repository, path: &Path, flags: AttrCheckFlags) -> bool {
    git.get_attr_bytes(path, "filter", flags).is_ok_and(|name| name == Some(b"lfs"))
}
