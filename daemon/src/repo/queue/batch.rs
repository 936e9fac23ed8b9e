//! Queued changes, merged one on top of the other.

use lonca_core::{
    Actor, Check, Ctx, Decision, Evidence, Facts, Format, Integration, IntegrationFacts, Line,
    Merge, Millis, ObjectId, Op, Outcome, Reason, RemadeLockfile, Request, Seq, Stage, State,
    SymbolId, TestRun, decide,
};
use lonca_store::{Prepared, Store};

use super::{Conditions, queued};
use crate::base::Error;
use crate::checks::CheckResults;
use crate::protocol::Job;
use crate::repo::Submission;

#[derive(Clone)]
pub(super) struct Batch {
    integration: Integration,
    facts: IntegrationFacts,
    /// Only its first change can have any.
    remade: Vec<RemadeLockfile>,
    format: Format,
    policy_seq: Seq,
    /// How many approvers each change has. A revocation takes one away.
    approvers: Vec<usize>,
    conditions: Conditions,
    /// When the rules were asked about it.
    time_ms: Millis,
    early: Option<Early>,
}

/// What is particular to a batch of one pending change, which is only checked.
#[derive(Clone)]
struct Early {
    /// Whether its runs stop as soon as another change can land.
    gives_way: bool,
    caveat: Option<Line>,
}

/// What the rules make of some changes, before any check has run.
pub(super) enum Lineup {
    /// These lack nothing but evidence.
    Ready(Batch),
    /// This one, alone, is refused whatever the checks would say.
    Refused(Batch),
}

impl Lineup {
    /// Merges `changes` onto trunk. One that the rules refuse on top of the others waits until it
    /// is the first, since those may never land.
    pub(super) fn of(
        store: &Store,
        state: &State,
        mut changes: Vec<Seq>,
        lockfiles: &[RemadeLockfile],
        time_ms: Millis,
    ) -> Result<Self, Error> {
        loop {
            let batch = Batch::merge(store, state, &changes, lockfiles.to_vec(), time_ms)?;
            match (0..batch.len()).find(|last| !batch.first(last + 1).lacks_only_evidence(state)) {
                None => return Ok(Self::Ready(batch)),
                Some(0) => return Ok(Self::Refused(batch.first(1))),
                Some(index) => drop(changes.remove(index)),
            }
        }
    }
}

impl Batch {
    fn merge(
        store: &Store,
        state: &State,
        changes: &[Seq],
        mut remade: Vec<RemadeLockfile>,
        time_ms: Millis,
    ) -> Result<Self, Error> {
        let (integration, facts) =
            store.integrate_with(state, state.trunk(), changes.iter().copied(), &mut remade)?;
        let approvers = |seq| state.requests().get(seq).map_or(0, |it| it.approvers.len());
        Ok(Self {
            integration,
            facts,
            remade,
            format: state.format(),
            policy_seq: state.policy_seq(),
            approvers: changes.iter().map(approvers).collect(),
            conditions: Conditions::of(state),
            time_ms,
            early: None,
        })
    }

    /// A pending change on top of trunk.
    pub(super) fn early(
        store: &Store,
        state: &State,
        change: Seq,
        gives_way: bool,
        time_ms: Millis,
    ) -> Result<Self, Error> {
        let early = Some(Early { gives_way, caveat: None });
        Ok(Self { early, ..Self::merge(store, state, &[change], Vec::new(), time_ms)? })
    }

    pub(super) fn with_caveat(self, caveat: Line) -> Self {
        Self { early: Some(Early { gives_way: false, caveat: Some(caveat) }), ..self }
    }

    fn op(&self) -> Op {
        let integration = self.integration.clone();
        match &self.early {
            Some(early) => Op::ChangeCheck { integration, caveat: early.caveat.clone() },
            None => Op::ChangeIntegrate(integration),
        }
    }

    /// Whether trunk, by itself, fails a check that its changes must pass.
    pub(super) fn is_red(&self, state: &State, on_trunk: &CheckResults) -> bool {
        let requests = self.integration.changes.iter().map(|it| state.requests().get(&it.change));
        let paths: Vec<_> = requests.flatten().flat_map(Request::paths).collect();
        state.policy().checks_for(&paths).iter().any(|(check, _)| on_trunk.fails(*check))
    }

    pub(super) fn len(&self) -> usize {
        self.integration.changes.len()
    }

    pub(super) fn changes(&self) -> Vec<Seq> {
        self.integration.changes.iter().map(|landing| landing.change).collect()
    }

    /// The tree after each change.
    pub(super) fn trees(&self) -> impl Iterator<Item = ObjectId> {
        self.facts.merges.iter().filter_map(|merge| match merge {
            Merge::Clean { tree, .. } => Some(*tree),
            Merge::Conflict { .. } => None,
        })
    }

    pub(super) fn conflicts(&self) -> impl Iterator<Item = &SymbolId> {
        let conflicts = self.facts.merges.iter().filter_map(|merge| match merge {
            Merge::Clean { .. } => None,
            Merge::Conflict { symbols, .. } => Some(symbols),
        });
        conflicts.flatten()
    }

    /// The commit of the last change.
    pub(super) fn commit(&self) -> ObjectId {
        self.integration.changes.last().and_then(|last| last.commit).unwrap_or_default()
    }

    /// That commit, with its tree.
    pub(super) fn tip(&self) -> (ObjectId, ObjectId) {
        (self.commit(), self.tree())
    }

    /// The commands that it must pass.
    pub(super) fn checks<'a>(&self, state: &'a State) -> Vec<(Check, &'a str)> {
        state.policy().checks_for(&self.facts.paths())
    }

    /// The job that sees whether it is green.
    pub(super) fn job(&self, state: &State, attempts: u32) -> Job {
        Job::verdict(self.tip(), self.checks(state), attempts)
    }

    /// Whether a waiting change takes a landed one back.
    pub(super) fn undoes(state: &State, change: Seq) -> bool {
        let facts = state.requests().get(&change).and_then(|it| it.facts.as_ref());
        facts.is_some_and(|facts| !facts.undoes.is_empty())
    }

    /// The tree after them all.
    pub(super) fn tree(&self) -> ObjectId {
        self.trees().last().unwrap_or_default()
    }

    pub(super) fn first(&self, count: usize) -> Self {
        let mut first = self.clone();
        first.integration.changes.truncate(count);
        first.facts.merges.truncate(count);
        first
    }

    /// A test of whether nothing that the batch was made from has changed.
    pub(super) fn is_current(&self) -> impl Fn(&State) -> bool + Send + use<> {
        let (trunk, policy_seq, changes) =
            (self.integration.parent, self.policy_seq, self.changes());
        let (format, approvers) = (self.format, self.approvers.clone());
        let (conditions, time_ms) = (self.conditions.clone(), self.time_ms);
        let gives_way = self.early.as_ref().map(|early| early.gives_way);
        move |state| {
            let now = time_ms.max(state.time_ms());
            let is_queued = |(seq, approvers): (&Seq, &usize)| {
                state
                    .requests()
                    .get(seq)
                    .is_some_and(|it| it.stage == Stage::Queued && it.approvers.len() == *approvers)
            };
            (state.trunk(), state.policy_seq(), state.format()) == (trunk, policy_seq, format)
                && state.frozen().is_none()
                && Conditions::of(state) == conditions
                && match gives_way {
                    None => {
                        !state.changes_in_line(now).keys().any(|seq| changes.contains(seq))
                            && changes.iter().zip(&approvers).all(is_queued)
                    }
                    // After an early approval the runs go on, since its landing will use them.
                    Some(gives_way) => {
                        let is_idle = |(seq, is_held)| is_held || changes.contains(&seq);
                        changes.iter().all(|seq| state.requests().contains_key(seq))
                            && (!gives_way || queued(state, now).all(is_idle))
                    }
                }
        }
    }

    /// Its facts, given the runs of its checks.
    pub(super) fn facts(
        &self,
        store: &Store,
        state: &State,
        runs: Vec<TestRun>,
    ) -> Result<Facts, Error> {
        let facts = store.tested(state, &self.integration, self.facts.clone(), runs)?;
        Ok(facts.with_remade(self.remade.clone()))
    }

    /// The request to land it, or to record its check.
    pub(super) fn submission(
        &self,
        state: &State,
        facts: Facts,
        evidence: Vec<Evidence>,
    ) -> Submission {
        let mut batch = self.clone();
        batch.early.iter_mut().for_each(|early| early.gives_way = false);
        let is_current = batch.is_current();
        let (prepared, runs) = (Prepared::tested(facts.clone(), state), evidence.clone());
        // A verdict is about the whole batch, so one change must not decide for the others.
        let still_fits = move |state: &State| match batch.early {
            Some(_) => batch.changes().iter().all(|seq| state.unchecked().contains(seq)),
            None => {
                batch.len() == 1 || batch.rehearse(state, &facts, &runs).outcome == Outcome::Allow
            }
        };
        Submission {
            prepared,
            evidence,
            is_current: Box::new(move |state| is_current(state) && still_fits(state)),
            ..Submission::new(Actor::Daemon, self.op())
        }
    }

    /// What the rules would say to it now.
    pub(super) fn rehearse(&self, state: &State, facts: &Facts, evidence: &[Evidence]) -> Decision {
        let ctx =
            Ctx { facts: Some(facts), evidence, ..state.ctx(self.time_ms.max(state.time_ms())) };
        decide(state, &Actor::Daemon, &self.op(), None, &ctx)
    }

    fn lacks_only_evidence(self, state: &State) -> bool {
        let decision = self.rehearse(state, &Facts::Integration(self.facts.clone()), &[]);
        decision.outcome == Outcome::Allow
            || matches!(decision.reasons[..], [Reason::EvidenceMissing(_)])
    }
}
