//! The one attribute that the engine reads from a tree's `.gitattributes`: `merge=union`.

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

    /// As in Git, the last line that matches counts, and a folder's file goes before those above it.
    pub(crate) fn is_union(&self, tree: ObjectId, path: &RepoPath) -> Result<bool, StoreError> {
        let path = path.unescaped();
        let starts = path.rmatch_indices('/').map(|(slash, _)| slash + 1).chain([0]);
        for (folder, rest) in starts.map(|start| path.split_at(start)) {
            let file = RepoPath::from_bytes(format!("{folder}.gitattributes").as_bytes());
            let bytes = self.text(self.file_at(tree, &file)?)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.trim_start_matches('\u{feff}').lines().rev();
            if let Some(is_union) = lines.find_map(|line| merge_of(line.trim(), rest)) {
                return Ok(is_union);
            }
        }
        Ok(false)
    }
}

/// Whether the line has `path` merged by union, if it says how that is merged.
fn merge_of(line: &str, path: &str) -> Option<bool> {
    let (pattern, attributes) = match line.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => line.split_once([' ', '\t']).filter(|_| !line.starts_with('#'))?,
    };
    let last = attributes.split_whitespace().rfind(|it| {
        matches!(*it, "merge" | "-merge" | "!merge" | "binary") || it.starts_with("merge=")
    })?;
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", pattern.trim_start_matches('/'))
        .replace('{', "\\{")
        .replace('}', "\\}");
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build().ok()?;
    glob.compile_matcher().is_match(path).then_some(last == "merge=union")
}
