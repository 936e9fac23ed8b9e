//! Git's index of a workspace, where Lonca has to write it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use git2::{Index, Object, Repository, ResetType};

use crate::base::failure::Result;

/// Unstages all that differs from `commit`, but for the ignored files of `tracked`. Those were
/// added by force, and would silently drop out of the next proposal.
pub fn reset_index(git: &Repository, commit: &Object, tracked: &Index) -> Result<()> {
    git.reset(commit, ResetType::Mixed, None)?;
    let mut index = git.index()?;
    for entry in tracked.iter() {
        let path = Path::new(OsStr::from_bytes(&entry.path));
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        if is_plain && index.get_path(path, 0).is_none() && git.is_path_ignored(path)? {
            // This fails only for an entry that Git would never have written.
            let _ = index.add(&entry);
        }
    }
    Ok(index.write()?)
}
