//! What a new workspace gets from the user's checkout, so that it is ready to work in.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Repository, StatusOptions};
use lonca_core::RepoPath;
use lonca_core::policy::Workspaces;
use lonca_daemon::files::Folder;
use walkdir::WalkDir;

use super::Workspace;
use crate::base::failure::{AtPath, Result};

/// What a checkout holds and ignores. An ignored folder is listed, and not looked into.
pub fn ignored_paths(checkout: &Path) -> Result<Vec<PathBuf>> {
    let checkout = Repository::open(checkout)?;
    let mut options = StatusOptions::new();
    options
        .include_ignored(true)
        .include_untracked(true)
        .recurse_untracked_dirs(true)
        .exclude_submodules(true);
    let statuses = checkout.statuses(Some(&mut options))?;
    let ignored = statuses.iter().filter(|entry| entry.status().is_ignored());
    Ok(ignored
        .map(|entry| {
            Path::new(std::ffi::OsStr::from_bytes(entry.path_bytes())).components().collect()
        })
        .collect())
}

impl Workspace {
    /// Copies the ignored files and folders that the policy names. Where the file system can, the
    /// copies share their blocks; they never share a write.
    pub fn populate(&mut self, settings: &Workspaces) -> Result<()> {
        let is_wanted = !settings.copy.globs().is_empty() || !settings.seed.globs().is_empty();
        let Some(checkout) =
            self.marker.checkout.clone().filter(|it| is_wanted && it.join(".git").exists())
        else {
            return Ok(());
        };
        let (root, mut excludes) = (Folder::new(&self.root), Vec::new());
        for ignored in ignored_paths(&checkout)? {
            let path = RepoPath::from_bytes(ignored.as_os_str().as_bytes());
            if !(settings.copy.contains(&path) || settings.seed.contains(&path))
                || root.join(&ignored).symlink_metadata().is_ok()
            {
                continue;
            }
            // A link to a file elsewhere would dangle in a sandbox.
            let source = checkout.join(&ignored);
            let source = source.canonicalize().unwrap_or(source);
            // Times are kept, so that the files just checked out are newer than what was built.
            for entry in WalkDir::new(&source)
                .into_iter()
                .flatten()
                .filter(|it| it.file_type().is_file() || it.path_is_symlink())
            {
                let target: PathBuf = ignored
                    .join(entry.path().strip_prefix(&source).unwrap_or(entry.path()))
                    .components()
                    .collect();
                match root.copy(entry.path(), &target) {
                    // A build may be running there.
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                    copied => copied.at(entry.path())?,
                }
            }
            excludes.extend([b"\n/", ignored.as_os_str().as_bytes(), b"\n"].concat());
            self.marker.withheld.insert(path);
        }
        let exclude = self.root.join(".git/info/exclude");
        File::options()
            .create(true)
            .append(true)
            .open(&exclude)
            .and_then(|mut it| it.write_all(&excludes))
            .at(&exclude)?;
        self.save()
    }
}
