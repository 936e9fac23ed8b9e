//! Trees as flat lists of files: comparing two, and writing one with edits.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use git2::ObjectType;
use lonca_core::{ObjectId, RepoPath};

use crate::{Store, StoreError, object_id, oid};

const DEPTH_MAX: usize = 256;
/// A few small trees that name each other many times can describe billions of paths.
const DIFFERENCES_MAX: usize = 1_000_000;
/// Larger files are never read: they differ or they do not.
const READ_BYTES_MAX: usize = 32 << 20;

const FOLDER_MODE: i32 = 0o040_000;

/// Anything in a tree but a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct File {
    /// What it is.
    pub mode: Mode,
    /// Its blob, or a submodule's commit.
    pub id: ObjectId,
}

/// The kinds of file that Git knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[repr(i32)]
pub enum Mode {
    /// A plain file.
    Plain = 0o100_644,
    /// One with the executable bit.
    Executable = 0o100_755,
    /// A symbolic link.
    Symlink = 0o120_000,
    /// A submodule's pointer.
    Submodule = 0o160_000,
}

/// One path in two trees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileEdit {
    /// What the old tree has there.
    pub old: Option<File>,
    /// What the new tree has there.
    pub new: Option<File>,
}

pub(crate) type FileEdits = BTreeMap<RepoPath, FileEdit>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Node {
    File(File),
    Folder(ObjectId),
}

impl Node {
    pub(crate) fn file(self) -> Option<File> {
        match self {
            Self::File(file) => Some(file),
            Self::Folder(_) => None,
        }
    }

    pub(crate) fn folder(self) -> Option<ObjectId> {
        match self {
            Self::Folder(id) => Some(id),
            Self::File(_) => None,
        }
    }

    pub(crate) fn of(entry: &git2::TreeEntry) -> Self {
        let id = object_id(entry.id());
        let known = [Mode::Executable, Mode::Symlink, Mode::Submodule];
        match entry.filemode() {
            FOLDER_MODE => Self::Folder(id),
            bits => {
                let mode = known.into_iter().find(|mode| *mode as i32 == bits);
                Self::File(File { mode: mode.unwrap_or(Mode::Plain), id })
            }
        }
    }
}

pub(crate) type Folder = BTreeMap<Vec<u8>, Node>;

/// Edits sorted into folders.
#[derive(Default)]
struct Plan {
    file: Option<Option<File>>,
    inside: BTreeMap<Vec<u8>, Plan>,
}

impl Store {
    /// Every path at which two trees differ.
    pub fn file_edits(&self, old: ObjectId, new: ObjectId) -> Result<FileEdits, StoreError> {
        self.edits_from(Some(old), new)
    }

    fn edits_from(&self, old: Option<ObjectId>, new: ObjectId) -> Result<FileEdits, StoreError> {
        let mut edits = FileEdits::new();
        let mut differences = 0;
        let mut folders = vec![(Vec::new(), 0, old, Some(new))];
        while let Some((prefix, depth, old, new)) = folders.pop() {
            if depth > DEPTH_MAX {
                return Err(StoreError::TooLarge("256 levels of folders"));
            }
            let (old, new) = (self.read_folder(old, &prefix)?, self.read_folder(new, &prefix)?);
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let (old, new) = (old.get(name).copied(), new.get(name).copied());
                if old == new {
                    continue;
                }
                differences += 1;
                if differences > DIFFERENCES_MAX {
                    return Err(StoreError::TooLarge("a million paths"));
                }
                let path = [prefix.as_slice(), name].concat();
                let edit =
                    FileEdit { old: old.and_then(Node::file), new: new.and_then(Node::file) };
                if edit.old != edit.new {
                    edits.insert(RepoPath::from_bytes(&path), edit);
                }
                let (old, new) = (old.and_then(Node::folder), new.and_then(Node::folder));
                if old != new {
                    folders.push(([path.as_slice(), b"/"].concat(), depth + 1, old, new));
                }
            }
        }
        Ok(edits)
    }

    /// Every file of a tree.
    pub fn files(&self, tree: ObjectId) -> Result<BTreeMap<RepoPath, File>, StoreError> {
        let edits = self.edits_from(None, tree)?.into_iter();
        Ok(edits.filter_map(|(path, edit)| Some((path, edit.new?))).collect())
    }

    /// The file at `path` of a tree.
    pub fn file_at(&self, tree: ObjectId, path: &RepoPath) -> Result<Option<File>, StoreError> {
        Ok(self.node_at(tree, path.to_bytes().split(|byte| *byte == b'/'))?.and_then(Node::file))
    }

    /// A file's bytes; `None` for a link, a submodule, or a file too large to read.
    pub fn content(&self, file: File) -> Result<Option<Vec<u8>>, StoreError> {
        let is_readable = matches!(file.mode, Mode::Plain | Mode::Executable)
            && self.repo.odb()?.read_header(oid(file.id))?.0 <= READ_BYTES_MAX;
        is_readable.then(|| self.read_blob(file.id)).transpose()
    }

    /// The same, with no bytes for what is missing or cannot be read.
    pub(crate) fn text(&self, file: Option<File>) -> Result<Vec<u8>, StoreError> {
        Ok(file.map(|file| self.content(file)).transpose()?.flatten().unwrap_or_default())
    }

    /// Writes `tree` (or an empty one) with files set or removed. Also returns the paths that
    /// would be both a file and a folder; there the file gets `~conflict` added to its name.
    pub fn write_tree(
        &self,
        tree: Option<ObjectId>,
        files: impl IntoIterator<Item = (RepoPath, Option<File>)>,
    ) -> Result<(ObjectId, Vec<RepoPath>), StoreError> {
        let mut root = Plan::default();
        for (path, file) in files {
            let bytes = path.to_bytes();
            let names = bytes.split(|byte| *byte == b'/');
            let plan =
                names.fold(&mut root, |plan, name| plan.inside.entry(name.into()).or_default());
            plan.file = Some(file);
        }
        let mut collisions = Vec::new();
        let folder = self.apply(tree, root, b"", &mut collisions)?;
        Ok((self.write_folder(&folder)?, collisions))
    }

    fn apply(
        &self,
        tree: Option<ObjectId>,
        plan: Plan,
        prefix: &[u8],
        collisions: &mut Vec<RepoPath>,
    ) -> Result<Folder, StoreError> {
        let mut folder = self.read_folder(tree, prefix)?;
        let mut displaced = Vec::new();
        for (name, plan) in plan.inside {
            let path = [prefix, &name].concat();
            let existing = folder.remove(&name);
            let file = plan.file.unwrap_or(existing.and_then(Node::file));
            let mut inner = existing.and_then(Node::folder);
            if !plan.inside.is_empty() {
                let edited = self.apply(inner, plan, &[&path, &b"/"[..]].concat(), collisions)?;
                inner = (!edited.is_empty()).then(|| self.write_folder(&edited)).transpose()?;
            }
            if let (Some(file), Some(_)) = (file, inner) {
                collisions.push(RepoPath::from_bytes(&path));
                displaced.push((name.clone(), file));
            }
            folder.extend(inner.map(Node::Folder).or(file.map(Node::File)).map(|it| (name, it)));
        }
        for (mut name, file) in displaced {
            while folder.contains_key(&name) {
                name.extend(b"~conflict");
            }
            folder.insert(name, Node::File(file));
        }
        Ok(folder)
    }

    fn read_folder(&self, tree: Option<ObjectId>, prefix: &[u8]) -> Result<Folder, StoreError> {
        let mut folder = Folder::new();
        let Some(tree) = tree else { return Ok(folder) };
        for entry in &self.repo.find_tree(oid(tree))? {
            let name = entry.name_bytes();
            // Either would let one path stand for two files.
            if name.contains(&b'/') || folder.insert(name.into(), Node::of(&entry)).is_some() {
                return Err(StoreError::MalformedTree(RepoPath::from_bytes(
                    &[prefix, name].concat(),
                )));
            }
        }
        Ok(folder)
    }

    /// Spelled out here because which names libgit2's builder takes depends on configuration.
    fn write_folder(&self, folder: &Folder) -> Result<ObjectId, StoreError> {
        let mut entries: Vec<_> = folder.iter().collect();
        // Git sorts a folder as if its name ended in a slash.
        entries.sort_by_cached_key(|(name, node)| {
            [name.as_slice(), if node.folder().is_some() { b"/" } else { b"" }].concat()
        });
        let mut bytes = Vec::new();
        for (name, node) in entries {
            let (mode, id) = match node {
                Node::File(file) => (file.mode as i32, file.id),
                Node::Folder(id) => (FOLDER_MODE, *id),
            };
            bytes.extend([format!("{mode:o} ").as_bytes(), name, b"\0", &id.0].concat());
        }
        self.write_object(ObjectType::Tree, &bytes)
    }
}
