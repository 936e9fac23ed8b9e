//! What makes a tree a real checkout, for checks and for workspaces: history, tags, submodules and
//! large files. The log has only the first of these, so the rest comes from the user's own checkout.

mod git_folder;
pub mod lfs;
mod users_copies;

use std::path::Path;

use lonca_core::ObjectId;

use crate::base::{AtPath, Error};
use crate::storage::packs;
pub use git_folder::{GitFolder, index_entry};
pub use users_copies::UsersCopies;

/// Copies a commit with its history from one repository to another, where the ref `name` keeps it.
pub(crate) fn copy_history(
    from: &Path,
    into: &Path,
    commit: ObjectId,
    name: &str,
) -> Result<(), Error> {
    let mut git = packs::git(into);
    git.args(["-c", "protocol.version=2", "-c", "fetch.unpackLimit=1", "fetch", "--quiet"]);
    git.args(["--no-tags", "--no-auto-gc", "--no-recurse-submodules", "--no-write-fetch-head"]);
    git.arg("--update-head-ok").arg(from).arg(format!("+{commit}:{name}"));
    packs::finish(git.spawn().at("git".as_ref())?)
}
