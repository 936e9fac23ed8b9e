//! The relations between symbols, asked of two whole lists at once.
//!
//! Both lists are split by path and then segment by segment, and only the parts that can still be
//! related meet again. A symbol goes on in at most two parts at each segment, so for names of a
//! given depth the cost follows the lengths of the lists, even if every pair is related.

use std::collections::{BTreeMap, BTreeSet};

use super::symbol::stem_and_key;
use super::{Path, Symbol};

/// How a symbol on the left stands to one on the right.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Covers,
    CoveredBy,
    Names,
    NamedBy,
    Overlaps,
    Competes,
}

/// Each symbol on its left is related to each on its right. Neither side is empty.
pub type Block<'l, 'r> = (Vec<&'l Symbol>, Vec<&'r Symbol>);

impl Relation {
    /// Those of `left` that are related to any of `right`.
    pub fn select<'l, 'r>(
        self,
        left: impl IntoIterator<Item = &'l Symbol>,
        right: impl IntoIterator<Item = &'r Symbol>,
    ) -> BTreeSet<&'l Symbol> {
        self.blocks(left, right).into_iter().flat_map(|(left, _)| left).collect()
    }

    /// Whether any of `left` is related to any of `right`.
    pub fn any<'l, 'r>(
        self,
        left: impl IntoIterator<Item = &'l Symbol>,
        right: impl IntoIterator<Item = &'r Symbol>,
    ) -> bool {
        !self.blocks(left, right).is_empty()
    }

    /// All the related pairs.
    pub fn blocks<'l, 'r>(
        self,
        left: impl IntoIterator<Item = &'l Symbol>,
        right: impl IntoIterator<Item = &'r Symbol>,
    ) -> Vec<Block<'l, 'r>> {
        let left = self.by_path(left);
        if left.is_empty() {
            return Vec::new();
        }
        let mut right = self.by_path(right);
        let mut parts: Vec<_> =
            left.into_iter().filter_map(|(path, left)| Some((left, right.remove(path)?))).collect();
        let mut blocks = Vec::new();
        while let Some((mut left, mut right)) = parts.pop() {
            // Against a single symbol, comparing costs less than splitting.
            if let [only] = left.as_slice() {
                right.retain(|other| self.holds(only.symbol, other.symbol));
                blocks.extend(block(&left, &right));
            } else if let [only] = right.as_slice() {
                left.retain(|other| self.holds(other.symbol, only.symbol));
                blocks.extend(block(&left, &right));
            } else if !left.is_empty() && !right.is_empty() {
                let (left, right) = (Fork::new(left), Fork::new(right));
                blocks.extend(self.ending(&left, &right));
                parts.extend(self.going_on(&left, &right));
            }
        }
        blocks
    }

    fn holds(self, left: &Symbol, right: &Symbol) -> bool {
        match self {
            Self::Covers => left.covers(right),
            Self::CoveredBy => right.covers(left),
            Self::Names => left.names(right),
            Self::NamedBy => right.names(left),
            Self::Overlaps => left.overlaps(right),
            Self::Competes => left.competes(right),
        }
    }

    fn by_path<'a>(
        self,
        symbols: impl IntoIterator<Item = &'a Symbol>,
    ) -> BTreeMap<&'a Path, Part<'a>> {
        let mut parts = BTreeMap::<_, Part<'a>>::new();
        for symbol in symbols.into_iter().filter(|it| self != Self::Competes || !it.is_imports()) {
            let rest = (!symbol.is_file()).then(|| symbol.name());
            parts.entry(&symbol.path).or_default().push(Cursor { symbol, rest });
        }
        parts
    }

    /// The pairs that are related because one of the two has no further segment.
    fn ending<'l, 'r>(self, left: &Fork<'l>, right: &Fork<'r>) -> Vec<Block<'l, 'r>> {
        let mut blocks = Vec::from_iter(block(&left.ended, &right.ended));
        if matches!(self, Self::Covers | Self::Overlaps | Self::Competes) {
            blocks.extend(block(&left.ended, right.next.values().flatten()));
        }
        if matches!(self, Self::CoveredBy | Self::Overlaps | Self::Competes) {
            blocks.extend(block(left.next.values().flatten(), &right.ended));
        }
        blocks
    }

    /// The parts whose next segments keep them related.
    fn going_on<'l, 'r>(self, left: &Fork<'l>, right: &Fork<'r>) -> Vec<(Part<'l>, Part<'r>)> {
        let mut parts = Vec::new();
        for (&(stem, key), part) in &left.next {
            parts.extend(right.next.get(&(stem, key)).map(|same| (part.clone(), same.clone())));
            if key.is_none() && !matches!(self, Self::CoveredBy | Self::NamedBy) {
                parts.extend(right.keyed(stem).map(|keyed| (part.clone(), keyed)));
            }
        }
        for (&(stem, key), part) in &right.next {
            if key.is_none() && !matches!(self, Self::Covers | Self::Names) {
                parts.extend(left.keyed(stem).map(|keyed| (keyed, part.clone())));
            }
        }
        parts
    }
}

/// A symbol, and the segments of it that are still to be compared. `<file>` starts with none.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    symbol: &'a Symbol,
    rest: Option<&'a str>,
}

type Part<'a> = Vec<Cursor<'a>>;

/// A part, split by the stem and key of the next segment.
#[derive(Default)]
struct Fork<'a> {
    ended: Part<'a>,
    next: BTreeMap<(&'a str, Option<&'a str>), Part<'a>>,
}

impl<'a> Fork<'a> {
    fn new(part: Part<'a>) -> Self {
        let mut fork = Self::default();
        for cursor in part {
            let Some(name) = cursor.rest else {
                fork.ended.push(cursor);
                continue;
            };
            let (segment, rest) = name.split_once('.').map_or((name, None), |(a, b)| (a, Some(b)));
            fork.next.entry(stem_and_key(segment)).or_default().push(Cursor { rest, ..cursor });
        }
        fork
    }

    /// Those whose next segment has this stem and any key, if there are such.
    fn keyed(&self, stem: &str) -> Option<Part<'a>> {
        let parts = self.next.range((stem, Some(""))..).take_while(|((it, _), _)| *it == stem);
        let keyed: Part<'a> = parts.flat_map(|(_, part)| part).copied().collect();
        (!keyed.is_empty()).then_some(keyed)
    }
}

fn block<'p, 'l: 'p, 'r: 'p>(
    left: impl IntoIterator<Item = &'p Cursor<'l>>,
    right: impl IntoIterator<Item = &'p Cursor<'r>>,
) -> Option<Block<'l, 'r>> {
    let mut left = left.into_iter().map(|cursor| cursor.symbol).peekable();
    let mut right = right.into_iter().map(|cursor| cursor.symbol).peekable();
    (left.peek().is_some() && right.peek().is_some()).then(|| (left.collect(), right.collect()))
}
