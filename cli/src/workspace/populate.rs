//! What a new workspace gets from the user's checkout, so that it is ready to work in.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lonca_core::Format;
use lonca_daemon::files::Folder;
use walkdir::WalkDir;

use super::working_tree::blob_of;
use super::{Workspace, ignore_line, plain_path};
use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;
use crate::git::git;

/// Files in which harnesses look for a project's instructions.
const INSTRUCTIONS: [&str; 8] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".github/copilot-instructions.md",
];
/// Claude Code's list of the ignored files that a new worktree needs, in the syntax of `.gitignore`.
const INCLUDE_LIST: &str = ".worktreeinclude";

/// What a checkout holds and ignores. An ignored folder is listed, and not looked into.
pub fn ignored_paths(checkout: &Path) -> Result<Vec<PathBuf>> {
    untracked_paths(checkout, &["--exclude-standard", "--directory"])
}

/// The untracked paths that the rules which `flags` give ignore.
fn untracked_paths(checkout: &Path, flags: &[&str]) -> Result<Vec<PathBuf>> {
    let listed = git(checkout, &[&["ls-files", "-z", "--others", "--ignored"], flags].concat())?;
    let paths = listed.split(|it| *it == 0).filter(|it| !it.is_empty());
    Ok(paths.map(|it| Path::new(OsStr::from_bytes(it)).components().collect()).collect())
}

/// The ignored files and folders of `checkout` that a new workspace gets.
fn wanted_paths(client: &mut RepoClient, checkout: &Path) -> Result<BTreeSet<PathBuf>> {
    let (settings, ignored) = (client.config()?.workspace, ignored_paths(checkout)?);
    let is_named = |it: &&PathBuf| {
        let path = plain_path(it);
        settings.copy.contains(&path)
            || settings.seed.contains(&path)
            || INSTRUCTIONS.iter().any(|name| it.ends_with(name))
    };
    // These are looked for inside an ignored folder too.
    let mut others = Vec::from(INSTRUCTIONS.map(PathBuf::from));
    // Format 1 lets an agent's change to the list land unread, and so choose what later agents get.
    if checkout.join(INCLUDE_LIST).is_file() && Format::V2 <= client.format()? {
        others.extend(untracked_paths(checkout, &[&format!("--exclude-from={INCLUDE_LIST}")])?);
    }
    let ignored: BTreeSet<PathBuf> = ignored.into_iter().collect();
    let is_ignored = |path: &PathBuf| path.ancestors().any(|it| ignored.contains(it));
    let others = others.into_iter().filter(|it| is_ignored(it) && checkout.join(it).exists());
    Ok(ignored.iter().filter(is_named).cloned().chain(others).collect())
}

impl Workspace {
    /// Copies ignored files and folders from the checkout, and notes them in the marker. Where the
    /// file system can, the copies share their blocks; they never share a write.
    pub fn populate(&mut self, client: &mut RepoClient) -> Result<()> {
        let Some(checkout) = self.marker.checkout.clone().filter(|it| it.join(".git").exists())
        else {
            return Ok(());
        };
        let (root, mut excludes) = (Folder::new(&self.root), b"\n".to_vec());
        let seed = client.config()?.workspace.seed;
        for ignored in wanted_paths(client, &checkout)? {
            if root.join(&ignored).symlink_metadata().is_ok() {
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
                if !seed.contains(&plain_path(&ignored)) {
                    self.marker.withheld_blobs.extend(blob_of(&root.join(&target)));
                }
            }
            excludes.extend(ignore_line(&ignored));
            self.marker.withheld.insert(plain_path(&ignored));
        }
        let exclude = self.root.join(".git/info/exclude");
        File::options()
            .create(true)
            .append(true)
            .open(&exclude)
            .and_then(|mut it| it.write_all(&excludes))
            .at(&exclude)
    }
}
