//! Items grouped into symbols, and the symbols' names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::languages::Role;
use crate::outline::{Item, Outline, trimmed};
use crate::{FILE, IMPORTS, TOP};

pub(crate) struct Table<'a> {
    pub outline: &'a Outline<'a>,
    pub top: Scope<'a>,
}

/// The definitions directly inside one symbol, by name and then by key.
pub(crate) type Scope<'a> = BTreeMap<String, BTreeMap<String, Definition<'a>>>;

#[derive(Default)]
pub(crate) struct Definition<'a> {
    /// Empty for the owner of a method when the file holds nothing else of it.
    pub parts: Vec<&'a Item>,
    pub scope: Scope<'a>,
}

/// The definitions of one version of a file under their full names.
#[derive(Default)]
pub(crate) struct Names<'a> {
    pub parts: BTreeMap<String, Vec<&'a Item>>,
    by_offset: BTreeMap<usize, String>,
}

impl<'a> Table<'a> {
    pub fn new(outline: &'a Outline<'a>) -> Self {
        let mut top = Scope::new();
        collect(outline.root.children(), &[], &mut top);
        Self { outline, top }
    }

    fn names(&self) -> Names<'_> {
        Names::of_pair(&self.top, &Scope::new()).0
    }

    /// Each symbol's name, kind and bytes from its first part to its last, in source order.
    pub fn extents(&self) -> Vec<(String, &'static str, Range<usize>)> {
        let source = self.outline.syntax.source;
        if self.top.is_empty() {
            return vec![(FILE.to_owned(), "file", 0..source.len())];
        }
        let mut extents = BTreeMap::<String, (&'static str, Range<usize>)>::new();
        let mut extend = |name: &str, kind, range: Range<usize>| {
            let (_, known) = extents.entry(name.to_owned()).or_insert((kind, range.clone()));
            *known = known.start.min(range.start)..known.end.max(range.end);
        };
        for (name, parts) in self.names().parts {
            parts.iter().for_each(|part| extend(&name, part.shape.kind, part.span()));
        }
        for (range, name) in self.partition() {
            let range = trimmed(source, range);
            match name.as_str() {
                TOP if !range.is_empty() => extend(TOP, "top", range),
                IMPORTS => extend(IMPORTS, "imports", range),
                _ => {}
            }
        }
        let mut extents: Vec<_> =
            extents.into_iter().map(|(name, (kind, range))| (name, kind, range)).collect();
        extents.sort_by_key(|(_, _, range)| range.start);
        extents
    }

    pub fn partition(&self) -> Vec<(Range<usize>, String)> {
        if self.top.is_empty() {
            return vec![(self.outline.root.span(), FILE.to_owned())];
        }
        let mut ranges = Vec::new();
        self.names().partition(&self.outline.root, TOP, &mut ranges);
        ranges.retain(|(range, _)| !range.is_empty());
        ranges
    }

    pub fn references(&self) -> BTreeMap<String, BTreeSet<String>> {
        let partition = self.partition();
        let mut counts = BTreeMap::<&str, BTreeMap<&str, usize>>::new();
        for (offset, identifier) in self.outline.syntax.identifiers() {
            let index = partition.partition_point(|(range, _)| range.end <= offset);
            if let Some((_, name)) = partition.get(index) {
                *counts.entry(name).or_default().entry(identifier).or_default() += 1;
            }
        }
        // Declaring a name is not a use of it.
        for (name, parts) in self.names().parts {
            for part in parts.iter().filter(|part| part.role() == Role::Definition) {
                let own = counts.get_mut(name.as_str());
                if let Some(count) = own.and_then(|own| own.get_mut(part.shape.name.as_str())) {
                    *count = count.saturating_sub(1);
                }
            }
        }
        let used_by = |name: &str| {
            let used = counts.get(name).into_iter().flatten().filter(|(_, count)| **count > 0);
            used.map(|(identifier, _)| (*identifier).to_owned()).collect()
        };
        self.extents().into_iter().map(|(name, ..)| (name.clone(), used_by(&name))).collect()
    }
}

/// Adds `items` to `scope`. `inherited` is the key of the extensions around them.
fn collect<'a>(items: &'a [Item], inherited: &[&'a str], scope: &mut Scope<'a>) {
    let key_of = |item: &'a Item| -> Vec<&'a str> {
        let own = [&item.shape.overload].into_iter().chain(&item.shape.conditions);
        let own = own.map(String::as_str).filter(|part| !part.is_empty());
        let own = own.map(|part| {
            part.strip_prefix('(').and_then(|list| list.strip_suffix(')')).unwrap_or(part)
        });
        inherited.iter().copied().chain(own).collect()
    };
    // What extends a type looks for it, and may be written above it.
    let mut items: Vec<&Item> = items.iter().filter(|item| item.defines()).collect();
    items.sort_by_key(|item| item.shape.owner.len() + usize::from(item.role() == Role::Extension));
    for item in items {
        let shape = &item.shape;
        let key = key_of(item);
        if item.role() == Role::Extension && shape.name.is_empty() {
            collect(item.children(), &key, scope);
        } else if item.role() == Role::Extension {
            let definition = extended(owner_scope(scope, &shape.owner), &shape.name);
            definition.parts.push(item);
            collect(item.children(), &key, &mut definition.scope);
        } else {
            let scope = owner_scope(scope, &shape.owner);
            let key = if key.is_empty() { shape.kind.to_owned() } else { key.join("+") };
            let twins = scope.entry(escape_name(&shape.name)).or_default();
            let definition = twins.entry(escape(&key)).or_default();
            definition.parts.push(item);
            collect(item.children(), &[], &mut definition.scope);
        }
    }
}

fn owner_scope<'s, 'a>(scope: &'s mut Scope<'a>, owner: &[String]) -> &'s mut Scope<'a> {
    owner.iter().fold(scope, |scope, name| &mut extended(scope, name).scope)
}

/// The type called `name`, or a stand-in if the file has none or several.
fn extended<'s, 'a>(scope: &'s mut Scope<'a>, name: &str) -> &'s mut Definition<'a> {
    let twins = scope.entry(escape_name(name)).or_default();
    let only = twins.keys().next().filter(|_| twins.len() == 1).cloned();
    twins.entry(only.unwrap_or_else(|| "impl".to_owned())).or_default()
}

/// A grammar that recovers from an error makes up a name of no bytes, and an id needs one.
fn escape_name(name: &str) -> String {
    escape(if name.is_empty() { "\0" } else { name })
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let is_leading_bracket = character == '<' && escaped.is_empty();
        if is_leading_bracket || character.is_control() || "%.()#".contains(character) {
            let mut buffer = [0; 4];
            let bytes = character.encode_utf8(&mut buffer).bytes();
            escaped.extend(bytes.map(|byte| format!("%{byte:02X}")));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

impl<'a> Names<'a> {
    /// Names two versions of a file so that a definition has the same name in both.
    pub fn of_pair(old: &Scope<'a>, new: &Scope<'a>) -> (Self, Self) {
        let mut names = (Self::default(), Self::default());
        name_scopes("", Some(old), Some(new), &mut names);
        names
    }

    fn insert(&mut self, name: &str, definition: &Definition<'a>) {
        for part in &definition.parts {
            self.by_offset.insert(part.content.start, name.to_owned());
        }
        if !definition.parts.is_empty() {
            self.parts.insert(name.to_owned(), definition.parts.clone());
        }
    }

    /// The symbol that owns the text of `item`, which lies inside the symbol `enclosing`.
    pub fn owner<'n>(&'n self, item: &Item, enclosing: &'n str) -> &'n str {
        match item.role() {
            Role::Import => IMPORTS,
            _ => self.by_offset.get(&item.content.start).map_or(enclosing, String::as_str),
        }
    }

    fn partition(&self, item: &Item, name: &str, ranges: &mut Vec<(Range<usize>, String)>) {
        let mut start = item.content.start;
        for child in item.children().iter().filter(|_| item.defines()) {
            ranges.push((start..child.content.start, name.to_owned()));
            self.partition(child, self.owner(child, name), ranges);
            start = child.trailer.end;
        }
        ranges.push((start..item.trailer.end, name.to_owned()));
    }
}

fn name_scopes<'a>(
    prefix: &str,
    old: Option<&Scope<'a>>,
    new: Option<&Scope<'a>>,
    names: &mut (Names<'a>, Names<'a>),
) {
    let none = BTreeMap::new();
    let bare_names: BTreeSet<&String> = old.into_iter().chain(new).flat_map(Scope::keys).collect();
    for bare in bare_names {
        let old = old.and_then(|scope| scope.get(bare)).unwrap_or(&none);
        let new = new.and_then(|scope| scope.get(bare)).unwrap_or(&none);
        let mut pairs: Vec<_> =
            old.iter().map(|(key, twin)| (key, Some(twin), new.get(key))).collect();
        let arrived: Vec<_> = new.iter().filter(|(key, _)| !old.contains_key(*key)).collect();
        let mut left: Vec<_> = pairs.iter_mut().filter(|pair| pair.2.is_none()).collect();
        match (left.as_mut_slice(), arrived.as_slice()) {
            // Its key changed. It keeps the old one, under which it may be leased.
            ([pair], [(_, twin)]) => pair.2 = Some(twin),
            _ => pairs.extend(arrived.into_iter().map(|(key, twin)| (key, None, Some(twin)))),
        }
        let is_ambiguous = pairs.len() > 1;
        for (key, old, new) in pairs {
            let key = if is_ambiguous { format!("({key})") } else { String::new() };
            let name = format!("{prefix}{bare}{key}");
            old.into_iter().for_each(|definition| names.0.insert(&name, definition));
            new.into_iter().for_each(|definition| names.1.insert(&name, definition));
            let (old, new) = (old.map(|old| &old.scope), new.map(|new| &new.scope));
            name_scopes(&format!("{name}."), old, new, names);
        }
    }
}
