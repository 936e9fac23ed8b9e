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
use lonca_core::{ObjectId, PathSet, RepoPath};
use lonca_store::{File, Mode, Store};

use crate::base::files::{Folder, remove, unlock};
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error};

const TREE: &str = "tree";
const HOME: &str = "home";

pub(crate) struct Workdir {
    root: PathBuf,
    /// What checks see: `tree` and `home`.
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

pub(crate) struct Caches(BTreeMap<PathBuf, Stamp>);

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
    pub(crate) fn open(root: PathBuf) -> Self {
        let saved = fs::read(root.join("inventory")).unwrap_or_default();
        let decoded = bincode::decode_from_slice(&saved, standard().with_limit::<{ 1 << 30 }>());
        let (run, kept) = (Folder::new(root.join("run")), Folder::new(root.join("kept")));
        Self { root, run, kept, inventory: decoded.map(|(it, _)| it).unwrap_or_default() }
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.run.join(TREE)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.run.join(HOME)
    }

    /// Whether the next run starts from anything that an earlier one left.
    pub(crate) fn is_warm(&self) -> bool {
        self.inventory.cached.values().any(|stamp| *stamp != Stamp::Folder)
    }

    /// Has the next runs start cold, unless the result is given to [`Self::put_back`].
    pub(crate) fn set_caches_aside(&mut self) -> Caches {
        Caches(std::mem::take(&mut self.inventory.cached))
    }

    pub(crate) fn put_back(&mut self, caches: Caches) {
        self.inventory.cached = caches.0;
    }

    /// Makes it ready for a run on `tree`.
    pub(crate) fn set_up(
        &mut self,
        store: &Store,
        tree: ObjectId,
        caches: &PathSet,
    ) -> Result<(), Error> {
        create_private_folder(&self.run.join(""))?;
        let inside = |path: RepoPath| Path::new(TREE).join(OsStr::from_bytes(&path.to_bytes()));
        let wanted: BTreeMap<PathBuf, File> =
            store.files(tree)?.into_iter().map(|(path, file)| (inside(path), file)).collect();
        self.inventory
            .cached
            .retain(|path, _| is_cached(path, caches) && !wanted.contains_key(path));
        self.inventory.sources.retain(|path, (file, _)| wanted.get(path) == Some(file));
        let intact = self.remove_the_rest().at(&self.root)?;
        self.inventory.sources.retain(|path, _| intact.contains_key(path));
        if let Err(error) = self.restore(&intact) {
            self.inventory.cached.clear();
            return Err(error).at(&self.root);
        }
        // Some tools compare times by the second.
        let is_by_second = self.is_warm() && !caches.globs().is_empty();
        self.let_time_pass(is_by_second).at(&self.root)?;
        for (path, file) in wanted.into_iter().filter(|(path, _)| !intact.contains_key(path)) {
            self.write(store, &path, file)?;
            let stamp = Stamp::of(&self.run.join(&path).symlink_metadata().at(&path)?);
            self.inventory.sources.insert(path, (file, stamp));
        }
        [TREE, HOME]
            .iter()
            .try_for_each(|it| self.run.make_folder(it.as_ref()).map(drop))
            .at(&self.root)?;
        self.let_time_pass(false).at(&self.root)
    }

    /// Keeps what the last run left in the caches. Call it only if that run's tree is trunk's.
    pub(crate) fn keep(&mut self, caches: &PathSet) -> io::Result<()> {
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

    fn write(&self, store: &Store, path: &Path, File { mode, id }: File) -> Result<(), Error> {
        match mode {
            Mode::Submodule => self.run.make_folder(path).map(drop),
            Mode::Symlink => self.run.link(path, OsStr::from_bytes(&store.read_blob(id)?).as_ref()),
            _ => self.run.write(path, &store.read_blob(id)?, mode == Mode::Executable),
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

fn is_cached(path: &Path, caches: &PathSet) -> bool {
    let Ok(path) = path.strip_prefix(TREE) else { return true };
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
            if found.is_dir() {
                unlock(&entry.path(), &found)?;
                folders.push(path.clone());
            }
            stamps.insert(path, Stamp::of(&found));
        }
    }
    Ok(stamps)
}
