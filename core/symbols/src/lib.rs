//! Source files as symbols: outlines, what an edit touched, and a structural three-way merge.
//!
//! Every function here depends on its arguments alone and accepts any bytes. A `path` only
//! chooses the language.
//!
//! # Names
//!
//! A name is `<file>`, `<top>`, `<imports>`, or segments joined by `.`, each `name` or
//! `name(key)`: `Client.charge`, `Client.fmt(Display)`, `open(cfg:unix)`. A key appears only
//! where the bare name is ambiguous. Inside a name or key, `%`, `.`, `(`, `)`, `#`, control
//! characters and a leading `<` are percent-escaped.
//!
//! Fields and enum variants merge one by one, but are not symbols: adding one edits its type.
//!
//! # Layers
//!
//! `languages` says what a syntax node is. `outline` cuts a
//! file into a tree of items, `table` groups those into symbols, and `compare` and `merge` work
//! on the two. `test_code` reads tests statement by statement, and knows the node names that the
//! grammars share.

mod compare;
mod diff;
mod engine;
mod languages;
mod merge;
mod outline;
mod reapply;
mod secrets;
mod syntax;
mod table;
mod take_back;
mod test_code;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub use compare::{FileDelta, Test, compare};
pub use diff::{diff_by_symbol, unified_diff};
pub use engine::Engine;
pub use merge::{Lockfile, Merged, merge};
pub use reapply::{Reapplied, reapply};
pub use secrets::secrets;
pub use take_back::{ChangedLines, Edit, takes_back};
pub use test_code::{Fate, TestFile, fates, is_source, is_test_path, retains, with_tests_of};

use outline::Outline;
use table::Table;

/// The number of the engine whose answers this crate's free functions give. [`Engine`] has them all.
pub const ENGINE: u32 = Engine::V1.number();

/// The whole file, and the only symbol of a file in which no definition is found.
pub const FILE: &str = "<file>";
/// The text outside definitions and imports.
pub const TOP: &str = "<top>";
/// Every import of the file, at any depth.
pub const IMPORTS: &str = "<imports>";

/// A named part of a file.
///
/// The lines of a symbol in several parts, such as a type and its `impl` blocks, run from its
/// first part to its last.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    /// The part of an id after `#`.
    pub name: String,
    /// What the language calls it, such as `function` or `struct`.
    pub kind: &'static str,
    /// The first line, counted from 1, with comments and attributes.
    pub first_line: usize,
    /// The last line, inclusive.
    pub last_line: usize,
}

/// The symbols of a file in source order, each once; exactly `<file>` if it has no definition.
pub fn symbols(path: &str, bytes: &[u8]) -> Vec<Symbol> {
    let newlines: Vec<usize> =
        bytes.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at).collect();
    let line_of = |offset: usize| newlines.partition_point(|newline| *newline < offset) + 1;
    let outline = Outline::read(path, bytes);
    let extents = match &outline {
        Some(outline) => Table::new(outline).extents(),
        None => vec![(FILE.to_owned(), "file", 0..bytes.len())],
    };
    let symbol = |(name, kind, range): (String, &'static str, Range<usize>)| Symbol {
        name,
        kind,
        first_line: line_of(range.start),
        last_line: line_of(range.end.saturating_sub(1)),
    };
    extents.into_iter().map(symbol).collect()
}

/// The innermost symbol of every byte, as consecutive ranges that cover the file.
pub fn partition(path: &str, bytes: &[u8]) -> Vec<(Range<usize>, String)> {
    match Outline::read(path, bytes) {
        Some(outline) => Table::new(&outline).partition(),
        None => vec![(0..bytes.len(), FILE.to_owned())],
    }
}

/// For each symbol of the file, the identifiers that its own text (not its children's) uses.
pub fn references(path: &str, bytes: &[u8]) -> BTreeMap<String, BTreeSet<String>> {
    match Outline::read(path, bytes) {
        Some(outline) => Table::new(&outline).references(),
        None => BTreeMap::from([(FILE.to_owned(), BTreeSet::new())]),
    }
}
