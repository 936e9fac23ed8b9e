//! Git's ignore rules. libgit2 has them too, but it drops a `!` line that overrides another file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::failure::{AtPath, Result};

/// The rules of one file.
pub(super) struct IgnoreRules {
    /// The folder that they are for, from the top of the working tree.
    pub(super) folder: PathBuf,
    globs: Gitignore,
}

impl IgnoreRules {
    /// `None` if there is no plain file at `file`.
    pub(super) fn read(file: &Path, folder: &Path, ignores_case: bool) -> Result<Option<Self>> {
        let bytes = match file.symlink_metadata() {
            Ok(found) if found.is_file() => std::fs::read(file).at(file)?,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(error).at(file);
            }
            _ => return Ok(None),
        };
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        let _ = builder.case_insensitive(ignores_case);
        for line in encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.lines() {
            // To Git, braces are plain text, and a pattern that does not parse matches nothing.
            let plain = line.replace("\\{", "{").replace("\\}", "}");
            let _ = builder.add_line(None, &plain.replace('{', "\\{").replace('}', "\\}"));
        }
        let globs = builder.build().map_err(std::io::Error::other).at(file)?;
        Ok(Some(Self { folder: folder.to_owned(), globs }))
    }

    /// Whether they ignore `path`, if they speak of it at all.
    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let matched = self.globs.matched(path.strip_prefix(&self.folder).ok()?, is_folder);
        (!matched.is_none()).then(|| matched.is_ignore())
    }
}

/// The user's ignore file for all their repositories.
pub fn global_ignore_file(config: &git2::Config) -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config")));
    let named = config.get_path("core.excludesfile").ok();
    named.or(folder.map(|folder| folder.join("git/ignore")))?.canonicalize().ok()
}

/// The line of an ignore file that names exactly `path`.
pub fn ignore_line(path: &Path) -> Vec<u8> {
    let mut line = b"/".to_vec();
    for &byte in path.as_os_str().as_encoded_bytes() {
        line.extend(b"\\*?[ ".contains(&byte).then_some(b'\\'));
        line.push(if byte == b'\n' { b'?' } else { byte });
    }
    line.push(b'\n');
    line
}
