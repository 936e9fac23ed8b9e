//! "Taking effect".

use std::slice;

use super::{
    failed, flaky, format_2, leases, line, new_tasks, requests, sessions, settling, tasks, workers,
};
use crate::policy::Policy;
use crate::record::{Actor, Files, Landing, Op, Return};
use crate::state::{State, Write};
use crate::values::Relation;

/// Does what `actor` asked for in the entry `seq`.
pub fn take_effect(state: &mut State, seq: u64, actor: &Actor, op: &Op) {
    match op {
        Op::RepoInit { trunk, daemon_key, human_key, files } => {
            state.id = state.head.clone();
            state.daemon_key.clone_from(daemon_key);
            state.trunk.clone_from(trunk);
            set_policy(state, seq, files);
            state.humans.extend(actor.human().map(|name| (name.to_owned(), human_key.clone())));
        }
        Op::PolicyUpdate { files, .. } => set_policy(state, seq, files),
        Op::FormatUpgrade(upgrade) => format_2::upgrade(state, seq, upgrade),
        Op::HumanEnroll { name, key } => {
            state.humans.insert(name.clone(), key.clone());
        }
        Op::HumanRotate { key } => {
            state.humans.extend(actor.human().map(|name| (name.to_owned(), key.clone())));
        }
        Op::HumanRecoveryKey { key } => {
            state.recovery_keys.extend(actor.human().map(|name| (name.to_owned(), key.clone())));
        }
        Op::HumanRecover { key } => {
            if let Some(name) = actor.human() {
                state.humans.insert(name.to_owned(), key.clone());
                requests::disown(state, name, seq);
            }
        }
        Op::HumanRevoke { name } => {
            state.humans.remove(name);
            state.recovery_keys.remove(name);
            requests::disown(state, name, seq);
        }
        Op::DaemonRotate { key } | Op::DaemonRecover { key } => state.daemon_key.clone_from(key),
        Op::ServerAuthorize(authorization) => {
            state.authorized_keys.insert(authorization.name.clone(), authorization.clone());
        }
        Op::ServerRevoke(revocation) => {
            state.authorized_keys.remove(&revocation.name);
        }
        Op::Freeze => state.frozen = true,
        Op::Unfreeze => state.frozen = false,
        Op::SessionStart(grant) => sessions::start(state, grant, None),
        Op::CapAttenuate(grant) => sessions::start(state, grant, actor.session()),
        Op::SessionIsolate { session } => sessions::isolate(state, session),
        Op::SessionObserve { session, seen, unseen } => {
            sessions::observe(state, seq, session, seen, unseen);
        }
        Op::SessionTaint { session, source } => sessions::taint(state, session, source),
        Op::SessionEnd { session } => {
            sessions::end(state, [session.as_str()]);
        }
        Op::CapRevoke { session } => sessions::revoke(state, [session.as_str()]),
        Op::LeaseAcquire(request) => {
            if let Some(session) = actor.session() {
                line::acquire(state, session, request);
            }
        }
        Op::LeaseInterest(request) => {
            if let Some(session) = actor.session() {
                leases::get_in_line(state, session, request);
            }
        }
        Op::Negotiate(negotiation) => {
            if let Some(session) = actor.session() {
                leases::negotiate(state, session, negotiation);
            }
        }
        Op::LeaseRelease { symbols } => leases::release(state, actor.session(), symbols),
        Op::ChangeWithdraw { change: request }
        | Op::Reject { request, .. }
        | Op::ChangeReturn(Return { request, .. }) => {
            state.requests.remove(request);
        }
        Op::ChangeRetry { change } => {
            failed::retry(state, seq, *change);
            settling::follow_again(state, *change);
        }
        Op::TestQuarantine { test, lift } => flaky::quarantine(state, test, *lift),
        Op::ChangeHold { change } => {
            if let Some(change) = state.requests.get_mut(change) {
                change.is_held = true;
            }
        }
        Op::ChangeIntegrate { changes, .. } => {
            requests::stop_holding(state);
            for item in changes {
                land(state, item);
            }
        }
        Op::TaskAdd(add) => new_tasks::add(state, seq, actor, &add.tasks),
        Op::TaskSuggest(suggest) => {
            new_tasks::add(state, seq, actor, slice::from_ref(&suggest.task))
        }
        Op::TaskStart(start) => tasks::start(state, actor, start),
        Op::TaskEnd(end) => tasks::end(state, end.task, end.ending),
        Op::TaskRetry(retry) => tasks::retry(state, actor, retry.task),
        Op::TaskCancel(cancel) => tasks::cancel(state, cancel.task, cancel.skip),
        Op::WorkerEnroll(enrolment) => workers::enroll(state, seq, actor, enrolment),
        Op::WorkerRetire(retire) => {
            for worker in &retire.workers {
                workers::retire(state, *worker);
            }
        }
        Op::Redact { .. }
        | Op::BridgePush
        | Op::LeaseRenew
        | Op::DaemonResume { .. }
        | Op::ChangePropose(_)
        | Op::ImportExternal { .. }
        | Op::ChangeCheck(_)
        | Op::ChangePark { .. }
        | Op::Approve { .. }
        | Op::RefUnmediated { .. }
        | Op::Unknown { .. } => {}
    }
}

pub fn set_policy(state: &mut State, seq: u64, files: &Files) {
    state.policy = Policy::parse(files, state.format).unwrap_or_default();
    state.policy_seq = seq;
    requests::stop_holding(state);
}

fn land(state: &mut State, item: &Landing) {
    let Some(request) = state.requests.remove(&item.change) else { return };
    let (Some(facts), Some(commit)) = (request.change(), &item.commit) else { return };
    let delta = &facts.delta;
    state.trunk.clone_from(commit);
    format_2::remember_change(state, item.change, &request.actor);
    if !facts.undoes.is_empty() {
        state.reverts.push((state.time_ms, delta.footprint().into_iter().cloned().collect()));
    }

    let Some(author) = request.actor.session() else { return };
    let workspace = sessions::sharing_workspace(state, author);
    leases::remove(state, Relation::Covers, delta.symbols(), |lease| {
        lease.until_landed && workspace.contains(&lease.session)
    });
    sessions::update(state, &workspace, |session| {
        session.last_landing = Some(item.change);
        for path in delta.paths() {
            if matches!(session.writes.get(path), Some(Write::Unseen(seq)) if *seq < item.change) {
                session.writes.remove(path);
            }
        }
        if session.id() == author {
            session.has_unwatched_past = false;
        }
    });
}
