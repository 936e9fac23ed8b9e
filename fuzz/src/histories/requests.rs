//! The next request of a history. Most are what somebody would really ask for in that state, since
//! requests at random would nearly all be denied, and get nowhere.

use lonca_core::{
    Action, Actor, Evidence, Facts, Millis, Name, Op, Phase, Seq, Session, SessionId, State,
};

use super::dice::Dice;

pub(super) struct Request {
    pub(super) actor: Actor,
    pub(super) op: Op,
    pub(super) facts: Option<Facts>,
    pub(super) evidence: Vec<Evidence>,
}

impl Request {
    pub(super) fn new(actor: Actor, op: Op) -> Self {
        Self { actor, op, facts: None, evidence: Vec::new() }
    }
}

/// Makes requests in one state.
pub(super) struct Asker<'a, 'bytes> {
    pub(super) dice: &'a mut Dice<'bytes>,
    pub(super) state: &'a State,
    pub(super) now: Millis,
    /// The last proposals, whatever became of them.
    pub(super) proposals: &'a [Seq],
    /// The last changes to fail a check.
    pub(super) failed: &'a [Seq],
}

/// How often an action is asked for, beside the others.
pub(super) fn weight(action: Action) -> usize {
    use Action::*;
    match action {
        FileAdd | FileModify | FileDelete | ChangeLand => 0,
        ChangePropose | LeaseAcquire => 24,
        ChangeIntegrate | Approve => 16,
        LeaseInterest | Negotiate | ChangeCheck | TaskStart | TaskEnd => 8,
        SessionStart | CapAttenuate | SessionObserve | ChangeRetry | Unfreeze => 4,
        LeaseRelease | LeaseRenew | TaskAdd | TaskSuggest | WorkerEnroll | FormatUpgrade => 3,
        SessionIsolate | HumanEnroll | ChangeHold | ChangePark | TaskRetry | ServerAuthorize => 2,
        _ => 1,
    }
}

impl<'a> Asker<'a, '_> {
    /// A request for `action`, or for something that must come first.
    pub(super) fn ask(&mut self, action: Action) -> Request {
        use Action::*;
        let state = self.state;
        let action = match action {
            _ if self.dice.one_in(12) => action,
            _ if state.frozen().is_some() && self.dice.one_in(4) => Unfreeze,
            _ if self.live_sessions().count() < 2 && self.dice.one_in(2) => SessionStart,
            _ if state.next_seq().get() < 8 && self.dice.one_in(4) => HumanEnroll,
            _ if state.format() < action.since() && action != FormatUpgrade => ChangeIntegrate,
            FormatUpgrade if state.format() == action.since() => LeaseAcquire,
            Unfreeze if state.frozen().is_none() => LeaseAcquire,
            action => action,
        };
        let request = (self.on_sessions(action))
            .or_else(|| self.on_leases(action))
            .or_else(|| self.on_changes(action))
            .or_else(|| self.on_tasks(action))
            .or_else(|| self.on_governance(action));
        // There is nothing yet that it could be about.
        let mut request = request.unwrap_or_else(|| self.proposal());
        if self.dice.one_in(64) {
            request.actor = [Self::human, Self::agent, Self::worker, |_: &mut Self| Actor::Daemon]
                [self.dice.below(4)](self);
        }
        // The engine finds those in an agent's proposal only.
        if let (Some(Facts::ProposalV2 { facts, .. }), None) =
            (&request.facts, request.actor.session())
        {
            request.facts = Some(Facts::Proposal(facts.clone()));
        }
        if self.dice.one_in(256) {
            request = Request::new(request.actor, Op::Unknown { name: self.dice.line() });
        }
        request
    }

    pub(super) fn live_sessions(&self) -> impl Iterator<Item = &'a Session> + use<'a> {
        let now = self.now;
        self.state.sessions().values().filter(move |it| it.is_live(now))
    }

    pub(super) fn session(&mut self) -> SessionId {
        let running = self.state.tasks().values().filter(|it| it.phase == Phase::Running);
        if let Some(run) =
            self.dice.among(running.flat_map(|it| &it.run)).filter(|_| self.dice.one_in(2))
        {
            return run.session;
        }
        (self.dice.fitting(self.live_sessions()).map(|it| it.grant.session))
            .unwrap_or_else(|| self.any_session())
    }

    /// One that may have ended, and now and then one that never was.
    pub(super) fn any_session(&mut self) -> SessionId {
        self.dice.fitting(self.state.sessions().keys().copied()).unwrap_or_default()
    }

    pub(super) fn agent_of(&mut self, session: SessionId) -> Actor {
        let known = self.state.sessions().get(&session).filter(|_| !self.dice.one_in(256));
        let name = known.map_or_else(|| self.dice.agent(), |it| it.grant.agent.clone());
        Actor::Agent { name, session }
    }

    pub(super) fn agent(&mut self) -> Actor {
        let session = self.session();
        self.agent_of(session)
    }

    pub(super) fn human_name(&mut self) -> Name {
        let enrolled = self.dice.among(self.state.humans().keys().cloned());
        enrolled.filter(|_| !self.dice.one_in(128)).unwrap_or_else(|| self.dice.human())
    }

    pub(super) fn human(&mut self) -> Actor {
        Actor::Human { name: self.human_name() }
    }

    pub(super) fn human_or_agent(&mut self, session: Option<SessionId>) -> Actor {
        match (session, self.dice.below(4)) {
            (Some(session), 0 | 1) => self.agent_of(session),
            (_, 2) => self.agent(),
            _ => self.human(),
        }
    }

    pub(super) fn worker_id(&mut self) -> Seq {
        let known = self.dice.fitting(self.state.workers().keys().copied());
        known.unwrap_or_else(|| self.dice.seq(self.state))
    }

    pub(super) fn worker(&mut self) -> Actor {
        Actor::Worker { worker: self.worker_id() }
    }
}
