//! The facts of an operation. The daemon records them, and the auditor computes them again.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{
    Actor, Facts, Format, IntegrationFacts, Millis, ObjectId, Op, Proposal, ProposalFacts,
    ProposalFactsV2, RepoPath, Seq, State, SymbolId,
};

use crate::{Engine, Store, StoreError};

/// The number of format 1's engine. [`engine_of`] gives each format's.
pub const ENGINE: u32 = lonca_symbols::ENGINE;

/// The engine of a format's facts and merges.
pub fn engine_of(format: Format) -> Engine {
    match format {
        Format::V1 => Engine::V1,
        Format::V2 => Engine::V2,
    }
}

/// The slow part of an operation's facts, done before the writer's turn.
#[derive(Debug, Clone, Default)]
pub struct Prepared {
    facts: Option<Facts>,
    /// What each symbol of a leased file refers to, by the file's path and blob.
    references: BTreeMap<(RepoPath, ObjectId), BTreeMap<String, BTreeSet<String>>>,
    /// Whether the proposal undoes a commit, for each that has been asked about.
    undone: BTreeMap<ObjectId, bool>,
    /// The policy under which its concerns were found, once they have been.
    policy_seq: Option<Seq>,
}

impl Prepared {
    /// All the facts of an integration, as [`Store::tested`] gave them in `state`.
    pub fn tested(facts: Facts, state: &State) -> Self {
        Self { facts: Some(facts), policy_seq: Some(state.policy_seq()), ..Self::default() }
    }
}

impl From<IntegrationFacts> for Prepared {
    fn from(facts: IntegrationFacts) -> Self {
        Self { facts: Some(Facts::Integration(facts)), ..Self::default() }
    }
}

impl Store {
    /// The facts of `op`, asked for at `time_ms` in `state`.
    pub fn facts(
        &self,
        state: &State,
        actor: &Actor,
        op: &Op,
        time_ms: Millis,
    ) -> Result<Option<Facts>, StoreError> {
        Ok(self.prepare(state, actor, op, time_ms)?.facts)
    }

    /// The facts that `entry` should have, coming next in `state`. Only its runs, their signatures and
    /// the lockfiles that were made anew are taken from those that it has.
    pub fn facts_again(
        &self,
        state: &State,
        entry: &lonca_core::Entry,
    ) -> Result<Option<Facts>, StoreError> {
        match (entry.op.integration(), &entry.facts) {
            (Some(integration), Some(Facts::IntegrationV2 { tests, remade, signed, .. }))
                if entry.actor == Actor::Daemon =>
            {
                let (changes, mut remade) =
                    (integration.changes.iter().map(|landing| landing.change), remade.clone());
                let (_, facts) =
                    self.integrate_with(state, integration.parent, changes, &mut remade)?;
                let facts = self.tested(state, integration, facts, tests.runs.clone())?;
                Ok(Some(facts.with_remade(remade).with_signed(signed.clone())))
            }
            _ => self.facts(state, &entry.actor, &entry.op, entry.time_ms),
        }
    }

    /// Computes the facts for a state that may move on before the request is decided.
    pub fn prepare(
        &self,
        state: &State,
        actor: &Actor,
        op: &Op,
        time_ms: Millis,
    ) -> Result<Prepared, StoreError> {
        let mut prepared = match op.integration() {
            Some(integration) if *actor == Actor::Daemon => {
                let changes = integration.changes.iter().map(|landing| landing.change);
                self.integrate(state, integration.parent, changes)?.1.into()
            }
            _ => Prepared::default(),
        };
        self.refresh(&mut prepared, state, actor, op, time_ms)?;
        Ok(prepared)
    }

    /// Brings prepared facts up to `state`. It reads nothing again that it has read.
    pub fn finish(
        &self,
        mut prepared: Prepared,
        state: &State,
        actor: &Actor,
        op: &Op,
        time_ms: Millis,
    ) -> Result<Option<Facts>, StoreError> {
        self.refresh(&mut prepared, state, actor, op, time_ms)?;
        Ok(prepared.facts)
    }

    fn refresh(
        &self,
        prepared: &mut Prepared,
        state: &State,
        actor: &Actor,
        op: &Op,
        time_ms: Millis,
    ) -> Result<(), StoreError> {
        let engine = engine_of(state.format());
        // The log has been upgraded since they were prepared.
        if prepared.facts.as_ref().is_some_and(|facts| facts.engine() != engine.number()) {
            *prepared = self.prepare(state, actor, op, time_ms)?;
            return Ok(());
        }
        if matches!(op, Op::ChangeHold { .. }) && *actor == Actor::Daemon {
            prepared.facts =
                Some(Facts::Trunk { engine: engine.number(), tree: self.tree_of(state.trunk())? });
        }
        if let (Op::Redact { entry, .. }, Actor::Human { .. }) = (op, actor) {
            prepared.facts = Some(Facts::Redaction {
                engine: engine.number(),
                target: self.redactable(state, *entry)?,
            });
        }
        let is_stale = prepared.policy_seq.replace(state.policy_seq()) != Some(state.policy_seq());
        if let Some(integration) = op.integration()
            && let Some(Facts::Integration(facts)) =
                prepared.facts.take_if(|it| is_stale && matches!(it, Facts::Integration(_)))
        {
            prepared.facts = Some(self.tested(state, integration, facts, Vec::new())?);
        }
        let Some(proposal) = op.proposal() else { return Ok(()) };
        // Trunk only moves forward, so a base that was on it still is.
        let (mut facts, mut later) = match prepared.facts.take() {
            Some(Facts::Proposal(facts)) if facts.base_on_trunk && !is_stale => {
                (facts, Default::default())
            }
            Some(Facts::ProposalV2 { facts, later }) if !is_stale => (facts, later),
            _ => {
                let facts = self.proposal_facts(engine, op, proposal, state.trunk())?;
                let mut later = ProposalFactsV2::default();
                if let (Some(session), Op::ChangePropose(_)) = (actor.session(), op)
                    && facts.base_on_trunk
                    && Engine::V2 <= engine
                {
                    later.takes_back = self.taken_back(state, session, proposal)?;
                    let trees = [self.tree_of(proposal.base)?, proposal.tree];
                    later.unions =
                        self.unions(self.tree_of(proposal.base)?, facts.delta.paths())?;
                    later.concerns = self.concerns(state.policy(), trees, &facts.delta)?;
                }
                (Box::new(facts), later)
            }
        };
        // What has landed since is not in the base, but it may have pushed older changes out.
        later.takes_back.retain(|seq| state.recent_change(*seq).is_some());
        let others = state.leases(time_ms).filter(|(_, it)| Some(it.session) != actor.session());
        let leased = others.map(|(symbol, _)| symbol);
        facts.affected = self.affected(engine, &facts, leased, state.trunk(), prepared)?;
        facts.undoes = self.undone_changes(state, proposal, &facts.delta, &mut prepared.undone)?;
        prepared.facts = Some(Facts::of_proposal(facts, later));
        Ok(())
    }

    fn proposal_facts(
        &self,
        engine: Engine,
        op: &Op,
        proposal: &Proposal,
        trunk: ObjectId,
    ) -> Result<ProposalFacts, StoreError> {
        let nothing = ProposalFacts { engine: engine.number(), ..ProposalFacts::default() };
        if !self.is_in_history(proposal.base, trunk)? {
            return Ok(nothing);
        }
        let mut delta = self.delta_with(engine, self.tree_of(proposal.base)?, proposal.tree)?;
        // Markers that a teammate committed, as in a tutorial, are no conflict of this merge.
        if let (Op::ImportExternal { .. }, Some(commit)) = (op, proposal.commit) {
            for path in delta.conflict_markers.clone() {
                if self.file_at(proposal.tree, &path)?
                    == self.file_at(self.tree_of(commit)?, &path)?
                {
                    delta.conflict_markers.remove(&path);
                }
            }
        }
        Ok(ProposalFacts {
            base_on_trunk: true,
            brings_commits: proposal
                .commit
                .map(|it| self.is_in_history(it, proposal.base))
                .transpose()?
                == Some(false),
            delta,
            ..nothing
        })
    }

    /// The leased symbols whose text on trunk uses a name that the change breaks.
    fn affected<'a>(
        &self,
        engine: Engine,
        facts: &ProposalFacts,
        leased: impl Iterator<Item = &'a SymbolId>,
        trunk: ObjectId,
        prepared: &mut Prepared,
    ) -> Result<BTreeSet<SymbolId>, StoreError> {
        let broken = facts.delta.signature_changes.iter().chain(&facts.delta.deletes);
        let broken: BTreeSet<&str> = broken.map(SymbolId::own_name).collect();
        let mut affected = BTreeSet::new();
        for lease in leased.filter(|_| !broken.is_empty()) {
            let path = lease.path();
            let Some(file) = self.file_at(self.tree_of(trunk)?, path)? else { continue };
            let references = match prepared.references.entry((path.clone(), file.id)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let bytes = self.content(file)?.unwrap_or_default();
                    let name = path.unescaped();
                    unknown.insert(self.references(&name, engine, &name, &bytes)?)
                }
            };
            let is_affected = references.iter().any(|(symbol, used)| {
                lease.covers(&SymbolId::new(path.clone(), symbol))
                    && used.iter().any(|name| broken.contains(name.as_str()))
            });
            affected.extend(is_affected.then(|| lease.clone()));
        }
        Ok(affected)
    }
}
