//! A `.git` that borrows its objects.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use git2::{IndexEntry, IndexTime};
use lonca_store::{File, oid};

use super::lfs;
use crate::base::files::Folder;

/// What goes in one.
pub struct GitFolder<'a> {
    /// The content of `HEAD`.
    pub head: String,
    /// The repository whose objects it reads.
    pub lender: &'a Path,
    /// The content of `packed-refs`.
    pub refs: Vec<u8>,
}

impl GitFolder<'_> {
    /// Writes it at the path `git` of `root`, in place of whatever is there.
    pub fn write(&self, root: &Folder, git: &Path) -> io::Result<()> {
        root.make_room(git)?;
        root.make_folder(&git.join("refs/heads"))?;
        root.make_folder(&git.join("objects/pack"))?;
        let alternates = [self.lender.join("objects").as_os_str().as_bytes(), b"\n"].concat();
        let config = format!("[core]\n\trepositoryformatversion = 0\n{}", Self::settings());
        for (name, bytes) in [
            ("objects/info/alternates", &alternates[..]),
            ("packed-refs", &self.refs),
            ("config", config.as_bytes()),
            ("HEAD", format!("{}\n", self.head).as_bytes()),
        ] {
            root.write(&git.join(name), bytes, false)?;
        }
        Ok(())
    }

    /// The settings that `git submodule init` and `git lfs install` would have made.
    pub fn settings() -> String {
        format!("[submodule]\n\tactive = .\n{}", lfs::FILTER_SETTINGS)
    }
}

/// The entry of an index by which Git takes what was `found` at `path` for `file`, without reading it.
pub fn index_entry(path: &Path, file: File, found: &fs::Metadata) -> IndexEntry {
    // The index keeps only the low 32 bits of each number.
    IndexEntry {
        ctime: IndexTime::new(found.ctime() as i32, found.ctime_nsec() as u32),
        mtime: IndexTime::new(found.mtime() as i32, found.mtime_nsec() as u32),
        dev: found.dev() as u32,
        ino: found.ino() as u32,
        mode: file.mode as u32,
        uid: found.uid(),
        gid: found.gid(),
        file_size: found.len() as u32,
        id: oid(file.id),
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_owned(),
    }
}
