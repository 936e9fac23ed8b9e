//! Two trees as a review shows them. Nothing here reaches the log, so libgit2 may guess the renames.

use std::collections::{BTreeMap, BTreeSet};

use git2::{Delta, DiffFindOptions};
use lonca_core::{ObjectId, RepoPath};
use lonca_symbols::Edit;
use serde::{Deserialize, Serialize};

use crate::{File, Lockfile, Mode, Store, StoreError, oid};

const GENERATED_ENDINGS: [&str; 8] = [
    ".lock",
    "go.sum",
    "go.work.sum",
    "Package.resolved",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
];
/// What generators write near the top of a file.
const GENERATED_MARKS: [&str; 2] = ["@generated", "DO NOT EDIT"];
const MARK_LINES: usize = 5;

/// One file of a review.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Where it is, or was before it was deleted.
    pub path: RepoPath,
    /// Where it was, if it has been renamed.
    pub old_path: Option<RepoPath>,
    /// What it was.
    pub old: Option<FileVersion>,
    /// What it is.
    pub new: Option<FileVersion>,
    /// How many lines it gains.
    pub added: usize,
    /// How many it loses.
    pub removed: usize,
    /// Whether either version is no text, or too large to read.
    pub is_binary: bool,
    /// Whether a tool has written it.
    pub is_generated: bool,
    /// The hunks of a unified diff. A carriage return is `␍` where it matters, and left out elsewhere.
    pub hunks: String,
}

/// One side of a [`ChangedFile`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileVersion {
    /// Its content, if the store has that.
    pub blob: Option<ObjectId>,
    /// What it is.
    pub kind: FileKind,
    /// Its size in bytes.
    pub size: usize,
    /// How its lines end, if any does.
    pub endings: Option<LineEndings>,
}

/// A [`Mode`] in words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is explained by its name")]
pub enum FileKind {
    File,
    Executable,
    Symlink,
    Submodule,
}

/// How the lines of a text end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is explained by its name")]
pub enum LineEndings {
    Lf,
    Crlf,
    Mixed,
}

/// A version with what it holds; `None` if that is too large to read.
type Side = Option<(FileVersion, Option<Vec<u8>>)>;

impl ChangedFile {
    /// Two texts that are in no tree.
    pub fn of_texts(path: RepoPath, old: &str, new: &str) -> Self {
        let side = |text: &str| {
            let (size, endings) = (text.len(), LineEndings::of(text.as_bytes()));
            Some((
                FileVersion { blob: None, kind: FileKind::File, size, endings },
                Some(text.into()),
            ))
        };
        // A NUL must not make it a binary file, of which nothing would be shown.
        let [old, new] = [old, new].map(|text| text.replace('\0', "␀"));
        let hunks = lonca_symbols::unified_diff(old.as_bytes(), new.as_bytes());
        Self::of(path, side(&old), side(&new), hunks)
    }

    fn of(path: RepoPath, old: Side, new: Side, hunks: Option<String>) -> Self {
        let [before, after] = [&old, &new].map(bytes_of);
        // A change must not fold itself away by adding a mark.
        let marked = if old.is_some() { before } else { after }.unwrap_or_default();
        let is_generated = is_generated(&path.unescaped(), marked);
        let [old, new] = [old, new].map(|side| side.map(|(version, _)| version));
        let endings: Vec<_> =
            [&old, &new].into_iter().flatten().flat_map(|it| it.endings).collect();
        let is_all_crlf = endings.iter().all(|it| *it == LineEndings::Crlf);
        let is_binary = hunks.is_none();
        let hunks =
            hunks.unwrap_or_default().replace("\r\n", if is_all_crlf { "\n" } else { "␍\n" });
        let [added, removed] =
            ['+', '-'].map(|sign| hunks.lines().filter(|line| line.starts_with(sign)).count());
        Self { path, old_path: None, old, new, added, removed, is_binary, is_generated, hunks }
    }
}

/// A file that is not there is empty.
fn bytes_of(side: &Side) -> Option<&[u8]> {
    side.as_ref().map_or(Some(&[]), |(_, bytes)| bytes.as_deref())
}

fn is_generated(path: &str, bytes: &[u8]) -> bool {
    let mut top = bytes.split(|byte| *byte == b'\n').take(MARK_LINES).map(String::from_utf8_lossy);
    Lockfile::of(path).is_some()
        || GENERATED_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || top.any(|line| GENERATED_MARKS.iter().any(|mark| line.contains(mark)))
}

impl LineEndings {
    fn of(bytes: &[u8]) -> Option<Self> {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
        let endings = lines.map(|line| if line.ends_with(b"\r\n") { Self::Crlf } else { Self::Lf });
        endings.reduce(|so_far, next| if so_far == next { next } else { Self::Mixed })
    }
}

impl Store {
    /// Each file that differs between two trees, in the order of their paths.
    pub fn changed_files(
        &self,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<Vec<ChangedFile>, StoreError> {
        let (edits, mut files) = (self.file_edits(old, new)?, Vec::new());
        let renames = self.renames(old, new)?;
        let renamed: BTreeSet<&RepoPath> = renames.values().collect();
        for (path, edit) in &edits {
            if edit.new.is_none() && renamed.contains(path) {
                continue;
            }
            let old_path = renames.get(path).cloned();
            let before = old_path.as_ref().and_then(|it| edits.get(it)).unwrap_or(edit).old;
            let (before, after) = (self.side(before)?, self.side(edit.new)?);
            // One that is too much for its parser is shown as one that is too large to read.
            let hunks = bytes_of(&before).zip(bytes_of(&after)).and_then(|(old, new)| {
                self.unified_diff(&path.unescaped(), Edit { old, new }).ok().flatten()
            });
            let file = ChangedFile::of(path.clone(), before, after, hunks);
            let is_generated = file.is_generated || self.is_marked_generated(old, path)?;
            files.push(ChangedFile { old_path, is_generated, ..file });
        }
        Ok(files)
    }

    /// The old path of each new one.
    fn renames(
        &self,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<BTreeMap<RepoPath, RepoPath>, StoreError> {
        let (old, new) = (self.repo.find_tree(oid(old))?, self.repo.find_tree(oid(new))?);
        let mut diff = self.repo.diff_tree_to_tree(Some(&old), Some(&new), None)?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        let renamed = diff.deltas().filter(|delta| delta.status() == Delta::Renamed);
        let paths =
            renamed.filter_map(|it| it.new_file().path_bytes().zip(it.old_file().path_bytes()));
        Ok(paths.map(|(new, old)| (RepoPath::from_bytes(new), RepoPath::from_bytes(old))).collect())
    }

    fn side(&self, file: Option<File>) -> Result<Side, StoreError> {
        let Some(File { mode, id }) = file else { return Ok(None) };
        let kind = match mode {
            Mode::Plain => FileKind::File,
            Mode::Executable => FileKind::Executable,
            Mode::Symlink => FileKind::Symlink,
            Mode::Submodule => FileKind::Submodule,
        };
        let (blob, bytes) = (Some(id).filter(|_| mode != Mode::Submodule), self.shown(file)?);
        let size = blob.map(|id| self.repo.odb()?.read_header(oid(id))).transpose()?;
        let size = size.map_or(0, |(size, _)| size);
        let endings = bytes.as_deref().filter(|it| !it.contains(&0)).and_then(LineEndings::of);
        Ok(Some((FileVersion { blob, kind, size, endings }, bytes)))
    }
}
