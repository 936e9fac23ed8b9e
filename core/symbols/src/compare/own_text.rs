//! Which symbols' own text differs between two versions.
//!
//! A symbol's own text is a sequence of pieces, in which a child is only a placeholder. Children
//! that came or went are left out of the comparison, with the whitespace on both sides of them.

use std::collections::{BTreeMap, BTreeSet};

use super::Version;
use crate::languages::Role;
use crate::outline::Item;
use crate::{IMPORTS, TOP};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content<'a> {
    Text(&'a str),
    Import(&'a str),
    Definition(&'a str),
    Extension {
        name: &'a str,
        overload: &'a str,
    },
    /// An extension that came or went with the definitions in it.
    Wrapper,
}

struct Piece<'a> {
    /// The separator of the previous item and the whitespace after it.
    lead: (bool, &'a str),
    content: Content<'a>,
}

pub(super) fn edited(old: &Version<'_>, new: &Version<'_>) -> BTreeSet<String> {
    let (before, after) = (Cutter::cut(old, new), Cutter::cut(new, old));
    let shared = old.names.parts.keys().filter(|name| new.names.parts.contains_key(*name));
    let differs = |name: &&str| {
        let [old, new] = [&before, &after].map(|all| all.get(name).map_or(&[][..], Vec::as_slice));
        let (old, new) = (remaining(old, new), remaining(new, old));
        old.len() != new.len() || old.iter().zip(&new).any(|(old, new)| old.differs_from(new))
    };
    shared.map(String::as_str).chain([TOP, IMPORTS]).filter(differs).map(str::to_owned).collect()
}

/// A piece that both versions should have.
struct Remaining<'a> {
    /// `None` where whitespace is not this symbol's to answer for.
    lead: Option<(bool, &'a str)>,
    content: Content<'a>,
}

impl Remaining<'_> {
    fn differs_from(&self, other: &Self) -> bool {
        self.content != other.content || self.lead.zip(other.lead).is_some_and(|(a, b)| a != b)
    }
}

fn remaining<'a>(pieces: &[Piece<'a>], others: &[Piece<'a>]) -> Vec<Remaining<'a>> {
    let mut surplus = BTreeMap::<Content<'_>, isize>::new();
    for (pieces, sign) in [(pieces, 1), (others, -1)] {
        for piece in pieces.iter().filter(|piece| !matches!(piece.content, Content::Text(_))) {
            *surplus.entry(piece.content).or_default() += sign;
        }
    }
    let mut remaining = Vec::<Remaining<'_>>::new();
    let mut follows_hole = false;
    for piece in pieces {
        if piece.content == Content::Wrapper || surplus.get(&piece.content).is_some_and(|n| *n != 0)
        {
            follows_hole = true;
            continue;
        }
        // The order and spacing of imports among themselves belong to `<imports>`.
        let anonymous = Content::Import("");
        let is_import = matches!(piece.content, Content::Import(_));
        let joins_imports = is_import && remaining.last().is_some_and(|p| p.content == anonymous);
        remaining.push(Remaining {
            lead: (!follows_hole && !joins_imports).then_some(piece.lead),
            content: if is_import { anonymous } else { piece.content },
        });
        follows_hole = false;
    }
    remaining
}

struct Cutter<'a> {
    version: &'a Version<'a>,
    other: &'a Version<'a>,
    /// For each symbol and header, how many more extensions this version has than the other.
    extra_extensions: BTreeMap<(&'a str, &'a str), isize>,
    pieces: BTreeMap<&'a str, Vec<Piece<'a>>>,
}

impl<'a> Cutter<'a> {
    fn cut(version: &'a Version<'a>, other: &'a Version<'a>) -> BTreeMap<&'a str, Vec<Piece<'a>>> {
        let mut extra_extensions = BTreeMap::new();
        for (version, sign) in [(version, 1), (other, -1)] {
            for (name, parts) in &version.names.parts {
                for part in parts.iter().filter(|part| part.role() == Role::Extension) {
                    let header = version.outline.text(part.head());
                    *extra_extensions.entry((name.as_str(), header)).or_default() += sign;
                }
            }
        }
        let mut cutter = Self { version, other, extra_extensions, pieces: BTreeMap::new() };
        cutter.item(&version.outline.root, TOP, (false, ""));
        cutter.pieces
    }

    fn push(&mut self, name: &'a str, lead: (bool, &'a str), content: Content<'a>) {
        self.pieces.entry(name).or_default().push(Piece { lead, content });
    }

    fn item(&mut self, item: &'a Item, name: &'a str, lead: (bool, &'a str)) {
        let outline = self.version.outline;
        self.push(name, lead, Content::Text(outline.text(item.head())));
        if let Some(list) = &item.list {
            let mut previous: Option<&Item> = None;
            for child in &list.items {
                self.child(child, previous, name);
                previous = Some(child);
            }
            let separated = previous.is_some_and(Item::has_separator);
            let lead = (separated, outline.text(list.closing_gap()));
            self.push(name, lead, Content::Text(outline.text(item.tail())));
        }
        self.push(name, (false, ""), Content::Text(outline.text(item.trailer.clone())));
    }

    fn child(&mut self, child: &'a Item, previous: Option<&Item>, enclosing: &'a str) {
        let outline = self.version.outline;
        let lead = (previous.is_some_and(Item::has_separator), outline.text(child.gap.clone()));
        let name = self.version.names.owner(child, enclosing);
        let placeholder = match child.role() {
            Role::Import => {
                let text = outline.text(child.span());
                let joined = previous.is_some_and(|item| item.role() == Role::Import);
                self.push(IMPORTS, (false, ""), Content::Text(enclosing));
                self.push(IMPORTS, if joined { lead } else { (false, "") }, Content::Text(text));
                return self.push(enclosing, lead, Content::Import(text));
            }
            _ if name == enclosing => return self.item(child, enclosing, lead),
            Role::Extension if self.is_wrapper(child, name) => {
                return self.push(enclosing, lead, Content::Wrapper);
            }
            Role::Extension => Content::Extension { name, overload: &child.shape.overload },
            _ => Content::Definition(name),
        };
        self.push(enclosing, lead, placeholder);
        self.item(child, name, (false, ""));
    }

    /// Whether an extension exists only to hold definitions that the other version lacks, so
    /// that a new trait implementation is its new methods and no edit of the type.
    fn is_wrapper(&self, extension: &Item, name: &str) -> bool {
        let header = self.version.outline.text(extension.head());
        let is_unshared = |child: &Item| {
            child.role() == Role::Definition
                && !self.other.names.parts.contains_key(self.version.names.owner(child, name))
        };
        let mut code = extension.children().iter().filter(|child| child.role() != Role::Comment);
        self.extra_extensions.get(&(name, header)).is_some_and(|extra| *extra > 0)
            && code.clone().next().is_some()
            && code.all(is_unshared)
    }
}
