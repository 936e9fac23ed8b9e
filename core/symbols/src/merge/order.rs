//! The order of the items in a merged list.

use std::collections::{BTreeMap, BTreeSet};

use super::align::{self, Located};
use super::three::Three;
use crate::languages::Role;

/// One item's index in each version of its list.
pub(super) type Entry = Three<Option<usize>>;

/// Every item that either side has, in merged order; `None` if the sides disagree on the order,
/// or on what takes the place of an item.
pub(super) fn arrange(lists: Three<&[Located<'_>]>) -> Option<Vec<Entry>> {
    let ids = identify(lists);
    let positions = ids.as_ref().map(|ids| -> BTreeMap<usize, usize> {
        ids.iter().enumerate().map(|(index, id)| (*id, index)).collect()
    });
    let entry = |id: usize| positions.as_ref().map(|positions| positions.get(&id).copied());
    let shape = |id: usize| {
        let found = lists.zip(entry(id)).map(|(list, index)| list.get(index?));
        found.into_array().into_iter().flatten().next().map(|located| &located.item.shape)
    };
    let role = |id: usize| shape(id).map(|shape| shape.role);
    let is_anchor = |id: &usize| entry(*id).transpose().is_some();
    let anchors = ids.as_ref().map(|ids| ids.iter().copied().filter(is_anchor).collect::<Vec<_>>());
    // Whatever not all three versions have goes after the last item before it that they all have.
    let runs = ids.as_ref().map(|ids| {
        let mut runs = BTreeMap::<Option<usize>, Vec<usize>>::new();
        let mut anchor = None;
        for id in ids {
            if is_anchor(id) {
                anchor = Some(*id);
            } else {
                runs.entry(anchor).or_default().push(*id);
            }
        }
        runs
    });

    let floats = |id| shape(id).is_some_and(|s| s.role == Role::Import && !s.keeps_order);
    let anchors = reorder(anchors, floats)?;
    let mut merged = Vec::new();
    for anchor in [None].into_iter().chain(anchors.into_iter().map(Some)) {
        let run = runs.as_ref().map(|runs| runs.get(&anchor).map_or(&[][..], Vec::as_slice));
        // If both removed an item and one put another there, that may be a rename.
        let held_by = |count: usize| {
            move |id: &&usize| entry(**id).into_array().iter().flatten().count() == count
        };
        let removed: BTreeSet<_> = run.base.iter().filter(held_by(1)).map(|id| role(*id)).collect();
        let mut arrived = run.ours.iter().chain(run.theirs).filter(held_by(1)).map(|id| role(*id));
        if arrived.any(|role| role != Some(Role::Import) && removed.contains(&role)) {
            return None;
        }
        // Two new descriptions of one file, or two sets of switches for it, do not add up.
        let adds_prologue = |run: &[usize]| {
            run.iter().filter(held_by(1)).any(|id| role(*id) == Some(Role::Prologue))
        };
        if adds_prologue(run.ours) && adds_prologue(run.theirs) {
            return None;
        }
        merged.extend(anchor);
        // Prologues and imports stay ahead of the other side's code.
        let rank = |id| shape(id).map(|shape| (shape.role.min(Role::Definition), shape.stays_last));
        interleave(run, |id| entry(id).ours.is_some(), rank, &mut merged);
    }
    Some(merged.into_iter().map(entry).collect())
}

/// The merged order of ids that every version has. Most imports are a set, so only where they stand
/// among other items can conflict, and not their order among themselves.
fn reorder(orders: Three<Vec<usize>>, is_import: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
    let orders = orders.as_ref().map(|ids| ids.iter().copied());
    let imports = orders.clone().map(|ids| ids.filter(|id| is_import(*id)).collect::<Vec<_>>());
    let others = orders.map(|ids| ids.map(|id| (!is_import(id)).then_some(id)).collect::<Vec<_>>());
    let mut imports = imports.prefer_ours().into_iter();
    others.resolve()?.into_iter().map(|other| other.or_else(|| imports.next())).collect()
}

/// Gives each item of each list an id that its other versions share.
fn identify(lists: Three<&[Located<'_>]>) -> Three<Vec<usize>> {
    let [mut ours, mut theirs] =
        [lists.ours, lists.theirs].map(|side| align::with_base(lists.base, side));
    let (our_indices, our_additions) = unpaired(lists.ours, &ours);
    let (their_indices, their_additions) = unpaired(lists.theirs, &theirs);
    let our_id = |index: usize| lists.base.len() + index;
    ours.extend(our_indices.iter().map(|index| (*index, our_id(*index))));
    let shared = align::additions(&our_additions, &their_additions);
    for (nth, index) in their_indices.into_iter().enumerate() {
        let twin = shared.get(&nth).and_then(|nth| our_indices.get(*nth));
        theirs.insert(index, our_id(twin.copied().unwrap_or(lists.ours.len() + index)));
    }
    Three {
        base: (0..lists.base.len()).collect(),
        ours: ours.into_values().collect(),
        theirs: theirs.into_values().collect(),
    }
}

fn unpaired<'a>(
    list: &[Located<'a>],
    pairs: &BTreeMap<usize, usize>,
) -> (Vec<usize>, Vec<Located<'a>>) {
    list.iter().copied().enumerate().filter(|(index, _)| !pairs.contains_key(index)).unzip()
}

/// Appends both sides' runs: ours first, but keeping each side's order around what both added.
fn interleave<R: Ord>(
    run: Three<&[usize]>,
    is_ours: impl Fn(usize) -> bool,
    rank: impl Fn(usize) -> R,
    merged: &mut Vec<usize>,
) {
    let their_positions: BTreeMap<usize, usize> =
        run.theirs.iter().enumerate().map(|(position, id)| (*id, position)).collect();
    let mut theirs =
        run.theirs.iter().copied().enumerate().filter(|(_, id)| !is_ours(*id)).peekable();
    for &id in run.ours {
        let precedes = |(position, other): &(usize, usize)| match their_positions.get(&id) {
            Some(shared) => position < shared,
            None => rank(*other) < rank(id),
        };
        while let Some((_, other)) = theirs.next_if(precedes) {
            merged.push(other);
        }
        merged.push(id);
    }
    merged.extend(theirs.map(|(_, id)| id));
}
