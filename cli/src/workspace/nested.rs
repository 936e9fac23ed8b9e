//! Repositories, worktrees and submodules inside a workspace.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Oid, Repository, StatusOptions};
use lonca_core::ObjectId;
use lonca_store::oid;

use super::SandboxFolders;
use super::submodules::FILLED_REF;
use crate::base::failure::Result;

/// What a sandbox leaves in such a repository has this added to its name, if Git would obey it.
pub const SET_ASIDE_SUFFIX: &str = ".from-sandbox";
const GIT_NAMES: [&str; 2] = [".git", ".git.from-sandbox"];

pub(super) fn is_git_name(name: &OsStr) -> bool {
    GIT_NAMES.iter().any(|it| name == *it)
}

pub(super) fn is_repository(folder: &Path) -> bool {
    GIT_NAMES.iter().any(|name| folder.join(name).symlink_metadata().is_ok())
}

/// What `.gitmodules` says of a submodule.
pub(super) struct Submodule {
    pub(super) name: String,
    pub(super) url: String,
}

/// `git add` stages any repository as a pointer, but only the `.gitmodules` in `root` makes it a
/// submodule. libgit2 would not find one whose name is not its path.
pub(super) fn submodule(root: &Path, path: &Path) -> Option<Submodule> {
    let modules = git2::Config::open(&root.join(".gitmodules")).ok()?;
    let mut entries = modules.entries(Some(r"^submodule\..*\.path$")).ok()?;
    while let Some(Ok(entry)) = entries.next() {
        if entry.has_value() && Path::new(OsStr::from_bytes(entry.value_bytes())) == path {
            let key = String::from_utf8_lossy(entry.name_bytes());
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?.to_owned();
            return Some(Submodule {
                url: modules.get_string(&format!("submodule.{name}.url")).ok()?,
                name,
            });
        }
    }
    None
}

/// Whether the repository in `folder` has seen `commit` on a branch of one of its remotes.
pub(super) fn is_published(folder: &Path, commit: ObjectId) -> bool {
    Repository::open(folder)
        .is_ok_and(|git| has_only_published(&git, [oid(commit)], None).unwrap_or(false))
}

/// Whether the repository or worktree at `folder` has edits or commits that exist nowhere else.
/// `known` is a commit that does. One that cannot be read may have anything.
pub(super) fn has_work(sandbox: &SandboxFolders, folder: &Path, known: ObjectId) -> bool {
    let look = |git_folder: PathBuf| -> Result<bool> {
        let git = Repository::open_bare(git_folder)?;
        git.set_workdir(&sandbox.outside(folder), false)?;
        let statuses = git.statuses(Some(StatusOptions::new().include_untracked(true)))?;
        if statuses.iter().any(|it| !is_git_name(OsStr::from_bytes(it.path_bytes()))) {
            return Ok(true);
        }
        // A worktree's branches and stash are the workspace's own.
        let is_worktree = git.path() != git.commondir();
        let head = git.head().ok().filter(|head| !is_worktree || !head.is_branch());
        let mut tips = Vec::from_iter(head.and_then(|head| head.target()));
        if !is_worktree {
            tips.extend(
                git.references_glob("refs/heads/*")?.flatten().filter_map(|it| it.target()),
            );
            tips.extend(git.refname_to_id("refs/stash"));
        }
        Ok(!has_only_published(&git, tips, Some(oid(known)))?)
    };
    git_folder(sandbox, folder).is_none_or(|it| look(it).unwrap_or(true))
}

/// The folders of the worktrees that are linked to a workspace, by the paths that its agent knows.
pub(super) fn worktrees(git_folder: &Path) -> Vec<PathBuf> {
    let entries = git_folder.join("worktrees").read_dir().into_iter().flatten().flatten();
    let links = entries.filter_map(|entry| read_line(&entry.path().join("gitdir")));
    links.filter_map(|link| Some(Path::new(&link).parent()?.to_owned())).collect()
}

/// Whether a linked worktree has the branch with this full name checked out.
pub(super) fn is_checked_out_in_worktree(git_folder: &Path, branch: &str) -> bool {
    let entries = git_folder.join("worktrees").read_dir().into_iter().flatten().flatten();
    let mut heads = entries.filter_map(|entry| read_line(&entry.path().join("HEAD")));
    heads.any(|head| head.strip_prefix("ref: ") == Some(branch))
}

fn git_folder(sandbox: &SandboxFolders, folder: &Path) -> Option<PathBuf> {
    let outside = sandbox.outside(folder);
    let found = GIT_NAMES.iter().map(|name| outside.join(name)).find(|it| it.exists())?;
    if found.is_dir() {
        return Some(found);
    }
    Some(sandbox.outside(&folder.join(read_line(&found)?.strip_prefix("gitdir: ")?)))
}

fn read_line(file: &Path) -> Option<String> {
    let text = file.is_file().then(|| std::fs::read_to_string(file))?.ok()?;
    Some(text.trim_end().to_owned())
}

fn has_only_published(
    git: &Repository,
    tips: impl IntoIterator<Item = Oid>,
    known: Option<Oid>,
) -> Result<bool> {
    let mut walk = git.revwalk()?;
    tips.into_iter().try_for_each(|tip| walk.push(tip))?;
    walk.hide_glob("refs/remotes/*")?;
    git.refname_to_id(FILLED_REF).ok().map(|filled| walk.hide(filled)).transpose()?;
    known.filter(|it| git.find_commit(*it).is_ok()).map(|it| walk.hide(it)).transpose()?;
    Ok(walk.next().is_none())
}
