//! Compares the runs of each check.

use std::collections::BTreeSet;
use std::rc::Rc;

use lonca_core::{Check, Flake, Line, State, TestRun, TestSummary, TestedTree};

use super::change::Fates;
use super::heirs::{Heirs, Titles};
use super::{Ending, Report};
use crate::{Store, StoreError};

/// How many names a list of a summary has. A decision lists no more reasons of one code.
const NAMES_MAX: usize = 20;

/// The runs of one check on one tree, in order: whether each exited with 0, and its report.
struct Runs(Vec<(bool, Option<Rc<Report>>)>);

impl Store {
    pub(super) fn summaries(
        &self,
        state: &State,
        fates: &Fates,
        runs: &[TestRun],
    ) -> Result<Vec<TestSummary>, StoreError> {
        let titles = Titles::of(fates);
        let on_merged = runs.iter().filter(|run| run.on == TestedTree::Merged);
        let summary = |check: Check| {
            let on = |tree| {
                let own = runs.iter().filter(|run| run.check == check && run.on == tree);
                let read = own.map(|run| {
                    Ok((
                        run.passed,
                        run.report.map(|id| self.read_report(id).map(Rc::new)).transpose()?,
                    ))
                });
                read.collect::<Result<_, StoreError>>().map(Runs)
            };
            let (merged, trunk) = (on(TestedTree::Merged)?, on(TestedTree::Trunk)?);
            let mut it = Comparison {
                summary: TestSummary::new(check),
                state,
                titles: &titles,
                merged: &merged,
                trunk: &trunk,
            };
            it.count();
            let added = it.find_lost();
            let with_old_tests = on(TestedTree::TrunkTests)?;
            it.find_broken(&with_old_tests);
            it.find_proof(&on(TestedTree::NewTests)?, &added, &with_old_tests.failures());
            let with = |runs: &Runs, repeats: Runs| Runs([runs.0.clone(), repeats.0].concat());
            it.find_flakes(
                &with(&merged, on(TestedTree::MergedAgain)?),
                &with(&trunk, on(TestedTree::TrunkAgain)?),
            );
            Ok(it.summary)
        };
        on_merged.map(|run| run.check).collect::<BTreeSet<_>>().into_iter().map(summary).collect()
    }
}

impl Runs {
    fn last_report(&self) -> Option<&Report> {
        self.0.last()?.1.as_deref()
    }

    fn last_passed(&self) -> Option<bool> {
        self.0.last().map(|(passed, _)| *passed)
    }

    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.0.iter().filter_map(|(_, report)| report.as_deref())
    }

    fn ever_passed(&self, test: &Line) -> bool {
        self.reports().any(|report| report.get(test) == Some(&Ending::Passed))
    }

    fn failures(&self) -> BTreeSet<&Line> {
        self.reports().flat_map(failures).collect()
    }

    fn passes(&self) -> impl Iterator<Item = &Line> {
        let last = self.last_report().into_iter().flatten();
        last.filter(|(_, ending)| **ending == Ending::Passed).map(|(test, _)| test)
    }
}

fn failures(report: &Report) -> impl Iterator<Item = &Line> {
    report.iter().filter(|(_, ending)| matches!(ending, Ending::Failed(_))).map(|(test, _)| test)
}

/// Whether some of its tests failed, and only such as are in quarantine.
pub fn is_excused(quarantine: &BTreeSet<Line>, report: &Report) -> bool {
    failures(report).next().is_some() && failures(report).all(|test| quarantine.contains(test))
}

struct Comparison<'a> {
    summary: TestSummary,
    state: &'a State,
    titles: &'a Titles<'a>,
    merged: &'a Runs,
    trunk: &'a Runs,
}

impl<'a> Comparison<'a> {
    fn count(&mut self) {
        let counts = &mut self.summary.counts;
        for ending in self.merged.last_report().into_iter().flat_map(Report::values) {
            *match ending {
                Ending::Passed => &mut counts.passed,
                Ending::Failed(_) => &mut counts.failed,
                Ending::Skipped => &mut counts.skipped,
            } += 1;
        }
        self.summary.is_excused =
            self.merged.last_report().is_some_and(|it| is_excused(self.state.quarantine(), it));
    }

    /// The tests that hold on trunk, and that nobody has excused.
    fn pinned(&self) -> impl Iterator<Item = &'a Line> + use<'a> {
        let quarantine = self.state.quarantine();
        self.trunk.passes().filter(|test| !quarantine.contains(test))
    }

    fn unforeseen(&self, tests: &[&Line]) -> BTreeSet<Line> {
        let tests = tests.iter().copied().filter(|test| !self.titles.foresee(test));
        tests.take(NAMES_MAX).cloned().collect()
    }

    /// What stands for all the tests of a run that does not name them.
    fn whole_check(&self) -> Line {
        Line::flatten(&self.summary.check.to_string())
    }

    /// Returns the tests that were added.
    fn find_lost(&mut self) -> BTreeSet<&'a Line> {
        let (Some(report), Some(_)) = (self.merged.last_report(), self.trunk.last_passed()) else {
            return BTreeSet::new();
        };
        let is_new = |test| self.trunk.last_report().is_none_or(|it| !it.contains_key(test));
        let mut heirs =
            Heirs::new(self.titles, self.merged.passes().map(|test| (test, is_new(test))));
        let mut lost: Vec<_> =
            self.pinned().filter(|test| !self.merged.ever_passed(test)).collect();
        // One that is listed as failed or skipped has gone nowhere.
        lost.retain(|test| report.contains_key(test) || !heirs.claim(test));
        let added = heirs.added();
        (self.summary.counts.lost, self.summary.counts.added) =
            (lost.len() as u64, added.len() as u64);
        self.summary.lost = self.unforeseen(&lost);
        added
    }

    fn find_broken(&mut self, runs: &Runs) {
        let Some(has_passed) = runs.last_passed() else { return };
        let (failed, on_trunk) = (runs.failures(), self.trunk.failures());
        let unmet =
            self.pinned().filter(|test| !runs.ever_passed(test) && !on_trunk.contains(test));
        let (broken, unrun): (Vec<_>, Vec<_>) = unmet.partition(|test| failed.contains(test));
        let is_broken_whole = match self.trunk.last_report() {
            Some(_) => !unrun.is_empty() && (!has_passed || runs.last_report().is_none()),
            None => !has_passed && self.trunk.last_passed() != Some(false),
        };
        if broken.is_empty() && is_broken_whole {
            self.summary.counts.broken = unrun.len().max(1) as u64;
            self.summary.broken.extend((!self.titles.foresee_any()).then(|| self.whole_check()));
        } else {
            self.summary.counts.broken = broken.len() as u64;
            self.summary.broken = self.unforeseen(&broken);
        }
    }

    /// An expectation that follows the code proves nothing, so no test of `rewritten` does.
    fn find_proof(&mut self, runs: &Runs, added: &BTreeSet<&Line>, rewritten: &BTreeSet<&Line>) {
        if runs.last_passed() != Some(false) {
            return;
        }
        let (failed, whole) = (runs.failures(), self.whole_check());
        // A new test that cannot even be loaded without the change does not pass there either.
        let proves = |test: &&Line| {
            !runs.ever_passed(test)
                && !rewritten.contains(test)
                && (failed.contains(test) || added.contains(test))
        };
        let mut proving: Vec<_> = self.merged.passes().filter(proves).collect();
        if self.merged.last_report().is_none()
            && self.summary.counts.broken == 0
            && self.summary.check == Check::Test
            && self.trunk.last_passed() == Some(true)
        {
            proving.push(&whole);
        }
        self.summary.counts.proving = proving.len() as u64;
        self.summary.proving = proving.into_iter().take(NAMES_MAX).cloned().collect();
    }

    /// Each argument has the repeats on one tree too.
    fn find_flakes(&mut self, merged: &Runs, trunk: &Runs) {
        let on_trunk = trunk.failures();
        let flaked = [merged, trunk]
            .map(|runs| runs.failures().into_iter().filter(|test| runs.ever_passed(test)));
        let flake = |test: &Line| {
            let endings = merged.reports().filter_map(|report| report.get(test));
            let mut flake = Flake::new(test.clone());
            flake.fails_again = endings
                .skip_while(|it| **it != Ending::Passed)
                .any(|it| matches!(it, Ending::Failed(_)));
            (flake.passed_on_trunk, flake.failed_on_trunk) =
                (trunk.ever_passed(test), on_trunk.contains(test));
            flake
        };
        let mut flakes: Vec<_> =
            flaked.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().map(flake).collect();
        // Those that could make the change wait must not be the ones left out.
        flakes.sort_by_key(|flake| !flake.fails_again || flake.failed_on_trunk);
        flakes.truncate(NAMES_MAX);
        self.summary.flakes = flakes;
    }
}
