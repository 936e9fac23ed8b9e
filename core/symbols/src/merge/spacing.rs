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
    let Some(previous) = previous else { return choose(first).unwrap_or_default() };
    let after_previous = previous.map(|index| Some(index? + 1));
    let adjacent = entry.zip(after_previous).map(|(index, next)| index.filter(|_| index == next));
    if let Some(gap) = choose(gaps_at(adjacent)) {
        return gap;
    }
    let own = choose(gaps_at(entry.map(|index| index.filter(|index| *index > 0))));
    let candidates = [own, choose(gaps_at(after_previous)), choose(first)];
    let mut candidates = candidates.into_iter().flatten().filter(|gap| !gap.is_empty());
    let Some(before) = any_version(items, previous) else { return "" };
    let is_inline = before.item.role() != Role::Comment && before.trailer().is_empty();
    let newline = if before.source.contains("\r\n") { "\r\n" } else { "\n" };
    match before.item.role() {
        // Whatever followed a comment on its line would become part of it.
        Role::Import | Role::Member if is_inline && !is_statement_like(before) => {
            candidates.next().unwrap_or(" ")
        }
        _ => candidates.find(|gap| gap.contains('\n')).unwrap_or(newline),
    }
}

/// Whether an item starts its line, so that its list is written one item to a line.
fn is_statement_like(located: Located<'_>) -> bool {
    let before = located.source.get(..located.item.content.start).unwrap_or_default();
    before.trim_end_matches([' ', '\t', '\u{feff}']).chars().next_back().is_none_or(|c| c == '\n')
}

/// The gap after the last item.
pub(super) fn closing<'a>(sources: Three<&'a str>, lists: Three<Option<&List>>) -> &'a str {
    let gaps = sources.zip(lists).map(|(source, list)| source.get(list?.closing_gap()));
    choose(gaps).unwrap_or_default()
}

/// Whether the last item is followed by a separator.
pub(super) fn ends_with_separator(items: Three<&[Located<'_>]>) -> bool {
    let styles = items.map(|items| {
        let last = items.iter().rfind(|located| located.item.role() != Role::Comment)?;
        Some(last.item.has_separator())
    });
    choose(styles).unwrap_or(false)
}

fn any_version<'a>(items: Three<&[Located<'a>]>, entry: Entry) -> Option<Located<'a>> {
    let versions = items.zip(entry).map(|(items, index)| items.get(index?).copied());
    versions.into_array().into_iter().flatten().max_by_key(|located| located.trailer().len())
}

/// The merged value among the versions that have one.
fn choose<T: Copy + PartialEq>(values: Three<Option<T>>) -> Option<T> {
    values.transpose().map(Three::prefer_ours).or(values.ours).or(values.theirs).or(values.base)
}
