//! Proposals, with facts that no tree has.

use lonca_core::{
    Actor, Concerns, Delta, Facts, FileChange, Format, Op, Proposal, ProposalFacts,
    ProposalFactsV2, RepoPath, Secret, SymbolId, Work,
};

use super::requests::{Asker, Request};

impl Asker<'_, '_> {
    pub(super) fn engine(&self) -> u32 {
        lonca_store::engine_of(self.state.format()).number()
    }

    /// Mostly an agent's, on what it has leased or waits for. If it has nothing, it takes a lease.
    pub(super) fn proposal(&mut self) -> Request {
        let (state, now) = (self.state, self.now);
        if self.dice.one_in(10) {
            let (human, symbols) = (self.human(), self.dice.some(|dice| dice.symbol()));
            return self.proposal_of(human, symbols, false);
        }
        let leased = state.leases(now).map(|(symbol, lease)| (lease.session, symbol));
        let awaited =
            (state.interests(now)).flat_map(|it| it.request.symbols().map(|s| (it.session, s)));
        let own: Vec<_> = leased.chain(awaited).collect();
        let Some((session, symbol)) = self.dice.fitting(own.iter().copied()) else {
            let (agent, symbols) = (self.agent(), self.dice.some(|dice| dice.symbol()));
            return match self.dice.one_in(3) {
                true => self.proposal_of(agent, symbols, false),
                false => Request::new(agent, Op::LeaseAcquire(self.lease_request(symbols))),
            };
        };
        let more = own.iter().filter(|it| it.0 == session && self.dice.one_in(2)).map(|it| it.1);
        let mut symbols: Vec<SymbolId> = more.chain([symbol]).cloned().collect();
        for whole in symbols.iter_mut().filter(|it| it.is_file()) {
            *whole = SymbolId::new(whole.path().clone(), self.dice.symbol().name());
        }
        symbols.extend(self.dice.maybe(8, |dice| dice.symbol()));
        // More reasons of one kind than a decision lists.
        if self.dice.one_in(40) {
            let inner =
                |at| SymbolId::new(symbol.path().clone(), &format!("{}.t{at}", symbol.name()));
            symbols.extend((0..20 + self.dice.up_to(3)).map(inner));
        }
        let agent = self.agent_of(session);
        self.proposal_of(agent, symbols, false)
    }

    pub(super) fn proposal_of(
        &mut self,
        actor: Actor,
        symbols: Vec<SymbolId>,
        is_import: bool,
    ) -> Request {
        let (state, delta) = (self.state, self.delta(symbols));
        let mut claim = delta.claim();
        match self.dice.below(48) {
            45 => claim.edits.pop_first().into_iter().for_each(|it| _ = claim.adds.insert(it)),
            46 => _ = claim.deletes.insert(self.dice.symbol()),
            47 => claim.edits = delta.paths().cloned().map(SymbolId::file).collect(),
            _ => {}
        }
        let work = Work { base: state.trunk(), tree: self.dice.object() };
        let mut proposal = Proposal::new(work, claim, self.dice.line());
        proposal.commit = (is_import || self.dice.one_in(48)).then(|| self.dice.object());
        let landed = || state.recent_changes().iter().rev().take(4).map(|it| it.change);
        let mut later = ProposalFactsV2::default();
        if Format::V2 <= state.format() && actor.session().is_some() {
            later.takes_back = landed().filter(|_| self.dice.one_in(12)).collect();
            later.unions = delta.paths().filter(|_| self.dice.one_in(16)).cloned().collect();
            later.concerns = self.concerns(&delta);
        }
        let facts = ProposalFacts {
            engine: self.engine(),
            base_on_trunk: !self.dice.one_in(64),
            brings_commits: proposal.commit.is_some() && self.dice.one_in(2),
            undoes: landed().filter(|_| self.dice.one_in(10)).collect(),
            affected: self.dice.few(8, |dice| dice.symbol()),
            delta,
        };
        let op = match is_import {
            true => Op::ImportExternal { remote: self.dice.line(), proposal, returns: [].into() },
            false => Op::ChangePropose(proposal),
        };
        Request { facts: Some(Facts::of_proposal(facts.into(), later)), ..Request::new(actor, op) }
    }

    fn delta(&mut self, symbols: Vec<SymbolId>) -> Delta {
        let (dice, mut delta) = (&mut *self.dice, Delta::default());
        (delta.lines_added, delta.lines_removed) = (dice.up_to(3).into(), dice.up_to(2).into());
        let deletes_all = symbols.len() > 20 && dice.one_in(2);
        for symbol in symbols {
            let path = symbol.path().clone();
            if !delta.paths().any(|it| *it == path) {
                let change = dice.pick(&[FileChange::Modify, FileChange::Add, FileChange::Delete]);
                delta.files.insert((path.clone(), change));
            }
            match dice.below(96) {
                _ if deletes_all => delta.tests_deleted.insert(symbol.clone()),
                80..=87 => delta.signature_changes.insert(symbol.clone()),
                88..=90 => delta.tests_deleted.insert(symbol.clone()),
                91..=93 => delta.tests_skipped.insert(symbol.clone()),
                94 => delta.conflict_markers.insert(path),
                95 => delta.case_collisions.insert(path),
                _ => false,
            };
            match dice.below(4) {
                _ if delta.symbols().any(|it| *it == symbol) => false,
                2 => delta.adds.insert(symbol),
                3 => delta.deletes.insert(symbol),
                _ => delta.edits.insert(symbol),
            };
        }
        delta
    }

    pub(super) fn concerns(&mut self, delta: &Delta) -> Concerns {
        let (dice, mut concerns) = (&mut *self.dice, Concerns::default());
        if dice.one_in(4) {
            let mut paths =
                |odds| Vec::from_iter(delta.paths().filter(|_| dice.one_in(odds)).cloned());
            let secret = |path: RepoPath| Secret::new(path, "token".parse().unwrap());
            concerns.check_files.extend(paths(5));
            concerns.descriptions.extend(paths(3));
            concerns.secrets.extend(paths(5).into_iter().map(secret));
            for weakened in [&mut concerns.tests_weakened, &mut concerns.support_weakened] {
                weakened.extend(dice.maybe(4, |_| delta.symbols().cloned()).into_iter().flatten());
            }
        }
        concerns
    }
}
