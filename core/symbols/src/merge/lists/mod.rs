//! The merge of prose by its lists. Entries that both sides add are all kept, each under the heading
//! where its author put it.

mod document;
mod layout;

use std::borrow::Cow;
use std::collections::BTreeSet;

use document::{Block, Document, Genre, Kind, Reader};

use super::lines;
use super::sequence::{self, Places};
use super::three::Three;
use crate::Engine;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// With more pairs of changed blocks than this in one list, none is taken for an edit of another.
const COMPARISONS_MAX: usize = 10_000;

/// The merged file, unless `usual`, which another merge gave, has each new entry in the same place.
/// `None` also if the file is no prose, or more than its lists collide.
pub(super) fn merge(path: &str, files: Three<&[u8]>, usual: Option<&[u8]>) -> Option<Vec<u8>> {
    let genre = Genre::of(path)?;
    let newline: &[u8] =
        if files.ours.windows(2).any(|it| it == b"\r\n") { b"\r\n" } else { b"\n" };
    let complete = |file: &[u8]| {
        let text = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
        [text, if text.ends_with(b"\n") { b"" } else { newline }].concat()
    };
    let (texts, mut reader) = (files.map(complete), Reader::new(genre));
    let documents = texts.as_ref().map(|text| reader.read(text));
    let documents = documents.as_ref();
    let entries = documents.map(|it| it.blocks.iter().map(|it| it.words.as_slice()).collect());
    let merger = Merger { documents, genre, entries };
    let root = documents.map(|_| Some(0));

    let (mut text, mut previous) = (Vec::new(), root);
    for (places, block) in merger.children(root)? {
        text.extend([layout::gap(documents, previous, places, newline), &block].concat());
        previous = places;
    }
    text.extend(documents.map(|it| it.end).prefer_ours());
    let mut places_in = |text: &[u8]| merger.places_of_new_entries(&reader.read(text));
    if usual.is_some_and(|usual| places_in(&complete(usual)) == places_in(&text)) {
        return None;
    }
    if files.map(|it| !it.is_empty() && !it.ends_with(b"\n")).prefer_ours() {
        text.truncate(text.strip_suffix(newline).map_or(text.len(), <[u8]>::len));
    }
    let is_marked = files.map(|it| it.starts_with(BYTE_ORDER_MARK)).prefer_ours();
    Some([if is_marked { BYTE_ORDER_MARK } else { b"" }, &text].concat())
}

struct Merger<'a> {
    documents: Three<&'a Document<'a>>,
    genre: Genre,
    /// The words of each block, wherever it is.
    entries: Three<BTreeSet<&'a [u8]>>,
}

/// Blocks in order, each with its text.
type Merged<'a> = Vec<(Places, Cow<'a, [u8]>)>;
type Key<'a> = ((Kind, &'a [u8]), usize);

impl<'a> Merger<'a> {
    fn at(&self, places: Places) -> Three<Option<&'a Block<'a>>> {
        self.documents.zip(places).map(|(document, index)| document.blocks.get(index?))
    }

    /// All that lies inside a block. A side that lacks the block has removed all that it held.
    fn children(&self, parent: Places) -> Option<Merged<'a>> {
        let indexes = self.at(parent).map(|it| it.map_or(&[][..], |it| &it.children));
        let lists = self.documents.zip(indexes).map(|(document, indexes)| {
            indexes.iter().filter_map(|index| document.blocks.get(*index)).collect::<Vec<_>>()
        });
        let keys = self.keys(lists.as_ref());
        let keys = keys.as_ref().map(Vec::as_slice);
        let kinds_added = [keys.ours, keys.theirs].map(|side| {
            let old: BTreeSet<_> = keys.base.iter().collect();
            side.iter().filter(|it| !old.contains(it)).map(|it| it.0.0).collect::<BTreeSet<_>>()
        });
        // What both have removed, they may have rewritten in two ways.
        for block in sequence::gone_from_both(keys).into_iter().filter_map(|it| lists.base.get(it))
        {
            let sides = kinds_added.iter().filter(|it| it.contains(&block.kind)).count();
            if sides == 2 || (sides == 1 && block.kind == Kind::Text) {
                return None;
            }
        }
        let in_document =
            |places: Places| indexes.zip(places).map(|(all, at)| all.get(at?).copied());
        let block =
            |places: Places| self.at(in_document(places)).into_array().into_iter().flatten().next();
        let is_sorted = lists.base.len() > 2
            && lists.as_ref().into_array().iter().all(|list| list.is_sorted_by_key(|it| &it.words));
        let precedes = |theirs, ours| {
            block(theirs).zip(block(ours)).is_some_and(|(theirs, ours)| match theirs.kind {
                Kind::Heading => ours.kind == Kind::Heading && theirs.is_unreleased(),
                // Otherwise it would fall under our heading.
                _ => ours.kind == Kind::Heading || (is_sorted && theirs.words < ours.words),
            })
        };
        let adds_text = |run: &[Places]| {
            run.iter()
                .any(|it| it.base.is_none() && block(*it).is_some_and(|it| it.kind == Kind::Text))
        };
        let mut merged = Merged::new();
        for run in sequence::runs(keys)? {
            if !self.genre.is_changelog && adds_text(&run.ours) && adds_text(&run.theirs) {
                return None;
            }
            for places in run.joined(precedes) {
                merged.extend(self.block(in_document(places))?);
            }
        }
        Some(merged)
    }

    fn block(&self, places: Places) -> Option<Merged<'a>> {
        let (blocks, inside) = (self.at(places), self.children(places)?);
        let text = match blocks.map(|it| it.map(|it| it.text)) {
            Three { base: Some(base), ours: Some(ours), theirs: Some(theirs) } => {
                let texts = Three { base, ours, theirs };
                let by_lines =
                    || Some(Cow::Owned(lines::merge_files(Engine::V2, texts).clean()?.to_vec()));
                texts.resolve().map(Cow::Borrowed).or_else(by_lines)?
            }
            Three { base: Some(base), ours, theirs } => {
                // One side has removed it. It stays only to hold the entries that the other has added.
                let has_text = inside.iter().any(|(it, _)| self.kind_at(*it) == Some(Kind::Text));
                if ours.or(theirs) != Some(base) || (has_text && !self.genre.is_changelog) {
                    return None;
                }
                if inside.is_empty() {
                    return Some(inside);
                }
                base.into()
            }
            Three { base: None, ours, theirs } => {
                // One side has moved it here, as a release does, and the other has removed it.
                let block = blocks.ours.or(blocks.theirs)?;
                let has_it = self.entries.as_ref().map(|it| it.contains(block.words.as_slice()));
                if block.kind == Kind::Entry && has_it.base && has_it.ours != has_it.theirs {
                    return Some(Merged::new());
                }
                ours.or(theirs)?.into()
            }
        };
        Some([(places, text)].into_iter().chain(inside).collect())
    }

    fn kind_at(&self, places: Places) -> Option<Kind> {
        self.at(places).map(|it| Some(it?.kind)).choose()
    }

    /// A block that a side has edited goes by the key that it had.
    fn keys(&self, lists: Three<&Vec<&'a Block<'a>>>) -> Three<Vec<Key<'a>>> {
        let mut keys = lists
            .map(|list| sequence::numbered(list.iter().map(|it| (it.kind, it.words.as_slice()))));
        let old_keys: BTreeSet<Key> = keys.base.iter().copied().collect();
        let sides = [
            (&mut keys.ours, lists.ours, self.documents.ours),
            (&mut keys.theirs, lists.theirs, self.documents.theirs),
        ];
        for (own_keys, list, document) in sides {
            let kept: BTreeSet<Key> = own_keys.iter().copied().collect();
            let mut gone: Vec<_> =
                keys.base.iter().zip(lists.base).filter(|it| !kept.contains(it.0)).collect();
            let new: Vec<_> =
                own_keys.iter_mut().zip(list).filter(|it| !old_keys.contains(it.0)).collect();
            let is_affordable = gone.len() * new.len() <= COMPARISONS_MAX;
            for (key, new) in new.into_iter().filter(|_| is_affordable) {
                let is_edit = |old: &Block| is_edit((self.documents.base, old), (document, new));
                if let Some(index) = gone.iter().position(|(_, old)| is_edit(old)) {
                    *key = *gone.remove(index).0;
                }
            }
        }
        keys
    }

    /// Each entry that the base lacks, with the headings above it.
    fn places_of_new_entries(&self, document: &Document<'_>) -> Vec<Vec<Vec<u8>>> {
        let (mut above, mut places) = (Vec::<&Block>::new(), Vec::new());
        for block in &document.blocks {
            above.retain(|it| it.kind == Kind::Heading && it.rank < block.rank);
            above.push(block);
            if block.kind == Kind::Entry && !self.entries.base.contains(block.words.as_slice()) {
                places.push(above.iter().map(|it| it.words.clone()).collect());
            }
        }
        places.sort();
        places
    }
}

/// A heading is the same if it still heads something that it did. Other blocks are if most of their
/// words are. A release is a new heading, whatever it has taken over.
fn is_edit(old: (&Document<'_>, &Block<'_>), new: (&Document<'_>, &Block<'_>)) -> bool {
    let [before, after] = [old, new].map(|(document, block)| -> BTreeSet<&[u8]> {
        let children = block.children.iter().filter_map(|index| document.blocks.get(*index));
        match block.kind {
            Kind::Heading => children.map(|it| it.words.as_slice()).collect(),
            _ => block.words.split(|byte| *byte == b' ').collect(),
        }
    });
    let common = before.intersection(&after).count();
    old.1.kind == new.1.kind
        && match old.1.kind {
            Kind::Heading => common > 0 && old.1.is_unreleased() == new.1.is_unreleased(),
            _ => 2 * common > before.len().max(after.len()),
        }
}
