//! Paths and symbols as people type them, turned into the repository's own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use lonca_core::{RepoPath, SymbolId};

use super::Workspace;
use crate::base::failure::{AtPath, Exit, Result};

/// A symbol as somebody typed it. A path alone is the whole file, and a path that only makes sense
/// from the current folder is taken from there.
pub fn typed_symbol(workspace: Option<&Workspace>, text: &str) -> Result<SymbolId> {
    let text = text.trim();
    let symbol: SymbolId = match text.contains('#') {
        true if !Path::new(text).is_file() => text.parse()?,
        _ => SymbolId::file(text.parse()?),
    };
    let typed = symbol.path().to_bytes();
    let typed = Path::new(OsStr::from_bytes(&typed));
    let from_here = workspace.and_then(|workspace| {
        let is_plain = typed.components().all(|it| matches!(it, Component::Normal(_)));
        (!is_plain || !workspace.root.join(typed).exists())
            .then(|| path_within(&workspace.root, typed))?
    });
    let path = from_here.unwrap_or_else(|| plain_path(typed));
    if workspace.is_some_and(|workspace| is_folder(&workspace.file(&path))) {
        return Err(Exit::BadInput
            .because(format!("{path} is a folder, and only files have symbols"))
            .hint(
                "name its files one by one; \
                `lonca propose --auto` takes the leases that a change needs",
            ));
    }
    Ok(SymbolId::new(path, symbol.name()))
}

/// The conflict that `lonca sync --keep` names. Its path may be a folder by now, or gone.
pub fn kept_path(workspace: &Workspace, text: &str) -> Result<RepoPath> {
    let typed = Path::new(text.trim());
    let mut paths = path_within(&workspace.root, typed).into_iter().chain([plain_path(typed)]);
    match paths.find(|path| workspace.marker.unsettled.contains_key(path)) {
        Some(path) => Ok(path),
        None => Ok(typed_symbol(Some(workspace), text)?.path().clone()),
    }
}

/// A submodule is one file to Git, and on the disk a folder that is empty or has a `.git`.
fn is_folder(path: &Path) -> bool {
    let has_files = path.read_dir().is_ok_and(|mut files| files.next().is_some());
    has_files && !path.is_symlink() && !path.join(".git").exists()
}

/// The path from `root` to an existing `file`. A link is not followed to its target.
pub fn path_within(root: &Path, file: &Path) -> Option<RepoPath> {
    let file = std::path::absolute(file).ok().filter(|file| file.symlink_metadata().is_ok())?;
    let file = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
    Some(plain_path(file.strip_prefix(root.canonicalize().ok()?).ok()?))
}

/// A path without `./` and doubled slashes.
pub fn plain_path(path: &Path) -> RepoPath {
    let plain: PathBuf = path.components().filter(|it| *it != Component::CurDir).collect();
    let plain = if plain.as_os_str().is_empty() { path } else { &plain };
    RepoPath::from_bytes(plain.as_os_str().as_bytes())
}

/// A typed path, from the root of the checkout around here if the file is in that.
pub fn path_in_repository(file: &Path) -> Result<RepoPath> {
    let here = std::env::current_dir().at(file)?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists());
    Ok(root.and_then(|root| path_within(root, file)).unwrap_or_else(|| plain_path(file)))
}

/// A path of the repository, as the system spells it.
pub fn native_path(path: &RepoPath) -> PathBuf {
    OsStr::from_bytes(&path.to_bytes()).into()
}
