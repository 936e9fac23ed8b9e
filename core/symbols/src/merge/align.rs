//! Which items of two lists are the same item.

use std::collections::{BTreeMap, BTreeSet};

use crate::languages::{Order, Role};
use crate::outline::Item;

/// What an item is called, as opposed to what it says.
pub(super) type Identity<'a> = (Role, &'a [String], &'a str, &'a str, &'a [String], bool);

pub(super) fn identity(item: &Item) -> Identity<'_> {
    let shape = &item.shape;
    let name = if is_group(item) { shape.kind } else { &shape.name };
    (shape.role, &shape.owner, name, &shape.overload, &shape.conditions, shape.is_prototype)
}

/// Whether an item only brackets others, as `const (…)` does in Go.
fn is_group(item: &Item) -> bool {
    item.role() == Role::Extension && item.shape.name.is_empty()
}

/// An item and the text of its file.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    pub item: &'a Item,
    pub source: &'a str,
}

impl<'a> Located<'a> {
    pub fn content(self) -> &'a str {
        self.source.get(self.item.content.clone()).unwrap_or_default()
    }

    pub fn trailer(self) -> &'a str {
        self.source.get(self.item.trailer.clone()).unwrap_or_default()
    }

    fn identity(self) -> Option<Identity<'a>> {
        let is_named = !matches!(self.item.role(), Role::Statement | Role::Comment);
        is_named.then(|| identity(self.item))
    }
}

/// For indices of `side`, the index in `base` of the item that it is a version of.
pub(super) fn with_base(base: &[Located<'_>], side: &[Located<'_>]) -> BTreeMap<usize, usize> {
    let mut pairs = by_name(base, side);
    // What is left is paired only if it stayed in place: after the same paired neighbour.
    let paired: BTreeSet<usize> = pairs.0.values().copied().collect();
    let base_places = places(base.len(), |index| paired.contains(&index).then_some(index));
    let side_places = places(side.len(), |index| pairs.0.get(&index).copied());
    let loose = |items: &[Located<'_>], places: &[Option<usize>]| -> Vec<_> {
        let key = |(located, place): (&Located<'_>, &Option<usize>)| {
            let shape = &located.item.shape;
            // The overload of an extension says what its members mean.
            let overload = (shape.role == Role::Extension).then(|| shape.overload.clone());
            let key = (
                *place,
                shape.role,
                shape.owner.clone(),
                identity(located.item).2.to_owned(),
                overload,
                shape.is_prototype,
            );
            (shape.role != Role::Import).then_some(key)
        };
        items.iter().zip(places).map(key).collect()
    };
    pairs.pair(loose(base, &base_places), loose(side, &side_places), |old, new| old == new);
    pairs.0
}

/// For indices of `theirs`, the index in `ours` of the same addition.
pub(super) fn additions(ours: &[Located<'_>], theirs: &[Located<'_>]) -> BTreeMap<usize, usize> {
    let mut pairs = by_name(ours, theirs).0;
    // Two new groups that cannot be joined are two additions. What both hold is then a duplicate.
    pairs.retain(|their_index, our_index| {
        let (Some(ours), Some(theirs)) = (ours.get(*our_index), theirs.get(*their_index)) else {
            return false;
        };
        let is_open = ours.item.list.as_ref().is_some_and(|list| list.order == Order::Open);
        !is_group(ours.item) || is_open || ours.content() == theirs.content()
    });
    pairs
}

fn by_name<'a>(left: &[Located<'a>], right: &[Located<'a>]) -> Pairs {
    let mut pairs = Pairs(BTreeMap::new());
    let unique = |left, right| left == 1 && right == 1;
    pairs.pair_by(left, right, |item| Some(item.content()), |_, _| true);
    // Several blocks of one name, such as `impl` blocks, are told apart by their members.
    for end in [<[Item]>::first, <[Item]>::last] {
        let key = |located: Located<'a>| {
            Some((located.identity()?, identity(end(located.item.children())?)))
        };
        pairs.pair_by(left, right, key, unique);
    }
    pairs.pair_by(left, right, Located::identity, unique);
    pairs
}

/// For each index, the last anchor at or before it.
fn places(count: usize, anchor: impl Fn(usize) -> Option<usize>) -> Vec<Option<usize>> {
    let mut place = None;
    let advance = |index| {
        place = anchor(index).or(place);
        place
    };
    (0..count).map(advance).collect()
}

/// Indices on the right, and their partners on the left.
struct Pairs(BTreeMap<usize, usize>);

impl Pairs {
    fn pair_by<'a, K: Ord>(
        &mut self,
        left: &[Located<'a>],
        right: &[Located<'a>],
        key: impl Fn(Located<'a>) -> Option<K>,
        accepts: impl Fn(usize, usize) -> bool,
    ) {
        let [left, right] = [left, right].map(|items| items.iter().copied().map(&key).collect());
        self.pair(left, right, accepts);
    }

    /// Pairs unpaired items of equal key in order, if `accepts` how many each list has.
    fn pair<K: Ord>(
        &mut self,
        left: Vec<Option<K>>,
        right: Vec<Option<K>>,
        accepts: impl Fn(usize, usize) -> bool,
    ) {
        let taken: BTreeSet<usize> = self.0.values().copied().collect();
        let mut groups = BTreeMap::<K, (Vec<usize>, Vec<usize>)>::new();
        for (index, key) in left.into_iter().enumerate() {
            if let Some(key) = key.filter(|_| !taken.contains(&index)) {
                groups.entry(key).or_default().0.push(index);
            }
        }
        for (index, key) in right.into_iter().enumerate() {
            if let Some(key) = key.filter(|_| !self.0.contains_key(&index)) {
                groups.entry(key).or_default().1.push(index);
            }
        }
        for (left, right) in groups.into_values() {
            if accepts(left.len(), right.len()) {
                self.0.extend(right.into_iter().zip(left));
            }
        }
    }
}
