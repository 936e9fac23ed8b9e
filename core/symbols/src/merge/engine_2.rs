//! Engine 2's merge of one file: engine 1's down to tokens, but for what lists and lockfiles need.

use super::three::Three;
use super::{Merged, lines, lists, merge_by, packages, whole_file, with_merged_line_endings};
use crate::Engine;
use crate::diff::is_binary;

const LFS_POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

/// With `by_union`, lines that still collide are all kept, as under Git's `merge=union`.
pub(crate) fn merge(path: &str, [base, ours, theirs]: [&[u8]; 3], by_union: bool) -> Merged {
    let files = Three { base, ours, theirs };
    let usual = merge_by(Engine::V2, path, files);
    if files.resolve().is_some() || files.into_array().into_iter().any(is_binary) {
        return usual;
    }
    if [ours, theirs].iter().any(|it| it.starts_with(LFS_POINTER_START)) {
        return match usual {
            // Markers inside a pointer would leave neither side's file.
            Merged::Conflict { symbols, .. } => Merged::Conflict { marked: ours.to_vec(), symbols },
            clean => clean,
        };
    }
    let converted = with_merged_line_endings(files);
    let files = converted.as_ref().map_or(files, |it| it.as_ref().map(String::as_bytes));
    let clean = if let Merged::Clean(bytes) = &usual { Some(bytes.as_slice()) } else { None };
    // Lines that merge do not make a lockfile right.
    let is_lockfile = files.into_array().iter().all(|it| packages::is_readable_lockfile(path, it));
    let by_entries = (is_lockfile || clean.is_none()).then(|| packages::merge(path, files));
    match by_entries.flatten().or_else(|| lists::merge(path, files, clean)) {
        Some(bytes) => Merged::Clean(bytes),
        None if by_union && clean.is_none() => Merged::Clean(lines::union(files)),
        None if is_lockfile && clean.is_some() => {
            let marked = lines::refuse(Engine::V2, files, |_| true).marked(files);
            Merged::Conflict { marked, symbols: whole_file() }
        }
        None => usual,
    }
}
