//! The whitespace and separators of a merged list, all copied from one of its versions.

use super::align::Located;
use super::order::Entry;
use super::three::Three;
use crate::languages::Role;
use crate::outline::List;

/// The gap before `entry`, which follows `previous` in the merged list.
pub(super) fn between<'a>(
    items: Three<&[Located<'a>]>,
    previous: Option<Entry>,
    entry: Entry,
) -> &'a str {
    let gaps_at = |indices: Entry| {
        items.zip(indices).map(|(items, index)| {
            let located = items.get(index?)?;
            located.source.get(located.item.gap.clone())
        })
    };
    let first = gaps_at(entry.map(|_| Some(0)));
    let Some(previous) = previous else { return first.choose().unwrap_or_default() };
    let after_previous = previous.map(|index| Some(index? + 1));
    let adjacent = entry.zip(after_previous).map(|(index, next)| index.filter(|_| index == next));
    if let Some(gap) = gaps_at(adjacent).choose() {
        return gap;
    }
    let (Some(left), Some(right)) = (any_version(items, previous), any_version(items, entry))
    else {
        return "";
    };
    // The two never were neighbours. The best gap is one that either had with a like neighbour.
    let beside = |indices: Entry, role: Role| {
        let neighbours = items.zip(indices).map(|(items, index)| items.get(index?));
        neighbours.map(|found| found.is_some_and(|located| located.item.role() == role))
    };
    let only = |indices: Entry, wanted| indices.zip(wanted).map(|(at, is)| at.filter(|_| is));
    let before_entry = entry.map(|index| index?.checked_sub(1));
    let own = entry.map(|index| index.filter(|index| *index > 0));
    let alike = [
        only(own, beside(before_entry, left.item.role())),
        only(after_previous, beside(after_previous, right.item.role())),
    ];
    let are_imports = [left, right].iter().all(|located| located.item.role() == Role::Import);
    let others = [own, after_previous].into_iter().filter(|_| !are_imports);
    let gaps = alike.into_iter().chain(others).map(gaps_at).chain([first]);
    let mut gaps = gaps.filter_map(Three::choose).filter(|gap| !gap.is_empty());
    // Whatever followed a comment on its line would become part of it.
    let ends_in_comment = left.item.role() == Role::Comment || !left.trailer().is_empty();
    if ends_in_comment || starts_line(left) {
        let is_crlf = left.source.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        gaps.find(|gap| gap.contains('\n')).unwrap_or(if is_crlf { "\r\n" } else { "\n" })
    } else {
        gaps.next().unwrap_or(" ")
    }
}

fn starts_line(located: Located<'_>) -> bool {
    let before = located.source.get(..located.item.content.start).unwrap_or_default();
    before.trim_end_matches([' ', '\t', '\u{feff}']).chars().next_back().is_none_or(|c| c == '\n')
}

/// The gap after the last item.
pub(super) fn closing<'a>(sources: Three<&'a str>, lists: Three<Option<&List>>) -> &'a str {
    let gaps = sources.zip(lists).map(|(source, list)| source.get(list?.closing_gap()));
    gaps.choose().unwrap_or_default()
}

/// Whether the last item is followed by a separator.
pub(super) fn ends_with_separator(items: Three<&[Located<'_>]>) -> bool {
    let styles = items.map(|items| {
        let last = items.iter().rfind(|located| located.item.takes_separator())?;
        Some(last.item.has_separator())
    });
    styles.choose().unwrap_or(false)
}

/// The version of an item that is likeliest to end in a comment.
fn any_version<'a>(items: Three<&[Located<'a>]>, entry: Entry) -> Option<Located<'a>> {
    let versions = items.zip(entry).map(|(items, index)| items.get(index?).copied());
    versions.into_array().into_iter().flatten().max_by_key(|located| located.trailer().len())
}
