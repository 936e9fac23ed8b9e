//! Symbols, facts and merges of arbitrary text in each language.
//!
//! An input is an extension and three versions of a file, parted by form feeds.

use std::collections::BTreeSet;

use lonca_core::SymbolId;
use lonca_symbols::{
    Engine, Merged, compare, diff_by_symbol, merge, partition, references, symbols,
};

use crate::{project_files, text};

const SEPARATOR: u8 = 0x0c;

/// Returns whether two versions that both differ from their base merged.
pub fn run(bytes: &[u8]) -> bool {
    let mut parts = bytes.splitn(4, |byte| *byte == SEPARATOR);
    let [extension, base, ours, theirs] = [(); 4].map(|()| parts.next().unwrap_or_default());
    let path = format!("a.{}", text(extension));
    check_outline(&path, ours);
    check_facts(&path, base, ours);
    // Engine 2 takes more ways through the same code, and none may panic.
    drop(Engine::V2.merge_by_union(&path, base, ours, theirs));
    ["NEWS.rst", "Cargo.lock", "package-lock.json", "go.mod"]
        .iter()
        .for_each(|path| drop(Engine::V2.merge(path, base, ours, theirs)));
    match merge(&path, base, ours, theirs) {
        Merged::Conflict { symbols, .. } => {
            assert!(!symbols.is_empty() && ours != theirs && base != ours && base != theirs);
            symbols.iter().for_each(|name| check_name(name));
            false
        }
        Merged::Clean(merged) => {
            // But for spacing and separators, a merge makes nothing up.
            let bytes: BTreeSet<&u8> = ours.iter().chain(theirs).collect();
            let is_known = |byte: &u8| bytes.contains(byte) || b" \t\r\n,;".contains(byte);
            assert!(merged.iter().all(is_known), "{}", text(&merged));
            base != ours && base != theirs && ours != theirs
        }
    }
}

/// The cases of the engine's own tests.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (name, cases) in project_files("core/symbols/tests/symbols/cases") {
        let extension = name.split('.').nth(1).unwrap();
        for case in format!("\n{cases}").split("\n=== ").skip(1) {
            let sections =
                case.split("\n--- ").skip(1).take(if name.starts_with("merge") { 3 } else { 2 });
            let mut seed = extension.as_bytes().to_vec();
            for section in sections {
                seed.push(SEPARATOR);
                seed.extend(section.split_once('\n').unwrap_or_default().1.bytes().chain(*b"\n"));
            }
            seeds.push(seed);
        }
    }
    seeds
}

/// Every byte belongs to exactly one symbol.
fn check_outline(path: &str, file: &[u8]) {
    let listed = symbols(path, file);
    let names: BTreeSet<&String> = listed.iter().map(|symbol| &symbol.name).collect();
    assert_eq!(names.len(), listed.len());
    assert_eq!(references(path, file).keys().collect::<BTreeSet<_>>(), names);
    names.iter().for_each(|name| check_name(name));
    let mut end = 0;
    for (range, name) in partition(path, file) {
        assert_eq!(range.start, end);
        end = range.end;
        assert!(names.contains(&name) || text(&file[range]).trim().is_empty(), "{name}");
    }
    assert_eq!(end, file.len());
}

/// No edit escapes the facts.
fn check_facts(path: &str, old: &[u8], new: &[u8]) {
    let delta = compare(path, Some(old), Some(new));
    let touched: Vec<&String> =
        delta.edited.iter().chain(&delta.added).chain(&delta.deleted).collect();
    assert_eq!(touched.is_empty(), old == new);
    assert!(delta.signatures_changed.is_subset(&delta.edited));
    touched.into_iter().for_each(|name| check_name(name));
    assert_eq!(diff_by_symbol(path, old, new).is_none(), old.contains(&0) || new.contains(&0));
}

/// A name that could not be read back from the log would make its entry unreadable.
fn check_name(name: &str) {
    let id = SymbolId::new("a".parse().unwrap(), name);
    assert_eq!(id.to_string().parse(), Ok(id));
}
