//! Imports as a set, however they are grouped.
//!
//! The merge of lists cannot see that `use a::b` and `use a::{b, c}` overlap. So it keeps too much,
//! and what the merged set does not hold is then taken out of its result.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::align::{Identity, Located, identity};
use super::three::Three;
use crate::languages::Role;
use crate::outline::{Item, Outline};

/// One import, spelled the same in any grouping.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Import<'a> {
    scope: Vec<Identity<'a>>,
    qualifiers: Vec<&'a str>,
    path: String,
}

impl<'a> Import<'a> {
    fn entering(&self, item: &'a Item) -> Self {
        let mut inner = self.clone();
        if item.role() == Role::Import {
            let qualifiers = item.shape.conditions.iter().chain([&item.shape.overload]);
            inner.qualifiers.extend(qualifiers.map(String::as_str).filter(|text| !text.is_empty()));
            inner.path += &item.shape.name;
        } else {
            inner.scope.push(identity(item));
        }
        inner
    }
}

fn visit<'a>(item: &'a Item, outer: &Import<'a>, found: &mut impl FnMut(Import<'a>, &'a Item)) {
    if item.list.is_some() {
        let inner = outer.entering(item);
        if let Some(name) = item.shape.binds.as_ref().filter(|_| item.role() == Role::Import) {
            found(Import { path: format!("{}={name}", inner.path), ..inner.clone() }, item);
        }
        item.children().iter().for_each(|child| visit(child, &inner, found));
    } else if item.role() == Role::Import {
        found(outer.entering(item), item);
    }
}

fn counts<'a>(outline: &'a Outline<'_>) -> BTreeMap<Import<'a>, usize> {
    let mut counts = BTreeMap::new();
    visit(&outline.root, &Import::default(), &mut |import, _| {
        *counts.entry(import).or_default() += 1;
    });
    counts
}

/// The merged set, with how often each import may be written.
fn wanted<'a>(outlines: Three<&'a Outline<'_>>) -> BTreeMap<Import<'a>, usize> {
    let counts = outlines.map(counts);
    let merged = counts.ours.keys().chain(counts.theirs.keys()).map(|import| {
        let count = counts.as_ref().map(|counts| counts.get(import).copied().unwrap_or(0));
        (import.clone(), count.resolve().unwrap_or(count.ours.min(count.theirs)))
    });
    merged.filter(|(_, count)| *count > 0).collect()
}

/// Whether `result` imports exactly the merged set.
pub(super) fn are_merged(outlines: Three<&Outline<'_>>, result: &Outline<'_>) -> bool {
    wanted(outlines) == counts(result)
}

/// Whether the imports whose order counts are in the order of each side that chose one, by adding
/// or moving any. The two may have put the same import in different places.
pub(super) fn are_in_order(outlines: Three<&Outline<'_>>, result: &Outline<'_>) -> bool {
    let Three { base, ours, theirs } = outlines.map(ordered);
    let merged = ordered(result);
    let kept: BTreeSet<_> = merged.iter().collect();
    [ours, theirs].iter().all(|side| {
        is_subsequence(side.iter(), &base)
            || is_subsequence(side.iter().filter(|import| kept.contains(import)), &merged)
    })
}

fn ordered<'a>(outline: &'a Outline<'_>) -> Vec<Import<'a>> {
    let mut imports = Vec::new();
    visit(&outline.root, &Import::default(), &mut |import, item| {
        imports.extend(item.shape.keeps_order.then_some(import));
    });
    imports
}

fn is_subsequence<'a, T: PartialEq + 'a>(
    mut part: impl Iterator<Item = &'a T>,
    whole: &[T],
) -> bool {
    let mut rest = whole.iter();
    part.all(|wanted| rest.any(|found| found == wanted))
}

/// Whether a group of imports lost names and gained none, so that it can go with the rest.
pub(super) fn has_only_shrunk(old: &Item, new: &Item) -> bool {
    let [old_set, new_set] = [old, new].map(|group| {
        let mut set = BTreeSet::new();
        visit(group, &Import::default(), &mut |import, _| set.extend([import]));
        set
    });
    old.role() == Role::Import && new_set.len() < old_set.len() && new_set.is_subset(&old_set)
}

/// Whether a group of imports that one side edited can stay, though the list `deleter` dropped it.
/// It cannot if its names now come from elsewhere or in another way: the module has probably
/// moved, or its visibility changed, and the new names would be left behind.
pub(super) fn group_outlives_deletion(group: &Item, deleter: &[Located<'_>]) -> bool {
    if group.role() != Role::Import || group.list.is_none() {
        return false;
    }
    let mut names = BTreeSet::new();
    visit(group, &Import::default(), &mut |_, item| names.extend(&item.shape.binds));
    let mut has_moved = false;
    for located in deleter.iter().filter(|located| located.item.role() == Role::Import) {
        visit(located.item, &Import::default(), &mut |import, item| {
            let is_alike = import.path.starts_with(&group.shape.name);
            has_moved |= match &item.shape.binds {
                Some(name) => {
                    names.contains(name)
                        && (!is_alike || located.item.shape.overload != group.shape.overload)
                }
                None => is_alike && import.path.ends_with('*'),
            };
        });
    }
    !has_moved
}

/// The text of `result` without the imports that are repeated or that a side removed; `None` if
/// there are none.
pub(super) fn prune(outlines: Three<&Outline<'_>>, result: &Outline<'_>) -> Option<String> {
    let mut allowance = wanted(outlines);
    let mut surplus = BTreeSet::new();
    visit(&result.root, &Import::default(), &mut |import, item| match allowance
        .get_mut(&import)
        .filter(|left| **left > 0)
    {
        Some(left) => *left -= 1,
        None => surplus.extend([item.content.start]),
    });
    if surplus.is_empty() {
        return None;
    }
    let mut cuts = Vec::new();
    cut(&result.root, &surplus, &mut cuts);
    cuts.sort_by_key(|cut| cut.start);
    let mut text = String::new();
    let mut copied = 0;
    for cut in cuts {
        text += result.text(copied..cut.start);
        copied = copied.max(cut.end);
    }
    Some(text + result.text(copied..result.root.content.end))
}

fn is_surplus(item: &Item, surplus: &BTreeSet<usize>) -> bool {
    let is_only_a_group = item.shape.binds.is_none() && !item.children().is_empty();
    item.role() == Role::Import
        && (is_only_a_group || surplus.contains(&item.content.start))
        && item.children().iter().all(|child| is_surplus(child, surplus))
}

fn cut(parent: &Item, surplus: &BTreeSet<usize>, cuts: &mut Vec<Range<usize>>) {
    let items = parent.children();
    let mut last_kept: Option<&Item> = None;
    for (index, item) in items.iter().enumerate() {
        if !is_surplus(item, surplus) {
            cut(item, surplus, cuts);
            last_kept = Some(item);
            continue;
        }
        // Of the gaps on its two sides, keep the one that opens the list or parts two groups.
        match items.get(index + 1) {
            Some(next) if last_kept.is_none() || item.gap.len() > next.gap.len() => {
                cuts.push(item.content.start..next.content.start);
            }
            Some(_) => cuts.push(item.gap.start..item.trailer.end),
            None => {
                let kept_end = last_kept.map_or(item.gap.start, |kept| kept.trailer.end);
                let run = items.iter().rev().take_while(|item| item.gap.start >= kept_end);
                cuts.extend(run.map(|item| item.gap.start..item.trailer.end));
                let separator = last_kept.map(|kept| kept.content.end..kept.trailer.start);
                cuts.extend(separator.filter(|_| !item.has_separator()));
            }
        }
    }
}
