//! Whether a test that is missing from a report runs under another name. Reports and source files
//! name a test differently, so the two are linked by its title.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::Line;
use lonca_symbols::Fate;

use super::change::Fates;

/// The old tests of the changed files, each with its file's path, by the family of its title.
pub(super) struct Titles<'a>(BTreeMap<String, Vec<(String, &'a Fate)>>);

/// The tests that pass on the merged tree.
pub(super) struct Heirs<'a> {
    titles: &'a Titles<'a>,
    may_have_any_name: bool,
    /// Those that trunk's report lacks, and that have taken no other's place yet, by their own family.
    unclaimed: BTreeMap<String, Vec<&'a Line>>,
    /// Each of them under every family in its name, with whether trunk's report lacks it.
    by_family: BTreeMap<String, Vec<(&'a Line, bool)>>,
}

/// A title without what tells its rows apart, or differs from run to run.
fn family(title: &str) -> String {
    let title = title.split(['[', '(']).next().unwrap_or_default();
    title.chars().filter(|it| it.is_alphabetic() || *it == '_').collect()
}

fn families(name: &Line) -> impl DoubleEndedIterator<Item = String> {
    let without_rows = name.as_str().split('[').next().unwrap_or_default();
    without_rows.split("::").map(family).collect::<Vec<_>>().into_iter()
}

/// Whether a name in a report has the stem of the file at `path`, where that tells anything.
fn names_file(name: &Line, path: &str) -> Option<bool> {
    let stem = path.rsplit('/').next()?.split('.').next()?;
    (!["lib", "main", "mod", "index", "test", "tests"].contains(&stem))
        .then(|| name.as_str().split(['/', '.', ':']).any(|part| part == stem))
}

impl<'a> Titles<'a> {
    pub(super) fn of(fates: &'a Fates) -> Self {
        let mut titles = BTreeMap::<_, Vec<_>>::new();
        for (symbol, fate) in fates {
            let tests = fate.title.as_deref().map(|title| titles.entry(family(title)).or_default());
            tests.into_iter().for_each(|tests| tests.push((symbol.path().unescaped(), fate)));
        }
        Self(titles)
    }

    fn named(&self, name: &Line) -> Vec<&(String, &'a Fate)> {
        let named = families(name).filter(|it| !it.is_empty()).filter_map(|it| self.0.get(&it));
        named.flatten().collect()
    }

    /// Whether the change openly deletes, skips or weakens that test, and so waits for it anyway.
    pub(super) fn foresee(&self, name: &Line) -> bool {
        self.named(name).iter().any(|(_, fate)| fate.is_weakened)
    }

    pub(super) fn foresee_any(&self) -> bool {
        self.0.values().flatten().any(|(_, fate)| fate.is_weakened)
    }

    /// Whether a test whose title is computed has moved or has been renamed.
    fn has_computed_title(&self) -> bool {
        let is_computed = |title: &String| title.is_empty() || title.contains(['%', '$']);
        self.0.values().flatten().any(|(path, fate)| {
            let title = fate.title.iter().find(|it| is_computed(it));
            title.is_some_and(|title| {
                fate.successors.iter().any(|it| (&it.0, &it.1) != (path, title))
            })
        })
    }
}

impl<'a> Heirs<'a> {
    /// Each test comes with whether trunk's report lacks it.
    pub(super) fn new(
        titles: &'a Titles<'a>,
        passed: impl Iterator<Item = (&'a Line, bool)>,
    ) -> Self {
        let (unclaimed, by_family) = Default::default();
        let mut heirs =
            Self { titles, may_have_any_name: titles.has_computed_title(), unclaimed, by_family };
        for (name, is_new) in passed {
            for family in families(name).filter(|_| !titles.0.is_empty()) {
                heirs.by_family.entry(family).or_default().push((name, is_new));
            }
            if is_new {
                heirs
                    .unclaimed
                    .entry(families(name).next_back().unwrap_or_default())
                    .or_default()
                    .push(name);
            }
        }
        heirs
    }

    /// Whether the test that was called `name` still runs and passes.
    pub(super) fn claim(&mut self, name: &Line) -> bool {
        let (own, known) =
            (families(name).next_back().unwrap_or_default(), self.titles.named(name));
        if known.is_empty() {
            return self.take(&own) || (self.may_have_any_name && self.take_any());
        }
        let runs = |(path, fate): &&&(String, &'a Fate)| {
            let own = fate.title.as_deref().map(family);
            // A suite may be named as its file was, and then keeps that name wherever it goes.
            let is_elsewhere = |heir, new_path| {
                [(name, path), (heir, path), (heir, new_path)]
                    .map(|(it, path)| names_file(it, path))
                    == [Some(true), Some(false), Some(false)]
            };
            let successor_runs = |(path, title): &'a (String, String)| {
                let family = family(title);
                self.by_family.get(&family).into_iter().flatten().any(|(heir, is_new)| {
                    (*is_new || Some(&family) != own.as_ref()) && !is_elsewhere(heir, path)
                })
            };
            !fate.is_weakened
                && !fate.successors.is_empty()
                && fate.successors.iter().all(successor_runs)
        };
        let Some((_, fate)) = known.iter().find(runs) else { return false };
        // What has only taken its place is no new test.
        let _ =
            self.take(&own) || fate.successors.iter().any(|(_, title)| self.take(&family(title)));
        true
    }

    fn take_any(&mut self) -> bool {
        self.unclaimed.values_mut().any(|names| names.pop().is_some())
    }

    fn take(&mut self, family: &str) -> bool {
        self.unclaimed.get_mut(family).and_then(Vec::pop).is_some()
    }

    /// The tests that are really new.
    pub(super) fn added(self) -> BTreeSet<&'a Line> {
        self.unclaimed.into_values().flatten().collect()
    }
}
