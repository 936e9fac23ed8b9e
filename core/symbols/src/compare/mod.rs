//! What an edit of one file touched.

mod own_text;
mod test_cases;

use std::collections::BTreeSet;

pub use test_cases::Test;
pub(crate) use test_cases::{RunningTest, running_tests};

use crate::diff::{hunks, lines};
use crate::languages::Role;
use crate::outline::Outline;
use crate::table::{Names, Scope, Table};
use crate::{Engine, FILE, TOP};

/// The facts of a change to one file.
#[derive(Debug, Clone, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct FileDelta {
    /// Lines that only the new version has. They are counted in a binary file too, or one NUL
    /// byte would hide the size of any change.
    pub lines_added: u64,
    /// Lines that only the old version has.
    pub lines_removed: u64,
    /// Symbols whose own text changed. `<top>` and `<imports>` are never added or deleted.
    pub edited: BTreeSet<String>,
    /// Symbols that only the new version shows.
    pub added: BTreeSet<String>,
    /// Symbols that only the old version shows.
    pub deleted: BTreeSet<String>,
    /// The edited symbols whose signature changed. A type's fields are part of its signature.
    pub signatures_changed: BTreeSet<String>,
    /// Tests that only the old version shows, in source order.
    pub tests_removed: Vec<Test>,
    /// Tests that only the new version shows, in source order.
    pub tests_added: Vec<Test>,
    /// Tests that ran in the old version and are switched off, or under a new condition.
    pub tests_skipped: BTreeSet<String>,
    /// Whether the new version has more whole conflict blocks than the old.
    pub adds_conflict_markers: bool,
}

/// One side of a comparison.
struct Version<'a> {
    outline: &'a Outline<'a>,
    names: Names<'a>,
}

/// The facts of changing `old` into `new`, where `None` is an absent file.
///
/// If the two differ, some symbol is reported. Adding or deleting a definition or an import
/// edits neither its neighbours nor what contains it.
pub fn compare(path: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> FileDelta {
    by(Engine::V1, path, old, new)
}

pub(crate) fn by(engine: Engine, path: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> FileDelta {
    let mut delta = FileDelta::default();
    if old == new {
        return delta;
    }
    delta.count_lines(engine, old, new);

    let outlines = [old, new].map(|bytes| Outline::read(path, bytes?));
    let [old_scope, new_scope] = outlines
        .each_ref()
        .map(|outline| outline.as_ref().map_or_else(Scope::new, |outline| Table::new(outline).top));
    let (old_names, new_names) = Names::of_pair(&old_scope, &new_scope);
    let only_in = |names: &Names<'_>, other: &Names<'_>| {
        names.parts.keys().filter(|name| !other.parts.contains_key(*name)).cloned().collect()
    };
    delta.added = only_in(&new_names, &old_names);
    delta.deleted = only_in(&old_names, &new_names);

    let [old_outline, new_outline] = &outlines;
    let before = old_outline.as_ref().map(|outline| Version { outline, names: old_names });
    let after = new_outline.as_ref().map(|outline| Version { outline, names: new_names });
    test_cases::compare(before.as_ref(), after.as_ref(), &mut delta);
    match (before, after) {
        (Some(before), Some(after)) if are_comparable(&before, &after) => {
            delta.find_edits(&before, &after);
        }
        _ if old.is_none() => delta.added.extend([FILE.to_owned()]),
        _ if new.is_none() => delta.deleted.extend([FILE.to_owned()]),
        _ => delta.edited.extend([FILE.to_owned()]),
    }
    delta
}

/// Whether a change can be pinned on anything smaller than the file.
fn are_comparable(old: &Version<'_>, new: &Version<'_>) -> bool {
    let is_bare = |version: &Version<'_>| version.names.parts.is_empty();
    let is_unreadable =
        |version: &Version<'_>| is_bare(version) && version.outline.syntax.root().has_error();
    !((is_bare(old) && is_bare(new)) || is_unreadable(old) || is_unreadable(new))
}

impl FileDelta {
    fn count_lines(&mut self, engine: Engine, old: Option<&[u8]>, new: Option<&[u8]>) {
        let [old, new] = [old, new].map(|bytes| lines(bytes.unwrap_or_default()));
        for hunk in hunks(engine, &old, &new) {
            self.lines_removed += hunk.old.len() as u64;
            self.lines_added += hunk.new.len() as u64;
        }
        self.adds_conflict_markers = conflict_blocks(&new) > conflict_blocks(&old);
    }

    fn find_edits(&mut self, old: &Version<'_>, new: &Version<'_>) {
        self.edited = own_text::edited(old, new);
        self.signatures_changed = (self.edited.iter())
            .filter(|name| old.signature(name) != new.signature(name))
            .cloned()
            .collect();
        if self.edited.is_empty() && self.added.is_empty() && self.deleted.is_empty() {
            self.edited.insert(TOP.to_owned());
        }
    }
}

impl Version<'_> {
    fn signature(&self, name: &str) -> Vec<String> {
        (self.names.parts.get(name).into_iter().flatten())
            .filter(|part| part.role() == Role::Definition)
            .flat_map(|part| {
                let members =
                    part.children().iter().filter(|child| child.role() != Role::Definition);
                [*part].into_iter().chain(members)
            })
            .filter(|item| !item.shape.signature.is_empty())
            .map(|item| self.outline.syntax.essence(&item.shape.signature))
            .collect()
    }
}

fn conflict_blocks(lines: &[&[u8]]) -> usize {
    let is_marker = |line: &[u8], marker: &[u8]| {
        line.strip_prefix(marker)
            .is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
    };
    let mut lines = lines.iter();
    let mut blocks = 0;
    while [b"<<<<<<<", b"=======", b">>>>>>>"]
        .into_iter()
        .all(|marker| lines.any(|line| is_marker(line, marker)))
    {
        blocks += 1;
    }
    blocks
}
