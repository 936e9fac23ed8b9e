//! The blank lines between merged blocks, all copied from one of the versions.

use super::document::{Block, Document, Kind};
use crate::merge::sequence::Places;
use crate::merge::three::Three;

/// The gap before the block at `places`, which now follows the one at `previous`.
pub(super) fn gap<'a>(
    documents: Three<&Document<'a>>,
    previous: Places,
    places: Places,
    newline: &'a [u8],
) -> &'a [u8] {
    let blocks = |places: Places| documents.zip(places).map(|(it, index)| it.blocks.get(index?));
    let (before, after) = (previous.map(|it| Some(it? + 1)), places.map(|it| it?.checked_sub(1)));
    let adjacent = places.zip(before).map(|(index, next)| index.filter(|_| index == next));
    if let Some(gap) = blocks(adjacent).map(|it| Some(it?.gap)).choose() {
        return gap;
    }
    let sort = |block: &Block| (block.kind, block.rank);
    let [left, right] = [previous, places].map(|it| blocks(it).map(|it| it.map(sort)).choose());
    // The two never were neighbours. The best gap is one that either had with a like neighbour.
    let own = [blocks(after).zip(blocks(places)), blocks(previous).zip(blocks(before))];
    let own = own.into_iter().flat_map(Three::into_array).filter_map(|(a, b)| a.zip(b));
    let all = documents.into_array().into_iter();
    let mut pairs = own.chain(all.flat_map(|it| it.blocks.iter().zip(it.blocks.iter().skip(1))));
    match (pairs.find(|(a, b)| (Some(sort(a)), Some(sort(b))) == (left, right)), left, right) {
        (Some((_, block)), ..) => block.gap,
        (_, Some((Kind::Entry, _)), Some((Kind::Entry, _))) | (_, Some((_, 0)), _) => b"",
        _ => newline,
    }
}
