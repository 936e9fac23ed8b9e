//! Symbol ids, and how two of them relate.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use bincode::{Decode, Encode};

use crate::text::percent_escape;
use crate::{Invalid, RepoPath};

const FILE: &str = "<file>";
const IMPORTS: &str = "<imports>";
const NAME: &str = "<name>";
/// [`SymbolId::new`] escapes this character, so every name sorts before it.
const LAST: &str = "\u{10ffff}";
/// Up to so many symbols are quicker to look through than to search.
const GLANCE_MAX: usize = 16;

/// A part of a file: `src/billing.rs#Client.charge`, `src/A.java#A.run(int)`, `README.md#<file>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct SymbolId {
    path: RepoPath,
    name: String,
}

impl SymbolId {
    /// The symbol `name` of the file at `path`.
    pub fn new(path: RepoPath, name: &str) -> Self {
        Self { path, name: percent_escape(name.as_bytes(), &['#', char::MAX]) }
    }

    /// The whole of the file at `path`.
    pub fn file(path: RepoPath) -> Self {
        Self::new(path, FILE)
    }

    /// Something that is no code, such as a test database, and goes by the name `name`.
    pub fn of_name(name: RepoPath) -> Self {
        Self::new(name, NAME)
    }

    /// Whether it is such a name, to which no session's limits apply since format 2.
    pub fn is_name(&self) -> bool {
        self.name == NAME
    }

    /// The file that it is in.
    pub fn path(&self) -> &RepoPath {
        &self.path
    }

    /// What follows the `#`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is the whole file.
    pub fn is_file(&self) -> bool {
        self.name == FILE
    }

    /// Whether it is the file's imports, which need neither a lease nor a claim.
    pub fn is_imports(&self) -> bool {
        self.name == IMPORTS
    }

    /// The id without its keys: `A.run` for `A.run(int)`.
    #[must_use]
    pub fn bare(&self) -> Self {
        let names: Vec<&str> = self.segments().map(|segment| segment.name).collect();
        Self { path: self.path.clone(), name: names.join(".") }
    }

    /// The definition's own name: `run` for `A.run(int)`.
    pub fn own_name(&self) -> &str {
        self.segments().last().map_or("", |segment| segment.name)
    }

    /// Whether `other` is this symbol or is inside it. A bare name covers each of its keys.
    pub fn covers(&self, other: &Self) -> bool {
        let mut theirs = other.segments();
        self.path == other.path
            && (self.is_file()
                || self.segments().all(|mine| theirs.next().is_some_and(|it| mine.covers(&it))))
    }

    /// Whether this id names `other` itself, and not something around it.
    pub fn names(&self, other: &Self) -> bool {
        self.covers(other)
            && self.is_file() == other.is_file()
            && self.segments().count() == other.segments().count()
    }

    /// Whether some text could belong to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let mut pairs = self.segments().zip(other.segments());
        self.path == other.path
            && (self.is_file()
                || other.is_file()
                || pairs.all(|(mine, theirs)| mine.covers(&theirs) || theirs.covers(&mine)))
    }

    /// Whether two sessions cannot have one each. The imports are everybody's.
    pub fn competes(&self, other: &Self) -> bool {
        !self.is_imports() && !other.is_imports() && self.overlaps(other)
    }

    /// The part of a sorted collection that holds the symbols of the same file.
    pub fn same_file(&self) -> RangeInclusive<Self> {
        let bound = |name: String| Self { path: self.path.clone(), name };
        bound(String::new())..=bound(LAST.to_owned())
    }

    /// The parts of a sorted collection that hold all that overlaps it. They hold little else, so
    /// that a file of 20,000 keys does not cost 20,000² comparisons.
    pub fn kin(&self) -> impl Iterator<Item = RangeInclusive<Self>> + use<> {
        if self.is_file() {
            return vec![self.same_file()].into_iter();
        }
        let id = |name: String| Self { path: self.path.clone(), name };
        let exactly = |name: &str| id(name.to_owned())..=id(name.to_owned());
        let starting = |start: String| id(start.clone())..=id([&start, LAST].concat());
        let (mut ranges, mut bare) = (vec![exactly(FILE)], String::new());
        for segment in self.segments() {
            bare += segment.name;
            ranges.extend([exactly(&bare), starting([&bare, "("].concat())]);
            bare += ".";
        }
        ranges.push(starting(bare));
        ranges.into_iter()
    }

    /// Those of `symbols` that are its [kin](Self::kin).
    pub fn kin_in<'a>(
        &self,
        symbols: &'a BTreeSet<Self>,
    ) -> impl Iterator<Item = &'a Self> + use<'a> {
        self.kin_among(symbols.iter()).flat_map(|kin| symbols.range(kin))
    }

    /// Its [kin](Self::kin), or nothing if a glance at a few `symbols` shows that none is. Each entry
    /// compares every waiting change with every lease, and making the ranges would be most of that.
    pub(crate) fn kin_among<'a, Symbols: ExactSizeIterator<Item = &'a Self>>(
        &self,
        mut symbols: Symbols,
    ) -> impl Iterator<Item = RangeInclusive<Self>> + use<Symbols> {
        let first_name = || self.segments().next().map_or("", |segment| segment.name);
        let may_be_kin = |other: &Self| {
            self.path == other.path
                && (self.is_file() || other.is_file() || other.name.starts_with(first_name()))
        };
        let has_any = symbols.len() > GLANCE_MAX || symbols.any(may_be_kin);
        has_any.then(|| self.kin()).into_iter().flatten()
    }

    /// Whether it competes with one of `symbols`.
    pub fn competes_with_any(&self, symbols: &BTreeSet<Self>) -> bool {
        self.kin_in(symbols).any(|other| other.competes(self))
    }

    fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.name.split('.').map(|text| match text.split_once('(') {
            Some((name, key)) => Segment { name, key: Some(key) },
            None => Segment { name: text, key: None },
        })
    }
}

struct Segment<'a> {
    name: &'a str,
    key: Option<&'a str>,
}

impl Segment<'_> {
    fn covers(&self, other: &Self) -> bool {
        self.name == other.name && (self.key.is_none() || self.key == other.key)
    }
}

impl fmt::Display for SymbolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}#{}", self.path, self.name))
    }
}

impl FromStr for SymbolId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A path may hold a `#`, and a name never does.
        match text.rsplit_once('#') {
            Some((path, name)) if !path.is_empty() && !name.is_empty() => {
                Ok(Self::new(path.parse()?, name))
            }
            _ => {
                Err(Invalid::new(text, "a symbol such as `src/a.rs#Type.method` or `a.txt#<file>`"))
            }
        }
    }
}

serde_as_text!(SymbolId);
