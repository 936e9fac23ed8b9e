//! The versions of the facts and the merge. A released one never changes an answer, and all of them
//! give the same symbol names.

use std::collections::{BTreeMap, BTreeSet};

use crate::{FileDelta, Merged};

const LFS_POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

/// A version of the facts and the merge. A log's format determines it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Engine {
    /// That of format 1.
    V1,
    /// That of format 2.
    V2,
}

impl Engine {
    /// What facts record of it.
    pub const fn number(self) -> u32 {
        match self {
            Self::V1 => 1,
            Self::V2 => 2,
        }
    }

    /// Its [`compare`](crate::compare).
    pub fn compare(self, path: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> FileDelta {
        match self {
            Self::V1 | Self::V2 => crate::compare(path, old, new),
        }
    }

    /// Its [`merge`](crate::merge).
    pub fn merge(self, path: &str, base: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
        match self {
            // Markers inside a pointer would leave neither side's file.
            Self::V2 if [ours, theirs].iter().any(|it| it.starts_with(LFS_POINTER_START)) => {
                match crate::merge(path, base, ours, theirs) {
                    Merged::Conflict { symbols, .. } => {
                        Merged::Conflict { marked: ours.to_vec(), symbols }
                    }
                    clean => clean,
                }
            }
            Self::V1 | Self::V2 => crate::merge(path, base, ours, theirs),
        }
    }

    /// Its [`references`](crate::references).
    pub fn references(self, path: &str, bytes: &[u8]) -> BTreeMap<String, BTreeSet<String>> {
        match self {
            Self::V1 | Self::V2 => crate::references(path, bytes),
        }
    }
}
