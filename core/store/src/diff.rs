//! Two trees as text for people. Nothing here reaches the log.

use lonca_core::{FileChange, ObjectId, RepoPath};
use lonca_symbols::Edit;
use serde::{Deserialize, Serialize};

use crate::{File, Mode, Store, StoreError};

/// How one file differs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDiff {
    /// The file.
    pub path: RepoPath,
    /// What happened to it.
    pub change: FileChange,
    /// The hunks of a unified diff, each headed by its symbols, or a line that says why there are none.
    pub hunks: String,
}

impl Store {
    /// The diff of each file that differs between two trees.
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<FileDiff>, StoreError> {
        let mut diffs = Vec::new();
        for (path, edit) in self.file_edits(old, new)? {
            let mode = |file: Option<File>| file.map_or(Mode::Plain, |file| file.mode);
            let mut hunks = String::new();
            if mode(edit.old) != mode(edit.new) && edit.new.is_some() {
                hunks = format!("(mode {:o})\n", mode(edit.new) as i32);
            }
            let texts = self.shown(edit.old)?.zip(self.shown(edit.new)?);
            let name = path.unescaped();
            let text = texts.and_then(|(old, new)| {
                let edit = Edit { old: &old, new: &new };
                // A change that was parked for its parser's crash must still be shown.
                let by_lines = |_| self.unified_diff(&name, edit);
                let text = self.diff_by_symbol(&name, &name, edit).or_else(by_lines);
                text.unwrap_or_else(|failure| Some(format!("({failure})\n")))
            });
            hunks += text.as_deref().unwrap_or("(binary or very large)\n");
            diffs.push(FileDiff { path, change: edit.kind(), hunks });
        }
        Ok(diffs)
    }

    pub(crate) fn shown(&self, file: Option<File>) -> Result<Option<Vec<u8>>, StoreError> {
        match file {
            None => Ok(Some(Vec::new())),
            Some(File { mode: Mode::Submodule, id }) => Ok(Some(format!("{id}\n").into_bytes())),
            Some(File { mode: Mode::Symlink, id }) => self.read_blob(id).map(Some),
            Some(file) => self.content(file),
        }
    }
}
