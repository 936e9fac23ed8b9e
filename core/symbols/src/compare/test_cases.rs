//! The tests that a change removes, adds or switches off.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::{FileDelta, Version};
use crate::TOP;
use crate::outline::{Item, Outline};
use crate::table::Names;

/// More conditions on one test than this count as a single one.
const CONDITIONS_MAX: usize = 256;

/// A test, with enough about it to be recognised in another place.
#[derive(Debug, Clone, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Test {
    /// The name of its symbol.
    pub symbol: String,
    /// Its own bare name.
    pub title: String,
    /// A SHA-256 in hex of its body and of what decides whether it runs, blind to whitespace,
    /// comments and its name. A test has moved only if this is the same.
    pub fingerprint: String,
    /// Whether it is switched off.
    pub skipped: bool,
}

/// Where a test is, and what decides whether it runs.
pub(crate) struct RunningTest {
    pub span: Range<usize>,
    pub title: String,
    /// A hash of each thing that could keep it from running.
    pub conditions: Vec<u128>,
}

/// The tests of a file, in source order.
pub(crate) fn running_tests(outline: &Outline<'_>) -> Vec<RunningTest> {
    const SKIPPED: u128 = 0;
    const UNSEEN_BY_RUNNERS: u128 = 1;
    let version = Version { outline, names: Names::default() };
    let running = |(item, switches): (&Item, Switches)| {
        let hashes = switches.conditions.iter().filter_map(|it| it.first_chunk().copied());
        let conditions = hashes.map(u128::from_le_bytes).chain(switches.skipped.then_some(SKIPPED));
        RunningTest {
            span: item.span(),
            title: item.shape.name.clone(),
            conditions: conditions
                .chain((!outline.syntax.runs_tests).then_some(UNSEEN_BY_RUNNERS))
                .collect(),
        }
    };
    let mut tests: Vec<_> = find(Some(&version)).into_values().flatten().map(running).collect();
    tests.sort_by_key(|test| test.span.start);
    tests
}

/// What a test inherits from the items around it.
#[derive(Clone, Default)]
struct Switches {
    skipped: bool,
    focused: bool,
    /// Hashes, since every test keeps a copy.
    conditions: BTreeSet<[u8; 32]>,
}

impl Switches {
    fn hasher(&self) -> Sha256 {
        self.conditions.iter().fold(Sha256::new(), Sha256::chain_update)
    }
}

/// Tests by symbol and by position among that symbol's tests, since a name can be repeated.
type Found<'a> = BTreeMap<&'a str, Vec<(&'a Item, Switches)>>;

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
        search(version, &version.outline.root, TOP, Switches::default(), &mut found);
    }
    if found.values().flatten().any(|(_, switches)| switches.focused) {
        for (_, switches) in found.values_mut().flatten() {
            switches.skipped |= !switches.focused;
        }
    }
    found
}

fn search<'a>(
    version: &'a Version<'a>,
    item: &'a Item,
    symbol: &'a str,
    mut switches: Switches,
    found: &mut Found<'a>,
) {
    let governing = item.children().iter().filter(|child| child.shape.testing.governs_siblings);
    for testing in governing.chain([item]).map(|item| &item.shape.testing) {
        switches.skipped |= testing.skips;
        switches.focused |= testing.focuses;
        switches
            .conditions
            .extend(testing.conditions.iter().map(|text| <[u8; 32]>::from(Sha256::digest(text))));
    }
    if switches.conditions.len() > CONDITIONS_MAX {
        switches.conditions = BTreeSet::from([switches.hasher().finalize().into()]);
    }
    for child in item.children().iter().filter(|_| item.defines()) {
        search(version, child, version.names.owner(child, symbol), switches.clone(), found);
    }
    if item.shape.testing.body.is_some() {
        found.entry(symbol).or_default().push((item, switches));
    }
}

fn only_in(version: &Version<'_>, found: &Found<'_>, other: &Found<'_>) -> Vec<Test> {
    let mut tests = BTreeMap::new();
    for (symbol, twins) in found {
        for (item, switches) in twins.iter().skip(other.get(symbol).map_or(0, Vec::len)) {
            let body = item.shape.testing.body.clone().unwrap_or_default();
            let syntax = &version.outline.syntax;
            let hasher = switches.hasher().chain_update([u8::from(syntax.runs_tests)]);
            let digest = hasher.chain_update(syntax.essence(&body)).finalize();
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
