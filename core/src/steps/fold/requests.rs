//! Requests that wait, and the ways in which they stop waiting.

use std::collections::BTreeSet;

use super::sessions;
use crate::steps::approvals;
use crate::{
    Actor, Entry, Facts, Integration, Landed, Name, Op, Reason, RecentChange, Request, Seq, Stage,
    State, Trace,
};

pub(crate) fn escalated(state: &mut State, entry: &Entry) {
    match &entry.op {
        Op::Approve { request, .. } => {
            add_approver(state, entry, *request);
            escalate_again(state, entry, *request);
        }
        Op::ChangeIntegrate(integration) | Op::ChangeCheck { integration, .. } => {
            for landing in &integration.changes {
                escalate_again(state, entry, landing.change);
            }
        }
        Op::ChangePark { change, .. } => {
            escalate_again(state, entry, *change);
            if let Some(request) = state.requests.get_mut(change) {
                request.approvers.clear();
            }
        }
        _ => wait(state, entry, Stage::Pending),
    }
}

pub(crate) fn denied(state: &mut State, entry: &Entry) {
    match &entry.op {
        Op::Approve { request, .. } if entry.decision.reasons.contains(&Reason::RecheckFailed) => {
            state.requests.remove(request);
        }
        Op::ChangeIntegrate(integration)
            if entry.actor == Actor::Daemon && state.frozen.is_none() =>
        {
            let is_listed = |seq: &Seq| integration.changes.iter().any(|it| it.change == *seq);
            state.requests.retain(|seq, it| it.stage != Stage::Queued || !is_listed(seq));
        }
        _ => {}
    }
}

/// Adds the entry's request to those that wait. A change replaces its workspace's earlier one.
pub(crate) fn wait(state: &mut State, entry: &Entry, stage: Stage) {
    let is_change = entry.op.proposal().is_some();
    if let Some(own) = entry.actor.session().filter(|_| is_change) {
        let mut requests = std::mem::take(&mut state.requests);
        requests.retain(|_, it| {
            it.change().is_none()
                || it.actor.session().is_none_or(|it| !state.share_workspace(own, it))
        });
        state.requests = requests;
    }
    let reasons = entry.decision.reasons.clone();
    let request = Request {
        actor: entry.actor.clone(),
        op: entry.op.clone(),
        facts: entry.facts.as_ref().and_then(Facts::proposal).filter(|_| is_change).cloned(),
        stage,
        since_ms: entry.time_ms,
        entry: state.head,
        approvers: first_of_quorum(&entry.actor, &reasons).collect(),
        reasons,
        policy_seq: state.policy_seq,
        held_by: None,
    };
    state.requests.insert(entry.seq, request);
}

/// The human who asked counts as an approver, if the request waits for a quorum.
fn first_of_quorum(actor: &Actor, reasons: &[Reason]) -> impl Iterator<Item = Name> {
    actor.human().filter(|_| reasons.contains(&Reason::Quorum)).cloned().into_iter()
}

/// Has a request wait anew. Approvals stand only if they were given for these very reasons.
fn escalate_again(state: &mut State, entry: &Entry, seq: Seq) {
    let Some(request) = state.requests.get_mut(&seq) else { return };
    let reasons = &entry.decision.reasons;
    if !approvals::were_seen(entry.format, reasons, request) {
        request.approvers = first_of_quorum(&request.actor, reasons).collect();
    }
    if request.stage == Stage::Queued {
        request.stage = Stage::Pending;
        request.since_ms = entry.time_ms;
        request.held_by = None;
    }
    request.entry = state.head;
    request.reasons = reasons.clone();
    request.policy_seq = state.policy_seq;
}

fn add_approver(state: &mut State, entry: &Entry, seq: Seq) {
    if let Some(request) = state.requests.get_mut(&seq) {
        request.approvers.extend(entry.actor.human().cloned());
    }
}

/// Counts an approval. Returns the request if it is to take effect now.
pub(crate) fn approve(state: &mut State, entry: &Entry, seq: Seq) -> Option<Request> {
    add_approver(state, entry, seq);
    let is_released = entry.decision.reasons.contains(&Reason::Released);
    let request = state.requests.get_mut(&seq).filter(|_| is_released)?;
    if request.change().is_none() {
        return state.requests.remove(&seq);
    }
    request.stage = Stage::Queued;
    request.since_ms = entry.time_ms;
    request.policy_seq = state.policy_seq;
    None
}

/// Voids what a key that is not trusted any more has asked for and approved.
pub(crate) fn disown(state: &mut State, human: &Name, seq: Seq) {
    state.requests.retain(|_, request| request.actor.human() != Some(human));
    for request in state.requests.values_mut() {
        if request.approvers.remove(human) {
            // No policy has this number, so a queued change is judged again before it lands.
            request.policy_seq = seq;
        }
    }
}

/// A hold is about one trunk under one policy.
pub(crate) fn lift_holds(state: &mut State) {
    state.requests.values_mut().for_each(|request| request.held_by = None);
}

pub(crate) fn integrate(state: &mut State, integration: &Integration) {
    lift_holds(state);
    for landing in &integration.changes {
        let Some(request) = state.requests.remove(&landing.change) else { continue };
        let (Some((proposal, facts)), Some(commit)) = (request.change(), landing.commit) else {
            continue;
        };
        let (change, delta) = (landing.change, &facts.delta);
        let parent = std::mem::replace(&mut state.trunk, commit);
        if let Some(witness) = delta.symbols().next().cloned() {
            state.landings.push_back(Trace { change, commit, parent, witness });
        }
        state.recent_changes.push_back(RecentChange {
            change,
            commit,
            parent,
            time_ms: state.time_ms,
            workspace: request.actor.session().map(|session| state.workspace_of(session)),
            paths: RecentChange::filter_of(delta.paths()),
        });
        if !facts.undoes.is_empty() {
            state.reverts.push_back((state.time_ms, delta.footprint()));
        }
        let work = proposal.work_as_held();
        let workspace = sessions::of_workspace(state, request.actor.session());
        let paths: BTreeSet<_> = delta.paths().collect();
        for &id in &workspace {
            state.sessions.update(id, |session| {
                session.landed = Some(Landed { change, commit, work });
                // The change of an earlier session does not hold all that this one took over.
                session.has_unwatched_past &= Some(id) != request.actor.session();
                // A write that came after the proposal is not in it, so nobody has looked at that.
                session.writes.retain(|path, missed| {
                    missed.is_none_or(|seq| change < seq) || !paths.contains(path)
                });
            });
        }
        state.leases.retain(|held, lease| {
            !(lease.until_landed
                && workspace.contains(&lease.session)
                && delta.symbols_near(held).any(|used| held.covers(used)))
        });
    }
}
