//! The jobs that the queue expects to need, for the slots that would otherwise be idle. A wrong guess
//! costs only a slot's time, since an outcome counts only once the queue asks for that very job.

use std::collections::BTreeMap;

use lonca_core::{Action, ObjectId, Seq, State};

use super::batch::{Batch, Lineup};
use super::dispatch::Occasion;
use super::early::{may_run_unapproved, next_unchecked};
use super::search::{Known, Search};
use super::trial::is_tried;
use super::{BATCH_MAX, Queue, Turn, attempts};
use crate::base::{Error, unless_panic};
use crate::checks::Ending;
use crate::protocol::Job;
use crate::repo::Repo;

type Expected = Vec<(Occasion, Job)>;

/// The lines that forecasts have merged onto one trunk. `None` stands for one that the rules refuse.
#[derive(Default)]
pub(super) struct Lines {
    trunk: ObjectId,
    merged: BTreeMap<Vec<Seq>, Option<Batch>>,
}

impl Queue {
    /// What is known about the prefixes of `line`. An outcome that has been used counts only if
    /// `with_used`, since the queue would have to run its job again.
    pub(super) fn search(&self, state: &State, line: &Batch, with_used: bool) -> Search {
        Search::of(
            (1..=line.len()).map(|it| self.known(state, &line.first(it), with_used)).collect(),
        )
    }

    fn known(&self, state: &State, prefix: &Batch, with_used: bool) -> Known {
        let tree = prefix.tree();
        if self.failed.contains_key(&tree) || (prefix.len() > 1 && self.doubted.contains(&tree)) {
            return Known::Failed;
        }
        let run = self.runs.find(Occasion::First, &prefix.job(state, attempts(state)));
        match run.filter(|(_, is_used)| with_used || !is_used).map(|(it, _)| it.ending()) {
            Some(None) => Known::Running,
            Some(Some(Ending::Done(outcome))) if outcome.results.passed() => Known::Passed,
            Some(Some(Ending::Done(_))) => Known::Failed,
            _ => Known::Nothing,
        }
    }

    /// The jobs, most wanted first.
    pub(super) fn forecast(
        &mut self,
        repo: &Repo,
        state: &State,
        width: usize,
    ) -> Result<Expected, Error> {
        if self.red_trunk(state).is_some() {
            return Ok(Vec::new());
        }
        let turn = Turn { repo, state, store: repo.store()? };
        let mut changes: Vec<Seq> = turn.queued().map(|(seq, _)| seq).take(BATCH_MAX).collect();
        // A change that undoes another must not start from the caches that there are.
        let undoes = |seq: &Seq| Batch::undoes(state, *seq) && self.caches.may_be_warm;
        changes.truncate(changes.iter().position(undoes).unwrap_or(BATCH_MAX));
        let mut expected = unless_panic(|| match self.merged(&turn, changes)? {
            Some(line) if state.policy().names_action(Action::ChangeLand) => {
                self.for_each_alone(&turn, &line, width)
            }
            Some(line) => self.for_line(&turn, &line, width),
            None => self.for_unchecked(&turn, width),
        })?;
        expected.retain(|(_, job)| !job.checks.is_empty());
        Ok(expected)
    }

    /// First the search, and then, for each change that may be the bad one, all that follows from that.
    fn for_line(&mut self, turn: &Turn, line: &Batch, width: usize) -> Result<Expected, Error> {
        let (state, search) = (turn.state, self.search(turn.state, line, true));
        let (mut expected, next) = (Vec::new(), line.first(search.next()));
        if self.known(state, &next, true) != Known::Failed && is_tried(state, &next) {
            expected.extend(self.expected_mixed_jobs(turn, &next)?.map(|it| (Occasion::First, it)));
        }
        let first_run = |batch: &Batch| (Occasion::First, batch.job(state, attempts(state)));
        expected
            .extend(search.worth_running(width).into_iter().map(|it| first_run(&line.first(it))));
        let suspects = search.passed..search.failed.unwrap_or(0);
        if suspects.len() > width {
            return Ok(expected);
        }
        for index in suspects.clone() {
            let mut others = line.changes();
            others.remove(index);
            expected.extend(self.merged(turn, others)?.as_ref().map(first_run));
        }
        for index in suspects {
            let before = if index == 0 { turn.trunk()? } else { line.first(index).tip() };
            expected.push((Occasion::Trunk, turn.trunk_job(before)));
            expected.push((Occasion::Again, line.first(index + 1).job(state, 1)));
        }
        Ok(expected)
    }

    /// Where each change lands by itself, every prefix needs its run, as long as none fails.
    fn for_each_alone(
        &mut self,
        turn: &Turn,
        line: &Batch,
        width: usize,
    ) -> Result<Expected, Error> {
        let (state, mut expected) = (turn.state, self.for_line(turn, &line.first(1), width)?);
        for length in 2..=line.len() {
            if self.known(state, &line.first(length - 1), true) == Known::Failed {
                break;
            }
            expected.push((Occasion::First, line.first(length).job(state, attempts(state))));
        }
        Ok(expected)
    }

    /// The changes that wait for a human, each on top of trunk. That stays while nothing is queued.
    fn for_unchecked(&mut self, turn: &Turn, width: usize) -> Result<Expected, Error> {
        let (Turn { repo, state, store }, mut expected) = (turn, Vec::new());
        if next_unchecked(state).is_none() || !may_run_unapproved(state) {
            return Ok(expected);
        }
        let gets_all =
            |seq: &&Seq| state.requests().get(seq).is_some_and(|it| !state.withholds_from(it));
        for &change in state.unchecked().iter().filter(gets_all).take(width) {
            let alone = Batch::early(store, state, change, false, repo.timeline.now())?;
            if alone.conflicts().next().is_none() {
                expected.extend(self.for_line(turn, &alone, width)?);
            }
        }
        Ok(expected)
    }

    fn merged(&mut self, turn: &Turn, changes: Vec<Seq>) -> Result<Option<Batch>, Error> {
        let (Turn { repo, state, store }, Some(&first)) = (turn, changes.first()) else {
            return Ok(None);
        };
        if self.lines.trunk != state.trunk() || self.lines.merged.len() > BATCH_MAX {
            self.lines = Lines { trunk: state.trunk(), merged: BTreeMap::new() };
        }
        if let Some(known) = self.lines.merged.get(&changes) {
            return Ok(known.clone());
        }
        let lockfiles =
            self.remade.get(&(state.trunk(), first)).map_or(&[][..], |it| &it.lockfiles);
        let line = match Lineup::of(store, state, changes.clone(), lockfiles, repo.timeline.now())?
        {
            Lineup::Ready(line) => Some(line),
            Lineup::Refused(_) => None,
        };
        self.lines.merged.insert(changes, line.clone());
        Ok(line)
    }
}
