//! Requests about sessions and their leases.

use std::collections::BTreeSet;

use lonca_core::{
    Action, Actor, Format, Grant, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Limits, Millis,
    Negotiation, Op, SessionId, Step, SymbolId,
};
use strum::IntoEnumIterator;

use super::requests::{Asker, Request};

impl Asker<'_, '_> {
    pub(super) fn on_sessions(&mut self, action: Action) -> Option<Request> {
        let (actor, op) = match action {
            Action::SessionStart => {
                let (limits, mut grant) = (self.limits(), self.grant());
                grant.harness = self.dice.maybe(2, |dice| dice.agent());
                grant.harness_sandbox = self.dice.one_in(4);
                grant.resumes = self.dice.one_in(4).then(|| self.any_session());
                (self.human(), Op::SessionStart(Grant { limits, ..grant }))
            }
            Action::CapAttenuate => {
                // The youngest is the likeliest, so that families grow deep.
                let youngest = self.live_sessions().last().filter(|_| self.dice.one_in(2));
                let session = youngest.map_or_else(|| self.session(), |it| it.grant.session);
                let mut grant = self.grant();
                if let Some(parent) = self.state.sessions().get(&session) {
                    grant.limits = self.limits().or(parent.grant.limits.clone());
                    grant.agent = parent.grant.agent.clone();
                }
                self.widen(&mut grant);
                (self.agent_of(session), Op::CapAttenuate(grant))
            }
            Action::SessionIsolate => {
                (self.human(), Op::SessionIsolate { session: self.session() })
            }
            Action::SessionObserve => {
                let (seen, unseen) =
                    (self.dice.some(|it| it.path()), self.dice.few(4, |it| it.path()));
                (Actor::Daemon, Op::SessionObserve { session: self.session(), seen, unseen })
            }
            Action::SessionTaint => (
                Actor::Daemon,
                Op::SessionTaint { session: self.session(), source: self.dice.line() },
            ),
            Action::SessionEnd => {
                let session = self.session();
                (self.human_or_agent(Some(session)), Op::SessionEnd { session })
            }
            Action::CapRevoke => {
                let session = self.any_session();
                let parent = self.state.sessions().get(&session).and_then(|it| it.parent);
                (self.human_or_agent(parent), Op::CapRevoke { session })
            }
            _ => return None,
        };
        Some(Request::new(actor, op))
    }

    /// One without limits, for a new session.
    pub(super) fn grant(&mut self) -> Grant {
        let state = self.state;
        let is_forgotten = |id: &SessionId| !state.sessions().contains_key(id);
        let runs = self.state.tasks().values().filter_map(|task| task.run.as_ref());
        let workspaces = self.state.sessions().values().map(|it| it.workspace);
        let workspaces: BTreeSet<_> = workspaces.chain(runs.map(|it| it.workspace)).collect();
        let used = match self.dice.below(32) {
            31 => Some(self.any_session()),
            // These may be the ids of sessions that have been forgotten.
            30 => Some(SessionId(u64::from(self.dice.up_to(16)).to_be_bytes())),
            26..30 => self.dice.among(workspaces.iter().copied().filter(is_forgotten)),
            _ => None,
        };
        // Format 1 would let it into that workspace, whose sessions may then hold overlapping leases.
        let joins = |id: &SessionId| is_forgotten(id) && workspaces.contains(id);
        let used = used.filter(|id| Format::V2 <= self.state.format() || !joins(id));
        let session = used.unwrap_or(SessionId(self.state.next_seq().get().to_be_bytes()));
        let ttl_ms = self.dice.maybe(4, |dice| dice.span()).unwrap_or(Millis::minutes(24 * 60));
        let task = self.dice.maybe(2, |dice| dice.line());
        Grant { task, ..Grant::new(session, "", self.dice.agent(), ttl_ms) }
    }

    pub(super) fn limits(&mut self) -> Limits {
        let (dice, format) = (&mut *self.dice, self.state.format());
        if !dice.one_in(3) {
            return Limits::default();
        }
        Limits {
            paths: dice.maybe(3, |dice| dice.paths()),
            symbols: dice.maybe(5, |dice| dice.some(|it| it.symbol())),
            ops: dice.maybe(6, |dice| {
                Action::iter().filter(|it| it.since() <= format && !dice.one_in(6)).collect()
            }),
            files: dice.maybe(4, |dice| dice.up_to(3)),
            lines: dice.maybe(4, |dice| dice.up_to(6)),
            rate: dice.maybe(4, |dice| dice.up_to(6)),
            hold: dice.one_in(5),
        }
    }

    /// Now and then asks for more than whoever gives the grant has.
    pub(super) fn widen(&mut self, grant: &mut Grant) {
        match self.dice.below(40) {
            35 => grant.limits = self.limits(),
            36 => grant.agent = self.dice.agent(),
            37 => grant.harness = Some(self.dice.agent()),
            38 => grant.harness_sandbox = true,
            39 => grant.resumes = Some(self.any_session()),
            _ => {}
        }
    }

    pub(super) fn on_leases(&mut self, action: Action) -> Option<Request> {
        let (state, now, mut session) = (self.state, self.now, self.session());
        let held = self.dice.among(state.leases(Millis::default()));
        let waiting = self.dice.among(state.interests(Millis::default()));
        let mut symbols: Vec<SymbolId> = self.dice.some(|dice| dice.symbol());
        let op = match action {
            Action::LeaseAcquire => {
                if let Some(interest) = waiting.filter(|_| self.dice.one_in(3)) {
                    (session, symbols) =
                        (interest.session, interest.request.symbols().cloned().collect());
                }
                Op::LeaseAcquire(self.lease_request(symbols))
            }
            Action::LeaseInterest => {
                let pinned = state
                    .requests()
                    .values()
                    .flat_map(|it| &it.facts)
                    .flat_map(|it| it.delta.symbols());
                let taken = self.dice.among(pinned.chain(held.map(|(symbol, _)| symbol)));
                symbols.truncate(self.dice.below(2));
                symbols.extend(taken.cloned());
                Op::LeaseInterest(self.lease_request(symbols))
            }
            Action::LeaseRelease => {
                if let Some((symbol, lease)) = held.filter(|_| !self.dice.one_in(4)) {
                    (session, symbols) = (lease.session, vec![symbol.clone()]);
                }
                let op = Op::LeaseRelease { symbols: symbols.into_iter().collect() };
                return Some(Request::new(self.human_or_agent(Some(session)), op));
            }
            Action::LeaseRenew => Op::LeaseRenew {},
            Action::Negotiate => {
                let (mut step, mut to) =
                    (self.dice.pick(&[Step::Give, Step::Decline, Step::Ask]), None);
                let is_wanted = |held: &SymbolId| waiting.is_some_and(|it| it.request.wants(held));
                let wanted = self.dice.fitting(state.leases(now).filter(|it| is_wanted(it.0)));
                match (wanted, held) {
                    (Some((symbol, lease)), _) if step != Step::Ask => {
                        (session, symbols, to) =
                            (lease.session, vec![symbol.clone()], waiting.map(|it| it.session));
                    }
                    (_, Some((symbol, _))) if !self.dice.one_in(4) => {
                        (step, symbols) = (Step::Ask, vec![symbol.clone()])
                    }
                    _ => to = Some(self.session()),
                }
                let symbols = BTreeSet::from_iter(symbols);
                Op::Negotiate(Negotiation { step, symbols, to, message: self.dice.line() })
            }
            Action::DaemonResume => {
                let stopped_ms =
                    self.dice.pick(&[state.time_ms(), now, now.since(Millis::minutes(1))]);
                return Some(Request::new(Actor::Daemon, Op::DaemonResume { stopped_ms }));
            }
            _ => return None,
        };
        Some(Request::new(self.agent_of(session), op))
    }

    pub(super) fn lease_request(&mut self, symbols: Vec<SymbolId>) -> LeaseRequest {
        let kind = self.dice.pick(&[LeaseKind::Edit, LeaseKind::Insert]);
        LeaseRequest {
            set: LeaseSetId::default(),
            items: symbols.into_iter().map(|symbol| LeaseItem { symbol, kind }).collect(),
            intent: self.dice.line(),
            ttl_ms: self.dice.maybe(3, |dice| dice.span()).unwrap_or(Millis::minutes(10)),
            until_landed: !self.dice.one_in(3),
        }
    }
}
