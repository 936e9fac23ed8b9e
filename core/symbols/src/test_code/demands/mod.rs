//! Whether the new tests still demand all that the old ones did.
//!
//! Each statement of a test is a demand, since any of them can fail. A demand is what the statement
//! says once variables, helpers, fixtures and rows are written out, with the guards that it stands
//! under. It is kept if some new test, in any changed file, makes it under no more guards. So nothing
//! depends on a test's name, place or layout.

mod expressions;
mod follow;
mod functions;
mod grammar;
mod scopes;
mod source;
mod statements;
mod terms;

use std::collections::{BTreeMap, BTreeSet};

use super::retains;
use crate::FILE;
use crate::compare::RunningTest;
use follow::Demand;
use source::Source;
use statements::{Claim, Subject};
use terms::{Hash, Term};

/// How many new demands of one spelling are tried for an old one. They come in the same order.
const CANDIDATES_MAX: usize = 2000;

/// One version of a changed source file.
#[derive(Debug, Clone, Copy, bincode::Encode, bincode::BorrowDecode)]
pub struct TestFile<'a> {
    /// Its path.
    pub path: &'a str,
    /// Its content.
    pub bytes: &'a [u8],
    /// Whether all of it is test code. If not, only the tests inside it are read.
    pub is_all_tests: bool,
}

/// What became of an old test or helper that demanded something.
#[derive(Debug, Clone, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
#[non_exhaustive]
pub struct Fate {
    /// The test's own name; `None` for a helper.
    pub title: Option<String>,
    /// Whether any of its demands is no longer made.
    pub is_weakened: bool,
    /// The path and the title of each test that makes its demands now.
    pub successors: BTreeSet<(String, String)>,
}

/// All the files of one version.
struct Side<'a> {
    sources: &'a [Source<'a>],
    demands: Vec<Demand>,
    too_large: BTreeSet<usize>,
}

/// The fate of each symbol of `old` that demands something, by its path and name.
pub fn fates(old: &[TestFile<'_>], new: &[TestFile<'_>]) -> BTreeMap<(String, String), Fate> {
    let [old_sources, new_sources] =
        [old, new].map(|it| it.iter().filter_map(Source::read).collect::<Vec<_>>());
    let (before, after) = (Side::of(&old_sources), Side::of(&new_sources));
    let mut fates = BTreeMap::new();
    // What cannot be followed must keep its words.
    let mut by_words = BTreeSet::new();
    let followed: BTreeSet<&str> = old_sources.iter().map(|it| it.path).collect();
    let by_path: BTreeMap<&str, &[u8]> = new.iter().map(|it| (it.path, it.bytes)).collect();
    let contents: BTreeSet<&[u8]> = by_path.values().copied().collect();
    for file in old {
        if (file.is_all_tests && !followed.contains(file.path))
            || before.is_too_large(file.path)
            || after.is_too_large(file.path)
        {
            let is_kept_in = |bytes: &&[u8]| retains(file.bytes, bytes);
            let is_weakened = !match by_path.get(file.path) {
                Some(namesake) => is_kept_in(namesake),
                None => contents.contains(file.bytes) || contents.iter().any(is_kept_in),
            };
            fates.insert(
                (file.path.to_owned(), FILE.to_owned()),
                Fate { is_weakened, ..Fate::default() },
            );
            by_words.insert(file.path);
        }
    }
    let wanted: Vec<&Demand> = before
        .demands
        .iter()
        .filter(|it| !it.is_spare && !by_words.contains(before.place(it).0))
        .collect();
    for (demand, heir) in wanted.iter().zip(heirs(&wanted, &before, &after)) {
        let (path, symbol) = before.place(demand);
        let fate: &mut Fate = fates.entry((path.to_owned(), symbol.to_owned())).or_default();
        fate.title = before.test(demand).map(|test| test.title.clone()).or(fate.title.take());
        fate.is_weakened |= heir.is_none();
        let successor =
            heir.and_then(|it| Some((after.place(it).0.to_owned(), after.test(it)?.title.clone())));
        fate.successors
            .extend(successor.filter(|_| demand.claim.is_check || fate.successors.is_empty()));
    }
    fates
}

/// For each old demand, a new one that keeps it. A new check keeps only one old check.
fn heirs<'d>(
    wanted: &[&Demand],
    before: &Side<'_>,
    after: &'d Side<'_>,
) -> Vec<Option<&'d Demand>> {
    /// Ever more lenient ways to be the same, so that what has not moved is paired first.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    enum Key<'a> {
        InPlace(Hash, (&'a str, &'a str)),
        Anywhere(Hash),
        /// Trunk's code passes the old check, so one that pins its subject to a literal implies it.
        Tightened(Hash),
    }

    let mut offered = BTreeMap::<Key, Vec<usize>>::new();
    for (index, it) in after.demands.iter().enumerate() {
        let pinned = if let Subject::Pinned(subject) = it.claim.subject {
            Some(Key::Tightened(subject))
        } else {
            None
        };
        for key in [Key::InPlace(it.claim.hash, after.place(it)), Key::Anywhere(it.claim.hash)]
            .into_iter()
            .chain(pinned)
        {
            offered.entry(key).or_default().push(index);
        }
    }
    let (mut heirs, mut taken) = (vec![None; wanted.len()], BTreeSet::new());
    for round in 0..3 {
        for (old, heir) in wanted.iter().zip(&mut heirs).filter(|(_, heir)| heir.is_none()) {
            let key = match (round, old.claim.subject) {
                (0, _) => Key::InPlace(old.claim.hash, before.place(old)),
                (1, _) => Key::Anywhere(old.claim.hash),
                (_, Subject::Bounded(subject)) => Key::Tightened(subject),
                _ => continue,
            };
            let Some(candidates) = offered.get_mut(&key) else { continue };
            let keeps = |index: &usize| {
                after.demands.get(*index).is_some_and(|new| {
                    !taken.contains(index)
                        && new.guards.is_subset(&old.guards)
                        && (after.test(new).is_some()
                            || before.test(old).is_none()
                            || !old.claim.is_check)
                })
            };
            let Some(position) = candidates.iter().take(CANDIDATES_MAX).position(keeps) else {
                continue;
            };
            *heir = candidates.get(position).and_then(|it| after.demands.get(*it));
            if old.claim.is_check {
                taken.insert(candidates.remove(position));
            }
        }
    }
    heirs
}

impl<'a> Side<'a> {
    fn of(sources: &'a [Source<'a>]) -> Self {
        let (mut demands, too_large) = follow::follow(sources);
        for demand in &mut demands {
            let test =
                sources.get(demand.file).and_then(|it| it.tests.get(it.test_at(demand.owner)?));
            demand.guards.extend(test.iter().flat_map(|it| &it.conditions));
        }
        for (file, source) in sources.iter().enumerate() {
            let is_check = |line: &str| {
                line.contains("assert") || (line.starts_with(">>>") && line.contains(' '))
            };
            for (owner, line) in source.examples.iter().filter(|(_, line)| is_check(line)) {
                let claim =
                    Claim { hash: Term::text(line).hash, is_check: true, subject: Subject::None };
                demands.push(Demand {
                    claim,
                    guards: BTreeSet::new(),
                    file,
                    owner: *owner,
                    is_spare: false,
                });
            }
        }
        Self { sources, demands, too_large }
    }

    fn is_too_large(&self, path: &str) -> bool {
        self.too_large.iter().any(|file| self.sources.get(*file).is_some_and(|it| it.path == path))
    }

    fn test(&self, demand: &Demand) -> Option<&'a RunningTest> {
        self.sources.get(demand.file).and_then(|it| it.tests.get(it.test_at(demand.owner)?))
    }

    /// The path and the symbol.
    fn place(&self, demand: &Demand) -> (&'a str, &'a str) {
        self.sources.get(demand.file).map_or(("", ""), |it| (it.path, it.symbol_at(demand.owner)))
    }
}
