//! The versions of the facts and the merge. A released one never changes an answer, and all of them
//! give the same names to the symbols that they find.

use std::collections::{BTreeMap, BTreeSet};

use crate::merge::engine_2;
use crate::{FileDelta, Merged, Symbol};

/// A version of the facts and the merge. A log's format determines it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bincode::Encode, bincode::Decode)]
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
        crate::compare::by(self, &self.spelt(path), old, new)
    }

    /// Its [`merge`](crate::merge).
    pub fn merge(self, path: &str, base: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
        match self {
            Self::V1 => crate::merge(path, base, ours, theirs),
            Self::V2 => engine_2::merge(&self.spelt(path), [base, ours, theirs], false),
        }
    }

    /// The same for a file that `.gitattributes` marks `merge=union`, which engine 1 does not heed.
    pub fn merge_by_union(self, path: &str, base: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
        match self {
            Self::V1 => crate::merge(path, base, ours, theirs),
            Self::V2 => engine_2::merge(&self.spelt(path), [base, ours, theirs], true),
        }
    }

    /// Its [`references`](crate::references).
    pub fn references(self, path: &str, bytes: &[u8]) -> BTreeMap<String, BTreeSet<String>> {
        crate::references(&self.spelt(path), bytes)
    }

    /// Its [`symbols`](crate::symbols).
    pub fn symbols(self, path: &str, bytes: &[u8]) -> Vec<Symbol> {
        crate::symbols(&self.spelt(path), bytes)
    }

    /// Since engine 2, a file's ending counts in any letter case.
    fn spelt(self, path: &str) -> String {
        match path.rsplit_once('.').filter(|(_, ending)| Self::V2 <= self && !ending.contains('/'))
        {
            Some((stem, ending)) => format!("{stem}.{}", ending.to_ascii_lowercase()),
            None => path.to_owned(),
        }
    }
}
