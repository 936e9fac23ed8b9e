//! The methods by which an agent's side reports on its session, and hears of it.

use std::time::{Duration, Instant};

use lonca_core::{Actor, Hash, Observation, Op, Reason, SessionId, State};

use super::Service;
use super::names::check_names;
use crate::base::limits::HANG_UP_INTERVAL;
use crate::base::{Error, ErrorKind};
use crate::protocol::event::{Event, Happening};
use crate::protocol::{Attend, Enter, GetEvents, Observe, Receipt, Taint};
use crate::repo::{Repo, Submission, lease_renewal};
use crate::service::access::forbidden;
use crate::transport::quota::{Counted, Resource};
use crate::transport::{Caller, Principal};

/// How much of a failing check's output an event carries.
const OUTPUT_BYTES_MAX: usize = 8 << 10;

impl Service<'_> {
    /// The agent whose token this is.
    pub(super) fn agent(
        &self,
        repo: &Repo,
        session: SessionId,
        token: &str,
    ) -> Result<Actor, Error> {
        let state = &repo.view().state;
        let grant = state.sessions().get(&session).map(|session| &session.grant);
        (grant.filter(|it| it.token_hash == Hash::of(token.as_bytes())))
            .filter(|_| self.access.may_act_as(state, session))
            .map(|grant| Actor::Agent { name: grant.agent.clone(), session })
            .ok_or_else(|| Error::no_credential(&[Reason::UnknownSession]))
    }

    pub(super) fn count_request(&self, repo: &Repo, session: SessionId) -> Result<(), Error> {
        let family = repo.view().state.family_of(session);
        self.registry.quota.count(Counted::Request, family, repo.timeline.now())
    }

    /// Needs no credential, since the connection only loses by it.
    pub(super) fn enter(
        &mut self,
        Enter { repo: name, session, token }: Enter,
    ) -> Result<(), Error> {
        let repo = self.repo(&name)?;
        if !self.access.may_act_as(&repo.view().state, session) {
            return Err(forbidden("this connection belongs to another session"));
        }
        if self.permits.is_empty() {
            let needs = [Resource::ConnectionOf(session), Resource::AgentsConnection];
            self.permits = needs
                .into_iter()
                .map(|it| self.registry.quota.take(it))
                .collect::<Result<_, _>>()?;
        }
        self.access.lower(Principal::Session { repo: name, session });
        match token.and_then(|token| self.agent(&repo, session, &token).ok()) {
            Some(agent) => lease_renewal::renew_if_due(&repo, &agent),
            None => Ok(()),
        }
    }

    pub(super) fn attend(
        &self,
        Attend { repo, session, token, ends }: Attend,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        // A session outlives a cut link.
        let ends = || ends && (!self.is_remote || caller.has_said_farewell());
        lease_renewal::attend(&repo, &self.agent(&repo, session, &token)?, ends, || {
            caller.has_gone()
        })
    }

    pub(super) fn taint(
        &self,
        Taint { repo, session, token, source }: Taint,
    ) -> Result<Option<Receipt>, Error> {
        let repo = self.repo(&repo)?;
        self.agent(&repo, session, &token)?;
        report(&repo, Op::SessionTaint { session, source }, move |state| !state.is_tainted(session))
    }

    pub(super) fn observe(&self, call: Observe) -> Result<Option<Receipt>, Error> {
        let Observe { repo, session, token, mut seen, unseen } = call;
        let repo = self.repo(&repo)?;
        self.agent(&repo, session, &token)?;
        let is_news = repo.view().state.sessions().get(&session).is_some_and(|known| {
            seen.retain(|path| !known.writes.contains_key(path));
            known.is_live(repo.timeline.now())
                && match known.observation {
                    Observation::Unobserved => known.grant.harness.is_some(),
                    Observation::Hooks | Observation::HooksSandbox => {
                        !seen.is_empty() || !unseen.is_empty()
                    }
                    Observation::Isolated => false,
                }
        });
        if !is_news {
            return Ok(None);
        }
        let op = Op::SessionObserve { session, seen, unseen };
        check_names(&op)?;
        self.count_request(&repo, session)?;
        repo.submit(Submission::new(Actor::Daemon, op)).map(Some)
    }

    /// A client on another machine has got its news once it says anything more. What was sent into a cut
    /// link is sent again.
    pub(crate) fn confirm_news(&mut self) {
        if let Some((id, (repo, session))) = self.unconfirmed.take().zip(self.access.entered())
            && let Ok(repo) = self.registry.get(repo)
        {
            repo.with_event_buffer(|event_buffer, _| event_buffer.mark_read(session, id));
        }
    }

    pub(super) fn events(&mut self, call: GetEvents, caller: &Caller) -> Result<u64, Error> {
        let GetEvents { repo, mut after, wait_ms, follow } = call;
        let (repo, started) = (self.repo(&repo)?, Instant::now());
        let reader = self.access.session().filter(|_| after.is_none());
        loop {
            let (events, last): (Vec<Event>, u64) =
                repo.with_event_buffer(|event_buffer, state| {
                    let read = reader.map(|session| event_buffer.last_read(session));
                    if let Some(session) = reader.filter(|_| !self.is_remote) {
                        event_buffer.mark_read(session, event_buffer.last_id());
                    }
                    let events = event_buffer.after(after.or(read).unwrap_or(0));
                    (
                        events.filter_map(|it| self.access.receive(state, it)).collect(),
                        event_buffer.last_id(),
                    )
                });
            let left = Duration::from(wait_ms).saturating_sub(started.elapsed());
            let is_done = !follow && (!events.is_empty() || left.is_zero());
            events.into_iter().try_for_each(|event| caller.send_item(with_output(&repo, event)))?;
            if is_done || caller.has_gone() {
                self.unconfirmed = reader.filter(|_| self.is_remote).map(|_| last);
                return Ok(last);
            }
            after = Some(last);
            repo.wait_for_event(
                last,
                if follow { HANG_UP_INTERVAL } else { left.min(HANG_UP_INTERVAL) },
            )?;
        }
    }
}

/// Logs what a session says of itself as the daemon's own entry, unless it is known already.
fn report(
    repo: &Repo,
    op: Op,
    is_news: impl Fn(&State) -> bool + Send + 'static,
) -> Result<Option<Receipt>, Error> {
    match repo
        .submit(Submission { is_current: Box::new(is_news), ..Submission::new(Actor::Daemon, op) })
    {
        Err(error) if error.kind == ErrorKind::Outdated => Ok(None),
        answer => answer.map(Some),
    }
}

/// An output that has been redacted is left out.
fn with_output(repo: &Repo, mut event: Event) -> Event {
    if let Happening::Failed { blob: Some(blob), output, .. } = &mut event.what {
        *output = repo.store().ok().and_then(|store| store.read_blob(*blob).ok()).map(|bytes| {
            let (_, end) = bytes.split_at(bytes.len().saturating_sub(OUTPUT_BYTES_MAX));
            String::from_utf8_lossy(end).into_owned()
        });
    }
    event
}
