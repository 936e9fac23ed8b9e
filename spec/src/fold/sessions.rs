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
        let earlier = || state.sessions.of_workspace(&resumed.workspace);
        session.tainted_by = earlier().find_map(|earlier| earlier.tainted_by.clone());
        session.last_proposal = earlier().filter_map(|earlier| earlier.last_proposal).max();
        let earlier = ids(earlier());
        end(state, earlier.iter().map(String::as_str));
    }
    state.sessions.insert(session);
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
    update(state, &family, |session| {
        session.tainted_by.get_or_insert_with(|| source.to_owned());
    });
}

/// Ends each session that descends from one of `roots`, and returns their ids.
pub fn end<'a>(state: &mut State, roots: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let ended = ids(state.descendants(roots));
    for id in &ended {
        if let Some(session) = state.sessions.remove(id) {
            let until_ms = session.until_ms.min(state.time_ms);
            state.sessions.insert(Session { is_ended: true, until_ms, ..session });
        }
    }
    state.leases.retain(|_, lease| !ended.contains(&lease.session));
    state.interests.retain(|interest| !ended.contains(&interest.session));
    ended
}

pub fn revoke<'a>(state: &mut State, roots: impl IntoIterator<Item = &'a str>) {
    let revoked = end(state, roots);
    update(state, &revoked, |session| session.is_revoked = true);
    state
        .requests
        .retain(|_, request| request.actor.session().is_none_or(|id| !revoked.contains(id)));
}

pub fn count_request(state: &mut State, id: &str) {
    let now = state.time_ms;
    let rated = ids(state.lineage(id).into_iter().filter(|it| it.grant.limits.rate.is_some()));
    update(state, &rated, |session| {
        session.recent.retain(|&time_ms| now < after(time_ms, RATE_WINDOW));
        session.recent.push(now);
    });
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
    let ends = state.sessions.ends().take_while(|(end_ms, _)| after(*end_ms, REMEMBERED_MS) <= now);
    let old: BTreeSet<_> = ends.map(|(_, id)| id.clone()).collect();
    if old.is_empty() {
        return;
    }
    let askers = state.requests.values().filter_map(|request| request.actor.session());
    let needed = ids(askers.flat_map(|id| state.lineage(id)));
    for id in old.difference(&needed) {
        state.sessions.remove(id);
    }
}

pub fn sharing_workspace(state: &State, id: &str) -> BTreeSet<String> {
    ids(state.sessions.of_workspace(state.workspace_of(id)))
}

pub fn update(state: &mut State, ids: &BTreeSet<String>, change: impl Fn(&mut Session)) {
    for id in ids {
        if let Some(session) = state.sessions.get_mut(id) {
            change(session);
        }
    }
}

pub fn ids<'a>(sessions: impl IntoIterator<Item = &'a Session>) -> BTreeSet<String> {
    sessions.into_iter().map(|session| session.id().to_owned()).collect()
}
