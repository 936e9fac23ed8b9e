//! Sessions from their start to their end.

use std::collections::{BTreeMap, BTreeSet};

use crate::steps::limits::{RATE_WINDOW, WRITES_MAX};
use crate::{
    Action, Entry, Grant, Line, Observation, Op, Outcome, Reason, RepoPath, Seq, Session,
    SessionId, State,
};

/// Keeps the counters that any request moves, whatever its outcome.
pub(crate) fn count_request(state: &mut State, entry: &Entry) {
    let Some(own) = entry.actor.session() else { return };
    state.sessions.update(own, |session| {
        session.denials += u64::from(entry.decision.outcome == Outcome::Deny);
        if let Op::ChangePropose(_) = entry.op {
            session.proposed = Some(entry.seq);
        }
    });
    // Or an agent that keeps trying would never be let in again.
    if entry.decision.reasons.contains(&Reason::RateLimited)
        || !entry.op.action().is_ok_and(Action::is_rated)
    {
        return;
    }
    let rated = state.lineage(own).filter(|it| it.grant.limits.rate.is_some());
    for id in rated.map(|it| it.grant.session).collect::<Vec<_>>() {
        state.sessions.update(id, |session| {
            session.recent.retain(|time| entry.time_ms < *time + RATE_WINDOW);
            session.recent.push_back(entry.time_ms);
        });
    }
}

/// Each session that has worked in the workspace of `member`.
pub(crate) fn of_workspace(state: &State, member: Option<SessionId>) -> BTreeSet<SessionId> {
    let workspace = member.and_then(|id| state.sessions.get(&id)).map(|it| it.workspace);
    let sessions = workspace.into_iter().flat_map(|it| state.sessions.in_workspace(it));
    sessions.map(|session| session.grant.session).collect()
}

pub(crate) fn start(state: &mut State, grant: &Grant, parent: Option<SessionId>) {
    let mut session = Session {
        grant: grant.clone(),
        parent,
        workspace: grant.session,
        until_ms: state.time_ms + grant.ttl_ms,
        active_ms: state.time_ms,
        ended: false,
        revoked: false,
        observation: Observation::Unobserved,
        has_unwatched_past: false,
        writes: BTreeMap::new(),
        tainted_by: None,
        recent: [].into(),
        denials: 0,
        proposed: None,
        landed: None,
    };
    if let Some(parent) = parent.and_then(|id| state.sessions.get(&id)) {
        session.until_ms = session.until_ms.min(parent.until_ms);
        session.tainted_by = parent.tainted_by.clone();
        session.has_unwatched_past = parent.has_unwatched_past;
        // Its token cannot leave the sandbox, but no hook follows it to its own workspace.
        if parent.observation == Observation::Isolated {
            session.observation = Observation::Isolated;
        }
    }
    take_over(state, &mut session);
    state.sessions.insert(session);
}

/// Gives a session all that belongs to the workspace which it resumes, and ends those that had it.
fn take_over(state: &mut State, heir: &mut Session) {
    let earlier = of_workspace(state, heir.grant.resumes);
    for session in earlier.iter().filter_map(|id| state.sessions.get(id)) {
        heir.workspace = session.workspace;
        heir.tainted_by = heir.tainted_by.take().or(session.tainted_by.clone());
        heir.proposed = heir.proposed.max(session.proposed);
    }
    if let Some(last) = heir.grant.resumes.and_then(|id| state.sessions.get(&id)) {
        heir.landed = last.landed;
        heir.writes = last.writes.clone();
        heir.has_unwatched_past = last.has_unwatched_past
            || last.observation == Observation::Unobserved
            || last.writes.values().any(Option::is_some);
    }
    earlier.into_iter().for_each(|id| end(state, id));
}

pub(crate) fn isolate(state: &mut State, id: SessionId) {
    state.sessions.update(id, |session| session.observation = Observation::Isolated);
}

pub(crate) fn observe(
    session: &mut Session,
    seq: Seq,
    seen: &BTreeSet<RepoPath>,
    unseen: &BTreeSet<RepoPath>,
) {
    if session.observation == Observation::Unobserved && session.grant.harness.is_some() {
        let is_confined = session.grant.harness_sandbox;
        session.observation =
            if is_confined { Observation::HooksSandbox } else { Observation::Hooks };
    }
    for (path, missed) in
        unseen.iter().map(|it| (it, Some(seq))).chain(seen.iter().map(|it| (it, None)))
    {
        if session.writes.len() < WRITES_MAX || session.writes.contains_key(path) {
            let last = session.writes.entry(path.clone()).or_default();
            *last = missed.or(*last);
        }
    }
}

/// Content passes freely between a parent and its children, so the whole family is tainted.
pub(crate) fn taint(state: &mut State, id: SessionId, source: &Line) {
    for_subtree(state, state.family_of(id), |session| {
        session.tainted_by.get_or_insert_with(|| source.clone());
    });
}

pub(crate) fn end(state: &mut State, id: SessionId) {
    let now = state.time_ms;
    let ended = for_subtree(state, id, |session| {
        session.ended = true;
        session.until_ms = session.until_ms.min(now);
    });
    state.leases.retain(|_, lease| !ended.contains(&lease.session));
    state.interests.retain(|interest| !ended.contains(&interest.session));
}

pub(crate) fn revoke(state: &mut State, id: SessionId) {
    end(state, id);
    let revoked = for_subtree(state, id, |session| session.revoked = true);
    state.requests.retain(|_, it| it.actor.session().is_none_or(|it| !revoked.contains(&it)));
}

/// Changes a session and all that were made from it, and returns their ids.
fn for_subtree(
    state: &mut State,
    root: SessionId,
    mut change: impl FnMut(&mut Session),
) -> BTreeSet<SessionId> {
    let ids = state.subtree(root);
    ids.iter().for_each(|id| state.sessions.update(*id, &mut change));
    ids
}
