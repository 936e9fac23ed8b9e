//! How sessions start, change and end.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Entry, Grant, Op};
use crate::state::{Observation, Session, State, Write};
use crate::values::Path;
use crate::values::time::{RATE_WINDOW, WEEK, after};

const WRITES_MAX: usize = 20_000;
const REMEMBERED_MS: u64 = 2 * WEEK;

pub fn start(state: &mut State, grant: &Grant, parent: Option<&str>) {
    let mut session = Session {
        grant: grant.clone(),
        parent: parent.map(String::from),
        workspace: grant.session.clone(),
        until_ms: after(state.time_ms, grant.ttl_ms),
        is_ended: false,
        is_revoked: false,
        tainted_by: None,
        observation: Observation::Unobserved,
        has_unwatched_past: false,
        writes: BTreeMap::new(),
        recent: Vec::new(),
        last_proposal: None,
        last_landing: None,
    };
    if let Some(parent) = parent.and_then(|id| state.sessions.get(id)) {
        session.until_ms = session.until_ms.min(parent.until_ms);
        session.tainted_by.clone_from(&parent.tainted_by);
        session.has_unwatched_past = parent.has_unwatched_past;
        if parent.observation == Observation::Isolated {
            session.observation = Observation::Isolated;
        }
    }
    if let Some(resumed) = grant.resumes.as_ref().and_then(|id| state.sessions.get(id)) {
        session.workspace.clone_from(&resumed.workspace);
        session.writes.clone_from(&resumed.writes);
        session.has_unwatched_past = resumed.has_unwatched_past
            || resumed.observation == Observation::Unobserved
            || resumed.writes.values().any(|write| matches!(write, Write::Unseen(_)));
        session.last_landing = resumed.last_landing;
        let earlier = sharing_workspace(state, resumed.id());
        session.tainted_by = among(state, &earlier).find_map(|earlier| earlier.tainted_by.clone());
        session.last_proposal =
            among(state, &earlier).filter_map(|earlier| earlier.last_proposal).max();
        for id in &earlier {
            end(state, id);
        }
    }
    state.sessions.insert(grant.session.clone(), session);
}

pub fn observe(state: &mut State, seq: u64, id: &str, seen: &[Path], unseen: &[Path]) {
    let Some(session) = state.sessions.get_mut(id) else { return };
    if session.observation == Observation::Unobserved && session.grant.harness.is_some() {
        session.observation = if session.grant.harness_sandbox {
            Observation::HooksSandbox
        } else {
            Observation::Hooks
        };
    }
    for path in unseen {
        if session.writes.contains_key(path) || session.writes.len() < WRITES_MAX {
            session.writes.insert(path.clone(), Write::Unseen(seq));
        }
    }
    for path in seen {
        if session.writes.len() < WRITES_MAX {
            session.writes.entry(path.clone()).or_insert(Write::Seen);
        }
    }
}

pub fn isolate(state: &mut State, id: &str) {
    if let Some(session) = state.sessions.get_mut(id) {
        session.observation = Observation::Isolated;
    }
}

pub fn taint(state: &mut State, id: &str, source: &str) {
    let family = ids(state.family(id));
    for session in among(state, &family) {
        session.tainted_by.get_or_insert_with(|| source.to_owned());
    }
}

pub fn end(state: &mut State, id: &str) {
    let now = state.time_ms;
    let ended = ids(state.descendants(id));
    for session in among(state, &ended) {
        session.is_ended = true;
        session.until_ms = session.until_ms.min(now);
    }
    state.leases.retain(|_, lease| !ended.contains(&lease.session));
    state.interests.retain(|interest| !ended.contains(&interest.session));
}

pub fn revoke(state: &mut State, id: &str) {
    end(state, id);
    let revoked = ids(state.descendants(id));
    for session in among(state, &revoked) {
        session.is_revoked = true;
    }
    state
        .requests
        .retain(|_, request| request.actor.session().is_none_or(|id| !revoked.contains(id)));
}

pub fn count_request(state: &mut State, id: &str) {
    let now = state.time_ms;
    let lineage = ids(state.lineage(id));
    for session in among(state, &lineage).filter(|session| session.grant.limits.rate.is_some()) {
        session.recent.retain(|&time_ms| now < after(time_ms, RATE_WINDOW));
        session.recent.push(now);
    }
}

/// A denied proposal counts too, since it holds work that has not landed.
pub fn note_proposal(state: &mut State, entry: &Entry) {
    if matches!(entry.op.fields, Op::ChangePropose(_))
        && let Some(session) = entry.actor.session().and_then(|id| state.sessions.get_mut(id))
    {
        session.last_proposal = Some(entry.seq);
    }
}

pub fn forget_old(state: &mut State) {
    let now = state.time_ms;
    let askers = state.requests.values().filter_map(|request| request.actor.session());
    let needed = ids(askers.flat_map(|id| state.lineage(id)));
    state
        .sessions
        .retain(|id, session| now < after(session.until_ms, REMEMBERED_MS) || needed.contains(id));
}

pub fn sharing_workspace(state: &State, id: &str) -> BTreeSet<String> {
    ids(state.sessions.values().filter(|session| state.share_workspace(session.id(), id)))
}

pub fn among<'a>(
    state: &'a mut State,
    ids: &BTreeSet<String>,
) -> impl Iterator<Item = &'a mut Session> {
    state.sessions.values_mut().filter(|session| ids.contains(session.id()))
}

pub fn ids<'a>(sessions: impl IntoIterator<Item = &'a Session>) -> BTreeSet<String> {
    sessions.into_iter().map(|session| session.id().to_owned()).collect()
}
