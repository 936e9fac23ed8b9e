//! The folder in which checks run, kept warm between runs.
//!
//! Before each run it holds exactly the tree, and the caches as the last tree to land left them.
//! A file is trusted while its inode and change time are those that were recorded: a program can
//! forge a size or a modification time, but not those.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use bincode::config::standard;
use bincode::{Decode, Encode};
use lonca_core::{PathSet, RepoPath};
use lonca_store::{File, Mode, Store};

use super::sources::{Content, Source, Sources};
use crate::base::files::{Folder, remove, unlock};
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error};

const TREE: &str = "tree";
const HOME: &str = "home";
/// The system takes no path of more than 4,096 bytes, so a folder that lies deeper is not looked into.
const PATH_BYTES_MAX: usize = 3000;

pub(super) struct Workdir {
    root: PathBuf,
    /// All that checks can write.
    run: Folder,
    /// A copy of the caches that no check sees.
    kept: Folder,
    inventory: Inventory,
}

/// What is known about the files of `run`.
#[derive(Default, Encode, Decode)]
struct Inventory {
    /// The tree's files.
    sources: BTreeMap<PathBuf, (File, Stamp)>,
    /// What `kept` has.
    cached: BTreeMap<PathBuf, Stamp>,
}

pub(super) struct Caches(BTreeMap<PathBuf, Stamp>);

#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
enum Stamp {
    Folder,
    File {
        inode: u64,
        changed: (i64, i64),
    },
    /// A socket or a pipe, which is never kept.
    Other,
}

impl Stamp {
    fn of(found: &fs::Metadata) -> Self {
        match found.file_type() {
            kind if kind.is_dir() => Self::Folder,
            kind if kind.is_file() || kind.is_symlink() => {
                Self::File { inode: found.ino(), changed: (found.ctime(), found.ctime_nsec()) }
            }
            _ => Self::Other,
        }
    }
}

impl Workdir {
    /// The working folder at `root`. Without a whole inventory it starts cold.
    pub(super) fn open(root: PathBuf) -> Self {
        let saved = fs::read(root.join("inventory")).unwrap_or_default();
        let decoded = bincode::decode_from_slice(&saved, standard().with_limit::<{ 1 << 30 }>());
        let (run, kept) = (Folder::new(root.join("run")), Folder::new(root.join("kept")));
        let inventory = decoded.map(|(it, _)| it).unwrap_or_default();
        Self { root, run, kept, inventory }
    }

    pub(super) fn tree(&self) -> PathBuf {
        self.run.join(TREE)
    }

    pub(super) fn home(&self) -> PathBuf {
        self.run.join(HOME)
    }

    /// A place beside the tree and the home, which lasts for one attempt.
    pub(super) fn scratch(&self, name: &str) -> PathBuf {
        self.run.join(name)
    }

    /// The repository from which the tree's `.git` borrows.
    pub(super) fn history(&self) -> PathBuf {
        self.root.join("history.git")
    }

    /// Forgets the caches, if they were kept under another label.
    pub(super) fn label_caches(&mut self, label: &str) -> Result<(), Error> {
        let file = self.root.join("label");
        if fs::read_to_string(&file).unwrap_or_default() != label {
            create_private_folder(&self.root)?;
            self.clear_caches().and_then(|()| fs::write(&file, label)).at(&file)?;
        }
        Ok(())
    }

    /// Whether the next run starts from anything that an earlier one left.
    pub(super) fn is_warm(&self) -> bool {
        self.inventory.cached.values().any(|stamp| *stamp != Stamp::Folder)
    }

    /// Has the next runs start cold, unless the result is given to [`Self::put_back`].
    pub(super) fn set_caches_aside(&mut self) -> Caches {
        Caches(std::mem::take(&mut self.inventory.cached))
    }

    pub(super) fn put_back(&mut self, Caches(cached): Caches) {
        self.inventory.cached = cached;
    }

    /// Forgets the caches for good.
    pub(super) fn clear_caches(&mut self) -> io::Result<()> {
        self.inventory.cached.clear();
        remove(&self.root.join("inventory")).and_then(|()| remove(&self.kept.join("")))
    }

    /// Removes what the last run has written and is not kept.
    pub(super) fn sweep(&self) {
        // The next run reports what is wrong.
        drop(self.remove_the_rest());
    }

    /// Makes it ready for a run on `sources`.
    pub(super) fn set_up(&mut self, sources: &Sources, caches: &PathSet) -> Result<(), Error> {
        create_private_folder(&self.run.join(""))?;
        let wanted: BTreeMap<PathBuf, &Source> =
            sources.files.iter().map(|(path, it)| (Path::new(TREE).join(path), it)).collect();
        self.inventory
            .cached
            .retain(|path, _| is_cached(path, caches) && !wanted.contains_key(path));
        self.inventory
            .sources
            .retain(|path, (file, _)| wanted.get(path).is_some_and(|it| it.file == *file));
        let intact = self.remove_the_rest().at(&self.root)?;
        self.inventory.sources.retain(|path, _| intact.contains_key(path));
        if let Err(error) = self.restore(&intact) {
            self.inventory.cached.clear();
            return Err(error).at(&self.root);
        }
        // Some tools compare times by the second.
        let is_by_second = self.is_warm() && !caches.globs().is_empty();
        self.let_time_pass(is_by_second).at(&self.root)?;
        for (path, source) in wanted.into_iter().filter(|(path, _)| !intact.contains_key(path)) {
            self.write(&sources.objects, &path, source)?;
            let stamp = Stamp::of(&self.run.join(&path).symlink_metadata().at(&path)?);
            if !matches!(source.content, Content::Pointer) {
                self.inventory.sources.insert(path, (source.file, stamp));
            }
        }
        [TREE, HOME]
            .iter()
            .try_for_each(|it| self.run.make_folder(it.as_ref()).map(drop))
            .at(&self.root)?;
        self.let_time_pass(false).at(&self.root)?;
        sources.write_git_folders(&self.tree())
    }

    /// Keeps what the last run left in the caches. Call it only if that run's tree is trunk's.
    pub(super) fn keep(&mut self, caches: &PathSet) -> io::Result<()> {
        let saved = self.root.join("inventory");
        remove(&saved)?;
        let before = std::mem::take(&mut self.inventory.cached);
        if before.is_empty() {
            remove(&self.kept.join(""))?;
        }
        fs::create_dir_all(self.kept.join(""))?;
        let mut now = scan(&self.run)?;
        now.retain(|path, stamp| {
            *stamp != Stamp::Other
                && is_cached(path, caches)
                && !self.inventory.sources.contains_key(path)
        });
        // Children first, so that no path leads through a folder that has become a link.
        for path in before.keys().rev().filter(|path| !now.contains_key(*path)) {
            remove(&self.kept.join(path))?;
        }
        for (path, stamp) in now.iter().filter(|(path, stamp)| before.get(*path) != Some(stamp)) {
            transfer(&self.run, &self.kept, path, *stamp)?;
        }
        self.inventory.cached = now;
        fs::write(
            saved,
            bincode::encode_to_vec(&self.inventory, standard()).map_err(io::Error::other)?,
        )
    }

    /// Removes all that the inventory does not vouch for, and returns what is left.
    fn remove_the_rest(&self) -> io::Result<BTreeMap<PathBuf, Stamp>> {
        let Inventory { sources, cached } = &self.inventory;
        let mut intact = BTreeMap::new();
        for (path, stamp) in scan(&self.run)?.into_iter().rev() {
            if sources.get(&path).map(|(_, it)| it).or(cached.get(&path)) == Some(&stamp) {
                intact.insert(path, stamp);
            } else if stamp != Stamp::Folder {
                fs::remove_file(self.run.join(&path))?;
            } else if intact.first_key_value().is_none_or(|(next, _)| !next.starts_with(&path)) {
                fs::remove_dir(self.run.join(&path))?;
            }
        }
        Ok(intact)
    }

    fn restore(&mut self, intact: &BTreeMap<PathBuf, Stamp>) -> io::Result<()> {
        for (path, stamp) in
            self.inventory.cached.iter_mut().filter(|(it, _)| !intact.contains_key(*it))
        {
            transfer(&self.kept, &self.run, path, *stamp)?;
            *stamp = Stamp::of(&self.run.join(path).symlink_metadata()?);
        }
        Ok(())
    }

    fn write(&self, store: &Store, path: &Path, source: &Source) -> Result<(), Error> {
        let File { mode, id } = source.file;
        let is_executable = mode == Mode::Executable;
        match (mode, &source.content) {
            (Mode::Submodule, _) => self.run.make_folder(path).map(drop),
            (Mode::Symlink, _) => {
                self.run.link(path, OsStr::from_bytes(&store.read_blob(id)?).as_ref())
            }
            (_, Content::Large(file)) => self.run.write_from(file, path, is_executable),
            _ => self.run.write(path, &store.read_blob(id)?, is_executable),
        }
        .at(&self.run.join(path))
    }

    /// Waits until the file system's clock has moved, so that what is written next looks newer.
    fn let_time_pass(&self, is_by_second: bool) -> io::Result<()> {
        let path = self.root.join("clock");
        let now = || {
            fs::write(&path, "tick")?;
            path.metadata().map(|it| (it.ctime(), if is_by_second { 0 } else { it.ctime_nsec() }))
        };
        let start = now()?;
        while now()? == start {
            thread::sleep(Duration::from_millis(if is_by_second { 20 } else { 1 }));
        }
        Ok(())
    }
}

/// A glob names a folder of the tree, or with `~/` one of the home.
fn is_cached(path: &Path, caches: &PathSet) -> bool {
    let path = match (path.strip_prefix(TREE), path.strip_prefix(HOME)) {
        (Ok(path), _) => path.to_owned(),
        (_, Ok(path)) => Path::new("~").join(path),
        _ => return false,
    };
    let mut folders = path.ancestors().map(|folder| folder.as_os_str().as_bytes());
    folders.any(|folder| !folder.is_empty() && caches.contains(&RepoPath::from_bytes(folder)))
}

fn transfer(from: &Folder, to: &Folder, path: &Path, stamp: Stamp) -> io::Result<()> {
    if stamp == Stamp::Folder {
        to.make_folder(path).map(drop)
    } else {
        to.copy(&from.join(path), path)
    }
}

/// All that is in a folder. It opens any folder that a check has locked.
fn scan(root: &Folder) -> io::Result<BTreeMap<PathBuf, Stamp>> {
    let (mut stamps, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in root.join(&folder).read_dir()? {
            let entry = entry?;
            let (path, found) = (folder.join(entry.file_name()), entry.metadata()?);
            if found.is_dir() && entry.path().as_os_str().len() > PATH_BYTES_MAX {
                remove(&entry.path())?;
                continue;
            }
            if found.is_dir() {
                unlock(&entry.path(), &found)?;
                folders.push(path.clone());
            }
            stamps.insert(path, Stamp::of(&found));
        }
    }
    Ok(stamps)
}
