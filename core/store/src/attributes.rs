//! What is read from a tree's `.gitattributes`: `merge=union` for the engine, and for reviews
//! `linguist-generated`.

use globset::GlobBuilder;
use lonca_core::{ObjectId, RepoPath};

use crate::{Store, StoreError};

impl Store {
    /// Those of `paths` that the attributes in `tree` have Git merge by union.
    pub fn unions<'a, All: FromIterator<RepoPath>>(
        &self,
        tree: ObjectId,
        paths: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Result<All, StoreError> {
        let marked = |path: &RepoPath| Ok(self.is_union(tree, path)?.then(|| path.clone()));
        paths.into_iter().map(marked).filter_map(Result::transpose).collect()
    }

    pub(crate) fn is_union(&self, tree: ObjectId, path: &RepoPath) -> Result<bool, StoreError> {
        self.has_attribute(tree, path, |word| {
            let is_about_merge = matches!(word, "merge" | "-merge" | "!merge" | "binary");
            (is_about_merge || word.starts_with("merge=")).then_some(word == "merge=union")
        })
    }

    pub(crate) fn is_marked_generated(
        &self,
        tree: ObjectId,
        path: &RepoPath,
    ) -> Result<bool, StoreError> {
        self.has_attribute(tree, path, |word| {
            let is_set = matches!(word, "linguist-generated" | "linguist-generated=true");
            word.contains("linguist-generated").then_some(is_set)
        })
    }

    /// As in Git, the last line that matches counts, and a folder's file goes before those above it.
    fn has_attribute(
        &self,
        tree: ObjectId,
        path: &RepoPath,
        read: Reading,
    ) -> Result<bool, StoreError> {
        let path = path.unescaped();
        let starts = path.rmatch_indices('/').map(|(slash, _)| slash + 1).chain([0]);
        for (folder, rest) in starts.map(|start| path.split_at(start)) {
            let file = RepoPath::from_bytes(format!("{folder}.gitattributes").as_bytes());
            let bytes = self.text(self.file_at(tree, &file)?)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.trim_start_matches('\u{feff}').lines().rev();
            if let Some(is_set) = lines.find_map(|line| value_in(line.trim(), rest, read)) {
                return Ok(is_set);
            }
        }
        Ok(false)
    }
}

/// Whether a word sets an attribute, if it is about that one.
type Reading = fn(&str) -> Option<bool>;

/// Whether the line sets the attribute for `path`, if it says either.
fn value_in(line: &str, path: &str, read: Reading) -> Option<bool> {
    let (pattern, attributes) = match line.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => line.split_once([' ', '\t']).filter(|_| !line.starts_with('#'))?,
    };
    let last = attributes.split_whitespace().rev().find_map(read)?;
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", pattern.trim_start_matches('/'))
        .replace('{', "\\{")
        .replace('}', "\\}");
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build().ok()?;
    glob.compile_matcher().is_match(path).then_some(last)
}
