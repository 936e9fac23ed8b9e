//! Keeps the leases of agents that are there, also across a time in which the daemon was not.

use std::fs;
use std::time::Duration;

use lonca_core::{Actor, Millis, Op, Outcome, State, decide};

use crate::base::Error;
use crate::repo::{Repo, Submission};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// Renews the agent's leases if one is half spent. A renewal that would not be allowed is not
/// asked for, or it would be denied again and again.
pub(crate) fn renew_if_due(repo: &Repo, agent: &Actor) -> Result<(), Error> {
    let is_due = |state: &State| {
        let (time_ms, op) = (repo.timeline.now(), Op::LeaseRenew {});
        let Some(session) = agent.session().and_then(|id| state.sessions().get(&id)) else {
            return false;
        };
        let own = session.grant.session;
        let leases =
            state.leases(time_ms).filter(|(_, it)| it.session == own).map(|(_, it)| it.ttl_ms);
        let interests =
            state.interests(time_ms).filter(|it| it.session == own).map(|it| it.request.ttl_ms);
        let idle_ms = time_ms.since(session.active_ms);
        let ctx = state.ctx(time_ms);
        leases.chain(interests).any(|ttl_ms| ttl_ms <= idle_ms + idle_ms)
            && decide(state, agent, &op, None, &ctx).outcome == Outcome::Allow
    };
    // The view is let go first, so that the writer need not copy the state.
    let is_due = is_due(&repo.view().state);
    if is_due {
        repo.submit(Submission::new(agent.clone(), Op::LeaseRenew {}))?;
    }
    Ok(())
}

/// Renews the agent's leases until its session is over or its client has gone. If it then `ends`, the
/// session goes with the client.
pub(crate) fn attend(
    repo: &Repo,
    agent: &Actor,
    ends: impl Fn() -> bool,
    has_gone: impl Fn() -> bool,
) -> Result<(), Error> {
    let session = agent.session().unwrap_or_default();
    let is_over = |state: &State| {
        state.sessions().get(&session).is_none_or(|it| !it.is_live(repo.timeline.now()))
    };
    while !is_over(&repo.wait_until(LOOK_INTERVAL, |_, _| false)?.state) {
        if has_gone() {
            let end = Submission::new(agent.clone(), Op::SessionEnd { session });
            return if ends() { repo.submit(end).map(drop) } else { Ok(()) };
        }
        renew_if_due(repo, agent)?;
    }
    Ok(())
}

/// Notes that the daemon still runs. Without the note, its last entry says when it last did.
pub(crate) fn note_alive(repo: &Repo) {
    let has_leases = repo.view().state.leases(Millis::default()).next().is_some();
    if has_leases && repo.require_own_store().is_ok() {
        let _ = fs::write(&repo.alive, repo.timeline.now().to_string());
    }
}

/// Gives the leases their time back, if the daemon's absence has cost one half of what it had left.
pub(crate) fn make_up_for_absence(repo: &Repo) -> Result<(), Error> {
    let (state, now) = (repo.state(), repo.timeline.now());
    let noted =
        fs::read_to_string(&repo.alive).ok().and_then(|text| text.parse().ok()).map(Millis::new);
    let stopped_ms = noted.unwrap_or_default().clamp(state.time_ms(), now);
    let is_harmed = state.leases(stopped_ms).any(|(_, lease)| {
        let is_live = state.sessions().get(&lease.session).is_some_and(|it| it.is_live(now));
        is_live && lease.until_ms.since(now) < now.since(stopped_ms)
    });
    if is_harmed {
        repo.submit(Submission::new(Actor::Daemon, Op::DaemonResume { stopped_ms }))?;
    }
    Ok(())
}
