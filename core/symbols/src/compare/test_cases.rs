//! The tests that a change removes, adds or switches off.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::{FileDelta, Version};
use crate::TOP;
use crate::languages::Role;
use crate::outline::Item;

/// A test, with enough about it to be recognised in another place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Test {
    /// The name of its symbol.
    pub symbol: String,
    /// Its own bare name.
    pub title: String,
    /// A SHA-256 of its body in hex, blind to whitespace, comments and its name.
    pub fingerprint: String,
    /// Whether it is switched off.
    pub skipped: bool,
}

/// What a test inherits from the items around it.
#[derive(Clone, Default)]
struct Switches<'a> {
    skipped: bool,
    conditions: BTreeSet<&'a str>,
}

/// Tests by symbol and by position among that symbol's tests, since a name can be repeated.
type Found<'a> = BTreeMap<&'a str, Vec<(&'a Item, Switches<'a>)>>;

pub(super) fn compare(old: Option<&Version<'_>>, new: Option<&Version<'_>>, delta: &mut FileDelta) {
    let (before, after) = (find(old), find(new));
    delta.tests_removed = old.map(|old| only_in(old, &before, &after)).unwrap_or_default();
    delta.tests_added = new.map(|new| only_in(new, &after, &before)).unwrap_or_default();
    for (symbol, tests) in &before {
        let mut pairs = tests.iter().zip(after.get(symbol).into_iter().flatten());
        if pairs.any(|((_, old), (_, new))| {
            !old.skipped && (new.skipped || !new.conditions.is_subset(&old.conditions))
        }) {
            delta.tests_skipped.insert((*symbol).to_owned());
        }
    }
}

fn find<'a>(version: Option<&'a Version<'a>>) -> Found<'a> {
    let mut found = Found::new();
    if let Some(version) = version {
        search(version, &version.outline.root, Switches::default(), &mut found);
    }
    found
}

fn search<'a>(
    version: &'a Version<'a>,
    item: &'a Item,
    mut switches: Switches<'a>,
    found: &mut Found<'a>,
) {
    let prologue = item.children().iter().filter(|child| child.role() == Role::Prologue);
    for shape in prologue.chain([item]).map(|item| &item.shape) {
        switches.skipped |= shape.skips_tests;
        if shape.restricts_tests {
            switches.conditions.extend(shape.conditions.iter().map(String::as_str));
        }
    }
    for child in item.children().iter().filter(|child| child.defines()) {
        search(version, child, switches.clone(), found);
    }
    if item.shape.test_body.is_some() {
        found.entry(version.names.owner(item, TOP)).or_default().push((item, switches));
    }
}

fn only_in(version: &Version<'_>, found: &Found<'_>, other: &Found<'_>) -> Vec<Test> {
    let mut tests = BTreeMap::new();
    for (symbol, twins) in found {
        for (item, switches) in twins.iter().skip(other.get(symbol).map_or(0, Vec::len)) {
            let body = item.shape.test_body.clone().unwrap_or_default();
            let digest = Sha256::digest(version.outline.syntax.essence(&body));
            let test = Test {
                symbol: (*symbol).to_owned(),
                title: item.shape.name.clone(),
                fingerprint: digest.iter().map(|byte| format!("{byte:02x}")).collect(),
                skipped: switches.skipped,
            };
            tests.insert(item.content.start, test);
        }
    }
    tests.into_values().collect()
}
