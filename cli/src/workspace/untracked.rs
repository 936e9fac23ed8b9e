//! Finding the files that Git does not track yet, and would add.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::Repository;
use walkdir::WalkDir;

use super::ignore_rules::{IgnoreRules, global_ignore_file};
use super::working_tree::{WITHHELD, WorkingTree};
use super::{Workspace, nested, plain_path};
use crate::base::failure::Result;

/// The index's paths in order, each with whether it is a submodule.
pub(super) struct Tracked(Vec<(Vec<u8>, bool)>);

impl Tracked {
    pub(super) fn new(mut entries: Vec<(Vec<u8>, bool)>) -> Self {
        // Where Git ignores case, libgit2 sorts without it.
        entries.sort();
        Self(entries)
    }

    /// `None` if it is not tracked.
    pub(super) fn is_submodule(&self, path: &Path) -> Option<bool> {
        let path = path.as_os_str().as_bytes();
        self.first_from(path).filter(|(it, _)| it == path).map(|(_, is_submodule)| *is_submodule)
    }

    fn has_any_in(&self, folder: &Path) -> bool {
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        self.first_from(&prefix).is_some_and(|(it, _)| it.starts_with(&prefix))
    }

    fn first_from(&self, path: &[u8]) -> Option<&(Vec<u8>, bool)> {
        self.0.get(self.0.partition_point(|(it, _)| it.as_slice() < path))
    }
}

/// What a repository says about ignoring. Unlike the repository, it can go to another thread.
pub(super) struct IgnoreSettings {
    ignores_case: bool,
    /// The files whose rules are for the whole tree, but for `.gitignore`.
    files: [Option<PathBuf>; 2],
}

impl IgnoreSettings {
    pub(super) fn of(git: &Repository) -> Result<Self> {
        let config = git.config()?;
        Ok(Self {
            ignores_case: config.get_bool("core.ignorecase").unwrap_or(false),
            files: [global_ignore_file(&config), Some(git.path().join("info/exclude"))],
        })
    }
}

impl Workspace {
    /// The files that are neither tracked nor ignored. What is skipped is noted in `found`.
    pub(super) fn untracked_files(
        &self,
        IgnoreSettings { ignores_case, files }: IgnoreSettings,
        tracked: &Tracked,
        found: &mut WorkingTree,
    ) -> Result<Vec<PathBuf>> {
        let read = |file: &Path, folder: &Path| IgnoreRules::read(file, folder, ignores_case);
        let read_for_all =
            |file: Option<PathBuf>| file.map_or(Ok(None), |it| read(&it, "".as_ref()));
        let checkout = self.marker.checkout.as_ref().and_then(|path| Repository::open(path).ok());
        let users_rules = read_for_all(checkout.map(|it| it.commondir().join("info/exclude")))?;
        // Later rules win over earlier ones.
        let mut rules = Vec::new();
        for file in files.into_iter().chain([Some(self.root.join(".gitignore"))]) {
            rules.extend(read_for_all(file)?);
        }

        let (mut files, mut ignored_folder) = (Vec::new(), None::<PathBuf>);
        let mut entries = WalkDir::new(&self.root).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let folder = error.path().unwrap_or(&self.root);
                    found.unreadable =
                        found.unreadable.take().or(folder.exists().then(|| folder.into()));
                    continue;
                }
            };
            let path = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
            let (kind, is_submodule) = (entry.file_type(), tracked.is_submodule(path));
            if !kind.is_dir() && is_submodule.is_some() {
                continue;
            }
            while rules.pop_if(|it| !path.starts_with(&it.folder)).is_some() {}
            ignored_folder.take_if(|it| !path.starts_with(it));
            let verdict = rules.iter().rev().find_map(|it| it.ignores(path, kind.is_dir()));
            let mut is_ignored = ignored_folder.is_some()
                || verdict == Some(true)
                || nested::is_git_name(entry.file_name());
            let is_users = || users_rules.as_ref()?.ignores(path, kind.is_dir());
            let reason = match verdict {
                _ if is_ignored => None,
                _ if self.is_withheld(path) => Some(WITHHELD),
                None if is_users() == Some(true) => Some("the user's checkout ignores it"),
                _ => None,
            };
            is_ignored |= reason.is_some();
            found.left_out.extend(reason.map(|reason| (plain_path(path), reason)));
            if !kind.is_dir() {
                let is_new = !is_ignored && (kind.is_file() || kind.is_symlink());
                files.extend(is_new.then(|| path.to_owned()));
                continue;
            }

            let has_tracked = tracked.has_any_in(path);
            if is_submodule == Some(true) || (is_ignored && !has_tracked) {
                entries.skip_current_dir();
            } else if !has_tracked && nested::is_repository(entry.path()) {
                found.nested.insert(plain_path(path));
                entries.skip_current_dir();
            } else {
                ignored_folder = ignored_folder.or(is_ignored.then(|| path.to_owned()));
                match read(&entry.path().join(".gitignore"), path) {
                    Ok(read) => rules.extend(read),
                    Err(_) => drop(found.unreadable.get_or_insert_with(|| entry.path().into())),
                }
            }
        }
        Ok(files)
    }
}
