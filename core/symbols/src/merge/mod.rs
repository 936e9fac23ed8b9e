//! The three-way merge of one file.
//!
//! A merge by lines comes first, so that what Git merges well comes out the same. If that
//! conflicts or fails the checks, the outlines are merged, and that result is checked in turn.
//! Engine 2 then tries both again, token by token.

mod align;
mod check;
mod draft;
pub(crate) mod engine_2;
mod imports;
mod items;
mod layout;
mod ledger;
mod lines;
mod lists;
mod names;
mod order;
mod packages;
mod sequence;
mod spacing;
mod subject;
mod three;
mod tokens;

use std::collections::BTreeSet;
use std::ops::Range;

use check::Method;
use draft::Draft;
use ledger::Ledger;
use lines::Grain;
pub use packages::Lockfile;
use three::Three;

use crate::diff::is_binary;
use crate::languages::Language;
use crate::outline::{Outline, trimmed};
use crate::table::Table;
use crate::{Engine, FILE};

/// The outcome of merging one file.
#[derive(Debug, Clone, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub enum Merged {
    /// The file with both sides' changes.
    Clean(Vec<u8>),
    /// The changes collide, or their merge could not be shown to be sound.
    Conflict {
        /// The text of both sides, with at least one block of ordinary conflict markers. For a
        /// binary file it is ours.
        marked: Vec<u8>,
        /// The symbols concerned. Never empty.
        symbols: BTreeSet<String>,
    },
}

/// Merges two versions of a file that both descend from `base`, which is empty if both added it.
pub fn merge(path: &str, base: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
    merge_by(Engine::V1, path, Three { base, ours, theirs })
}

fn merge_by(engine: Engine, path: &str, files: Three<&[u8]>) -> Merged {
    if let Some(bytes) = files.resolve() {
        return Merged::Clean(bytes.to_vec());
    }
    if files.into_array().into_iter().any(is_binary) {
        return Merged::Conflict { marked: files.ours.to_vec(), symbols: whole_file() };
    }
    match Language::of(path).and_then(|_| with_merged_line_endings(files)) {
        Some(converted) => merge_text(engine, path, converted.as_ref().map(String::as_bytes)),
        None => merge_text(engine, path, files),
    }
}

fn merge_text(engine: Engine, path: &str, files: Three<&[u8]>) -> Merged {
    let grain = if engine == Engine::V1 { Grain::Lines } else { Grain::Tokens };
    let by_lines = lines::merge_files(engine, files);
    let Some(outlines) = files.map(|bytes| Outline::read(path, bytes)).transpose() else {
        return match by_lines.clean() {
            Some(bytes) => Merged::Clean(bytes.to_vec()),
            None => Merged::Conflict { marked: by_lines.marked(files), symbols: whole_file() },
        };
    };
    let outlines = outlines.as_ref();
    let ledgers = outlines.map(Ledger::new);
    let doubts = |result: Option<&Outline<'_>>, method| match result {
        Some(result) => check::doubts(engine, ledgers.as_ref(), result, method),
        None => whole_file(),
    };
    if let Some(bytes) = by_lines.clean()
        && doubts(Outline::read(path, bytes).as_ref(), Method::Lines).is_empty()
    {
        return Merged::Clean(bytes.to_vec());
    }

    // The text without imports that nothing needs any more, or the symbols in doubt.
    let checked = |bytes: &[u8], method| {
        let unpruned = Outline::read(path, bytes);
        let pruned = unpruned.as_ref().and_then(|result| imports::prune(outlines, result));
        let (bytes, result) = match &pruned {
            Some(text) => (text.as_bytes(), Outline::read(path, text.as_bytes())),
            None => (bytes, unpruned),
        };
        let symbols = doubts(result.as_ref(), method);
        if symbols.is_empty() { Ok(bytes.to_vec()) } else { Err(symbols) }
    };
    let by_structure = items::merge(engine, outlines, Grain::Lines);
    let conflict = match by_structure.clean().map(|bytes| checked(bytes, Method::Structure)) {
        Some(Ok(bytes)) => {
            // If one side has given a type's name to another, the outlines do not see what the other side
            // has deleted from the first, and bring it back.
            let count = |text: &[u8]| check::words(&String::from_utf8_lossy(text)).count();
            let shorter =
                by_lines.clean().filter(|it| grain == Grain::Tokens && count(it) < count(&bytes));
            let is_valid =
                |it: &&[u8]| doubts(Outline::read(path, it).as_ref(), Method::Git).is_empty();
            return Merged::Clean(shorter.filter(is_valid).map_or(bytes, <[u8]>::to_vec));
        }
        Some(Err(symbols)) => Merged::Conflict {
            marked: refusal(engine, files, outlines, &symbols).marked(files),
            symbols,
        },
        None => {
            let symbols = conflicting_symbols(&by_structure, outlines);
            Merged::Conflict { marked: by_structure.marked(files), symbols }
        }
    };
    if grain == Grain::Lines || by_lines.clean().is_some() {
        return conflict;
    }
    let mut in_place = Draft::default();
    let whole = files.map(|file| 0..file.len());
    lines::merge_parsed(engine, outlines.map(|it| &it.syntax), whole, grain, &mut in_place);
    let sound = |draft: Draft, method| checked(draft.clean()?, method).ok();
    (sound(in_place, Method::Tokens))
        .or_else(|| sound(items::merge(engine, outlines, grain), Method::Structure))
        .map_or(conflict, Merged::Clean)
}

/// A draft in which every change to one of `symbols` is a conflict, though no lines may collide.
fn refusal(
    engine: Engine,
    files: Three<&[u8]>,
    outlines: Three<&Outline<'_>>,
    symbols: &BTreeSet<String>,
) -> Draft {
    // A key that the merge made necessary is in neither side's names.
    let bare = |name: &str| name.split(['(', ')']).step_by(2).collect::<String>();
    let doubted: BTreeSet<String> = symbols.iter().map(|name| bare(name)).collect();
    let suspects = [outlines.ours, outlines.theirs].map(|outline| {
        let mut partition = Table::new(outline).partition();
        partition.retain(|(_, name)| doubted.contains(FILE) || doubted.contains(&bare(name)));
        partition
    });
    lines::refuse(engine, files, |ranges| {
        suspects.iter().zip(ranges).any(|(suspects, range)| {
            let next = suspects.partition_point(|(owned, _)| owned.end <= range.start);
            suspects.get(next).is_some_and(|(owned, _)| owned.start < range.end)
        })
    })
}

fn whole_file() -> BTreeSet<String> {
    BTreeSet::from([FILE.to_owned()])
}

fn conflicting_symbols(draft: &Draft, outlines: Three<&Outline<'_>>) -> BTreeSet<String> {
    let (ours, theirs) = (draft.conflicts.iter())
        .map(|conflict| (conflict.ours.clone(), conflict.theirs.clone()))
        .unzip();
    &owners(outlines.ours, ours) | &owners(outlines.theirs, theirs)
}

/// The symbols that own the text in `ranges`, or the whitespace if a range holds nothing else.
fn owners(outline: &Outline<'_>, mut ranges: Vec<Range<usize>>) -> BTreeSet<String> {
    ranges.retain(|range| !range.is_empty());
    if ranges.is_empty() {
        return BTreeSet::new();
    }
    let partition = Table::new(outline).partition();
    let mut names = BTreeSet::new();
    for range in ranges {
        let first = partition.partition_point(|(owned, _)| owned.end <= range.start);
        let overlapping =
            partition.iter().skip(first).take_while(|(owned, _)| owned.start < range.end);
        let has_text = |(owned, _): &&(Range<usize>, String)| {
            let shared = owned.start.max(range.start)..owned.end.min(range.end);
            !trimmed(outline.syntax.source, shared).is_empty()
        };
        let mut found = overlapping.filter(has_text).peekable();
        let fallback = partition.get(first).or(partition.last()).filter(|_| found.peek().is_none());
        names.extend(found.chain(fallback).map(|(_, name)| name.clone()));
    }
    names
}

/// If a side converted the whole file between LF and CRLF, all three versions converted so.
/// Otherwise the other side's additions would keep the old endings.
fn with_merged_line_endings(files: Three<&[u8]>) -> Option<Three<String>> {
    let texts = files.map(|bytes| str::from_utf8(bytes).ok()).transpose()?;
    let endings =
        texts.map(|text| match (text.matches("\r\n").count(), text.matches('\n').count()) {
            (_, 0) => None,
            (0, _) => Some("\n"),
            (crlf, all) => (crlf == all).then_some("\r\n"),
        });
    let endings = endings.transpose()?;
    let wanted = endings.prefer_ours();
    (wanted != endings.base)
        .then(|| texts.zip(endings).map(|(text, ending)| text.replace(ending, wanted)))
}
