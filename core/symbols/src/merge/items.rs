//! The merge of outlines: lists item by item, and everything else by lines.

use std::ops::Range;

use super::align::Located;
use super::draft::Draft;
use super::lines::Grain;
use super::order::{self, Entry};
use super::three::Three;
use super::{imports, layout, lines, spacing};
use crate::Engine;
use crate::languages::{Order, Role};
use crate::outline::{Item, List, Outline};

pub(super) fn merge(engine: Engine, outlines: Three<&Outline<'_>>, grain: Grain) -> Draft {
    let sources = outlines.map(|outline| outline.syntax.source);
    let mut merger = Merger { engine, outlines, sources, grain, draft: Draft::default() };
    merger.content(Some(&outlines.base.root), &outlines.ours.root, &outlines.theirs.root);
    merger.draft
}

struct Merger<'a> {
    outlines: Three<&'a Outline<'a>>,
    sources: Three<&'a str>,
    engine: Engine,
    grain: Grain,
    draft: Draft,
}

/// What becomes of an item.
enum Fate<'a> {
    Merge {
        base: Option<&'a Item>,
        ours: &'a Item,
        theirs: &'a Item,
    },
    Keep(Located<'a>),
    /// One side edited it and the other deleted it.
    Conflict {
        ours: Range<usize>,
        theirs: Range<usize>,
    },
}

impl<'a> Merger<'a> {
    fn resolve(&self, ranges: &Three<Range<usize>>) -> Option<&'a str> {
        let texts = self.sources.zip(ranges.clone()).map(|(source, range)| source.get(range));
        texts.resolve().flatten()
    }

    fn text(&mut self, ranges: Three<Range<usize>>) {
        if let Some(text) = self.resolve(&ranges) {
            return self.draft.push(text);
        }
        // An item starts after its indentation. Without that, a line put above its first line
        // would seem to change that line too.
        let starts = self.sources.zip(ranges.clone()).map(|(source, range)| {
            let before = source.get(..range.start)?.trim_end_matches([' ', '\t']);
            before.ends_with('\n').then_some(before.len()..range.end)
        });
        let whole_lines = starts.transpose();
        if whole_lines.is_some() {
            self.draft.unindent();
        }
        let files = self.outlines.map(|outline| &outline.syntax);
        lines::merge_parsed(
            self.engine,
            files,
            whole_lines.unwrap_or(ranges),
            self.grain,
            &mut self.draft,
        );
    }

    fn content(&mut self, base: Option<&'a Item>, ours: &'a Item, theirs: &'a Item) {
        let part = |range: fn(&Item) -> Range<usize>| Three {
            base: base.map(range).unwrap_or_default(),
            ours: range(ours),
            theirs: range(theirs),
        };
        let whole = part(|item| item.content.clone());
        if let Some(text) = self.resolve(&whole) {
            return self.draft.push(text);
        }
        let lists = Three { base, ours: Some(ours), theirs: Some(theirs) }
            .map(|item| item.and_then(|item| item.list.as_ref()));
        let items = self.sources.zip(lists).map(|(source, list)| -> Vec<_> {
            list.iter().flat_map(|list| &list.items).map(|item| Located { item, source }).collect()
        });
        let items = items.as_ref().map(Vec::as_slice);
        // What suits a class need not suit the interface that the other side made of it.
        if base.is_some_and(|base| base.list.is_some()) && ours.shape.kind != theirs.shape.kind {
            return self.draft.push_conflict(whole.ours, whole.theirs);
        }
        match can_merge_by_items(base.is_some(), lists, items)
            .then(|| order::arrange(items))
            .flatten()
        {
            Some(entries) => {
                self.text(part(Item::head));
                self.list(lists, items, entries);
                self.text(part(Item::tail));
            }
            None => match base.and_then(|base| self.despite_layout(Three { base, ours, theirs })) {
                Some(text) => self.draft.push(text),
                None => self.text(whole),
            },
        }
    }

    /// One side's version of an item, if the other only reformatted it and their lines collide.
    fn despite_layout(&self, items: Three<&Item>) -> Option<&'a str> {
        let Three { base, ours, theirs } = self.outlines.zip(items);
        let (_, (outline, item)) = [(theirs, ours), (ours, theirs)]
            .into_iter()
            .find(|(side, _)| layout::is_same_item(base, *side))?;
        let mut trial = Self { draft: Draft::default(), ..*self };
        trial.text(items.map(|item| item.content.clone()));
        trial.draft.clean().is_none().then(|| outline.text(item.content.clone()))
    }

    fn list(
        &mut self,
        lists: Three<Option<&List>>,
        items: Three<&[Located<'a>]>,
        entries: Vec<Entry>,
    ) {
        let kept: Vec<(Entry, Fate<'a>)> = entries
            .into_iter()
            .filter_map(|entry| Some((entry, fate(self.outlines, items, entry)?)))
            .collect();
        let takes_separator = |entry: Entry| {
            let mut versions = versions(items, entry).into_array().into_iter().flatten();
            versions.any(|located| located.item.takes_separator())
        };
        let separator = lists.ours.and_then(|list| list.separator).unwrap_or_default();
        let last_separated = kept.iter().rposition(|(entry, _)| takes_separator(*entry));
        let ends_with_separator = spacing::ends_with_separator(items);
        let mut previous = None;
        for (index, (entry, fate)) in kept.into_iter().enumerate() {
            self.draft.push(spacing::between(items, previous, entry));
            let is_separated =
                takes_separator(entry) && (Some(index) != last_separated || ends_with_separator);
            self.item(fate, if is_separated { separator } else { "" });
            previous = Some(entry);
        }
        self.draft.push(spacing::closing(self.sources, lists));
    }

    fn item(&mut self, fate: Fate<'a>, separator: &str) {
        match fate {
            Fate::Merge { base, ours, theirs } => {
                self.content(base, ours, theirs);
                self.draft.push(separator);
                self.text(Three {
                    base: base.map(|base| base.trailer.clone()).unwrap_or_default(),
                    ours: ours.trailer.clone(),
                    theirs: theirs.trailer.clone(),
                });
            }
            Fate::Keep(located) => {
                for text in [located.content(), separator, located.trailer()] {
                    self.draft.push(text);
                }
            }
            Fate::Conflict { ours, theirs } => self.draft.push_conflict(ours, theirs),
        }
    }
}

fn can_merge_by_items(
    has_base: bool,
    lists: Three<Option<&List>>,
    items: Three<&[Located<'_>]>,
) -> bool {
    let all = lists.into_array();
    let is_order_free = if has_base {
        all.iter().all(|list| list.is_some_and(|list| list.order != Order::Fixed))
    } else {
        [lists.ours, lists.theirs].iter().all(|list| list.is_some_and(|l| l.order == Order::Open))
    };
    // Text that did not parse is among the statements. It is harmless if neither side touched it.
    let has_same_statements = || {
        let Three { base, ours, theirs } = items.map(|items| {
            let statements = items.iter().filter(|located| located.item.role() == Role::Statement);
            statements.map(|located| located.content()).collect::<Vec<_>>()
        });
        base == ours && base == theirs
    };
    let has_names = (items.into_array().into_iter().flatten())
        .any(|located| !matches!(located.item.role(), Role::Statement | Role::Comment));
    is_order_free
        && has_names
        && (all.iter().flatten().all(|list| !list.has_error) || has_same_statements())
}

fn versions<'a>(items: Three<&[Located<'a>]>, entry: Entry) -> Three<Option<Located<'a>>> {
    items.zip(entry).map(|(items, index)| items.get(index?).copied())
}

/// `None` if the item is deleted.
fn fate<'a>(
    outlines: Three<&Outline<'_>>,
    items: Three<&[Located<'a>]>,
    entry: Entry,
) -> Option<Fate<'a>> {
    let Three { base, ours, theirs } = versions(items, entry);
    if let (Some(ours), Some(theirs)) = (ours, theirs) {
        let base = base.map(|base| base.item);
        return Some(Fate::Merge { base, ours: ours.item, theirs: theirs.item });
    }
    let survivor = ours.or(theirs)?;
    let Some(base) = base else { return Some(Fate::Keep(survivor)) };
    let outline = if ours.is_some() { outlines.ours } else { outlines.theirs };
    if (base.content(), base.trailer()) == (survivor.content(), survivor.trailer())
        || layout::is_same_item((outlines.base, base.item), (outline, survivor.item))
    {
        return None;
    }
    let deleter = if ours.is_some() { items.theirs } else { items.ours };
    if imports::has_only_shrunk(base.item, survivor.item) {
        return None;
    }
    if imports::group_outlives_deletion(base.item, deleter) {
        return Some(Fate::Keep(survivor));
    }
    let span = |side: Option<Located<'_>>| side.map(|side| side.item.span()).unwrap_or_default();
    Some(Fate::Conflict { ours: span(ours), theirs: span(theirs) })
}
