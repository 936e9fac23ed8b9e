//! Queued changes, merged one on top of the other.

use lonca_core::{
    Actor, Check, Ctx, Facts, Format, Integration, IntegrationFacts, Merge, Millis, ObjectId, Op,
    Outcome, Reason, Seq, Stage, State, decide,
};
use lonca_store::Store;

use crate::base::Error;
use crate::repo::Submission;

#[derive(Clone)]
pub(super) struct Batch {
    integration: Integration,
    facts: IntegrationFacts,
    format: Format,
    policy_seq: Seq,
    /// How many approvers each change has. A revocation takes one away.
    approvers: Vec<usize>,
    /// When the rules were asked about it.
    time_ms: Millis,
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
        time_ms: Millis,
    ) -> Result<Self, Error> {
        loop {
            let (integration, facts) =
                store.integrate(state, state.trunk(), changes.iter().copied())?;
            let approvers = changes
                .iter()
                .map(|it| state.requests().get(it).map_or(0, |it| it.approvers.len()))
                .collect();
            let policy_seq = state.policy_seq();
            let batch = Batch {
                integration,
                facts,
                format: state.format(),
                policy_seq,
                approvers,
                time_ms,
            };
            match (0..batch.len()).find(|last| !batch.first(last + 1).lacks_only_evidence(state)) {
                None => return Ok(Self::Ready(batch)),
                Some(0) => return Ok(Self::Refused(batch.first(1))),
                Some(index) => drop(changes.remove(index)),
            }
        }
    }
}

impl Batch {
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

    /// The commit of the last change.
    pub(super) fn commit(&self) -> ObjectId {
        self.integration.changes.last().and_then(|last| last.commit).unwrap_or_default()
    }

    /// The commands that it must pass.
    pub(super) fn checks<'a>(&self, state: &'a State) -> Vec<(Check, &'a str)> {
        state.policy().checks_for(&self.facts.paths())
    }

    /// Whether one of its changes takes a landed one back.
    pub(super) fn undoes_any(&self, state: &State) -> bool {
        let facts = |seq: &Seq| state.requests().get(seq)?.facts.as_ref();
        self.changes().iter().filter_map(facts).any(|facts| !facts.undoes.is_empty())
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
        move |state| {
            let is_queued = |(seq, approvers): (&Seq, &usize)| {
                state
                    .requests()
                    .get(seq)
                    .is_some_and(|it| it.stage == Stage::Queued && it.approvers.len() == *approvers)
            };
            (state.trunk(), state.policy_seq(), state.format()) == (trunk, policy_seq, format)
                && state.frozen().is_none()
                && changes.iter().zip(&approvers).all(is_queued)
        }
    }

    /// The request to land it.
    pub(super) fn submission(&self) -> Submission {
        let (is_current, batch) = (self.is_current(), self.clone());
        // A verdict is about the whole batch, so one change's recheck must not decide for the others.
        let still_fits = move |state: &State| {
            let is_rechecked = |seq: &Seq| {
                state.requests().get(seq).is_some_and(|it| it.policy_seq != batch.policy_seq)
            };
            batch.len() == 1
                || !batch.changes().iter().any(is_rechecked)
                || batch.clone().lacks_only_evidence(state)
        };
        Submission {
            prepared: self.facts.clone().into(),
            is_current: Box::new(move |state| is_current(state) && still_fits(state)),
            ..Submission::new(Actor::Daemon, Op::ChangeIntegrate(self.integration.clone()))
        }
    }

    fn lacks_only_evidence(self, state: &State) -> bool {
        let time_ms = self.time_ms.max(state.time_ms());
        let facts = Some(&Facts::Integration(self.facts));
        let ctx = Ctx { facts, ..state.ctx(time_ms) };
        let decision =
            decide(state, &Actor::Daemon, &Op::ChangeIntegrate(self.integration), None, &ctx);
        decision.outcome == Outcome::Allow
            || matches!(decision.reasons[..], [Reason::EvidenceMissing(_)])
    }
}
