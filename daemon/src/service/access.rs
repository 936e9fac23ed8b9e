//! What a connection may see. An agent is not shown the words of a tainted one, since they
//! could carry an outsider's orders.

use std::collections::BTreeSet;

use lonca_core::{Entry, Line, Name, Op, SessionId, State};

use crate::base::{Error, ErrorKind};
use crate::protocol::event::{Event, Happening};
use crate::protocol::{Status, subject};
use crate::transport::{Principal, Rank};

pub(crate) struct Access(Principal);

impl Access {
    pub(crate) fn of(principal: Principal) -> Self {
        Self(principal)
    }

    pub(crate) fn lower(&mut self, to: Principal) {
        self.0 = to;
    }

    pub(crate) fn is_runner(&self) -> bool {
        self.0.rank() == Rank::Runner
    }

    /// The session that the connection has entered, with its repository.
    pub(crate) fn entered(&self) -> Option<(&Name, SessionId)> {
        match &self.0 {
            Principal::Session { repo, session } => Some((repo, *session)),
            _ => None,
        }
    }

    pub(crate) fn session(&self) -> Option<SessionId> {
        self.entered().map(|(_, session)| session)
    }

    pub(crate) fn sees_repo(&self, name: &Name) -> bool {
        self.0.repo().is_none_or(|own| own == name)
    }

    pub(crate) fn may_act_as(&self, state: &State, session: SessionId) -> bool {
        self.session().is_none_or(|own| own == session || state.descends(session, own))
    }

    /// Refuses it unless it covers one of `ranks`.
    pub(crate) fn require(&self, ranks: &[Rank]) -> Result<(), Error> {
        let own = self.0.rank();
        Err(forbidden(match own {
            _ if ranks.iter().any(|rank| own.covers(*rank)) => return Ok(()),
            _ if ranks == [Rank::Runner] => "only a runner may do that",
            Rank::Runner => "a runner's key only runs checks",
            Rank::Reader => "this key may only read; `lonca server authorize` makes it a member's",
            Rank::Session => "only a human may do that, from outside a workspace",
            Rank::Member => "that is done on the server itself, under its own account",
            _ => "a hardened daemon is stopped by root: `systemctl stop lonca`",
        }))
    }

    /// Whether a session's words are kept from it. One that has been forgotten may have been tainted.
    pub(crate) fn is_shielded_from(&self, state: &State, author: Option<SessionId>) -> bool {
        let root = |id| state.lineage(id).last().map(|session| session.workspace);
        self.session().zip(author).is_some_and(|(own, author)| {
            let is_doubtful =
                state.sessions().get(&author).is_none_or(|it| it.tainted_by.is_some());
            is_doubtful && own != author && (root(own).is_none() || root(own) != root(author))
        })
    }

    pub(crate) fn may_read(&self, state: &State, entry: &Entry) -> bool {
        let author = match &entry.op {
            Op::SessionTaint { session, .. } => Some(*session),
            // The first has its task's title, and the second may have its agent's file names.
            Op::TaskStart { .. } | Op::TaskEnd(_) => subject(&entry.op),
            _ => entry.actor.session(),
        };
        !self.is_shielded_from(state, author) && !self.is_shielded_from_tasks(&entry.op)
    }

    fn is_shielded_from_tasks(&self, op: &Op) -> bool {
        self.session().is_some() && op.new_tasks().iter().any(|task| task.source.is_some())
    }

    pub(crate) fn require_readable(&self, state: &State, entry: &Entry) -> Result<(), Error> {
        if !self.may_read(state, entry) {
            return Err(forbidden("that is a tainted session's, and is not shown to other agents"));
        }
        Ok(())
    }

    pub(crate) fn censor(&self, state: &State, status: &mut Status) {
        let hides = |session| self.is_shielded_from(state, Some(session));
        let of_tasks: BTreeSet<SessionId> = state
            .tasks()
            .values()
            .filter(|it| it.source.is_some())
            .filter_map(|it| Some(it.run.as_ref()?.workspace))
            .collect();
        for session in status.sessions.values_mut().filter(|it| hides(it.grant.session)) {
            session.tainted_by = Some(Line::flatten("outside content"));
            session
                .grant
                .task
                .take_if(|_| session.parent.is_some() || of_tasks.contains(&session.workspace));
        }
        status
            .leases
            .values_mut()
            .filter(|it| hides(it.session))
            .for_each(|it| it.intent = Line::default());
        status
            .interests
            .iter_mut()
            .filter(|it| hides(it.session))
            .for_each(|it| it.request.intent = Line::default());
        status.requests.retain(|_, request| match &mut request.op {
            op if !request.actor.session().is_some_and(hides) => !self.is_shielded_from_tasks(op),
            Op::ChangePropose(proposal) => {
                proposal.intent = Line::default();
                true
            }
            _ => false,
        });
    }

    /// The event as it may be shown, if this connection may see it.
    pub(crate) fn receive(&self, state: &State, event: &Event) -> Option<Event> {
        let is_addressed = |own| event.session.is_some_and(|it| state.share_workspace(it, own));
        let mut event = self.session().is_none_or(is_addressed).then(|| event.clone())?;
        if let Happening::LeaseWanted { by, message, .. }
        | Happening::LeaseGiven { by, message, .. }
        | Happening::LeaseDeclined { by, message, .. } = &mut event.what
            && self.is_shielded_from(state, Some(*by))
        {
            *message = Line::default();
        }
        Some(event)
    }
}

pub(crate) fn forbidden(why: &str) -> Error {
    ErrorKind::Forbidden.error(why)
}
