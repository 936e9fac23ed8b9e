//! What each entry does to the state. It trusts the recorded decision, and never fails.

use super::approvals;
use super::limits::{
    ENDED_SESSION_MEMORY, LANDINGS_MAX, REQUEST_IDS_MAX, REVERT_MEMORY, SIGNATURE_LIFETIME,
};
use crate::{
    Actor, Entry, Facts, Grant, Integration, Landed, Lease, LeaseRequest, Observation, Op, Outcome,
    Policy, Reason, Request, Seq, Session, SessionId, Stage, State, Trace, Work,
};

pub(crate) fn fold(mut state: State, entry: &Entry) -> State {
    state.next_seq = entry.seq.next();
    state.head = entry.hash();
    state.time_ms = entry.time_ms;
    state.format = entry.format;
    remember_request(&mut state, entry);
    // Before the effects, or a renewal would bring an expired lease back.
    state.leases.retain(|_, lease| entry.time_ms < lease.until_ms);

    match entry.decision.outcome {
        Outcome::Allow => allowed(&mut state, entry),
        Outcome::Escalate => escalated(&mut state, entry),
        Outcome::Deny => denied(&mut state, entry),
    }
    forget_expired(&mut state);
    state
}

fn remember_request(state: &mut State, entry: &Entry) {
    if let Some(signature) = &entry.human {
        state.nonces.insert((signature.time_ms, signature.nonce.clone()));
    }
    if let Some(id) = &entry.request {
        state.answered.insert(id.clone(), entry.seq);
        state.answered_order.push_back(id.clone());
    }
    if state.answered_order.len() > REQUEST_IDS_MAX
        && let Some(oldest) = state.answered_order.pop_front()
    {
        state.answered.remove(&oldest);
    }
    if let Op::ChangePropose(_) = entry.op
        && let Some(session) = actor_session(state, &entry.actor)
    {
        session.proposed = Some(entry.seq);
    }
}

fn forget_expired(state: &mut State) {
    let now = state.time_ms;
    while state.nonces.first().is_some_and(|(time, _)| *time + SIGNATURE_LIFETIME <= now) {
        state.nonces.pop_first();
    }
    while state.reverts.front().is_some_and(|(time, _)| *time + REVERT_MEMORY <= now) {
        state.reverts.pop_front();
    }
    state.landings.drain(..state.landings.len().saturating_sub(LANDINGS_MAX));
    state.sessions.retain(|id, session| {
        now < session.until_ms + ENDED_SESSION_MEMORY
            || state.requests.values().any(|request| request.actor.session() == Some(*id))
    });
}

fn allowed(state: &mut State, entry: &Entry) {
    match &entry.op {
        Op::ChangePropose(_) => wait(state, entry, Stage::Queued),
        Op::Approve { request, .. } => approve(state, entry, *request),
        op => take_effect(state, entry.seq, &entry.actor, op),
    }
    if let Some(session) = entry.actor.session() {
        renew_leases(state, session);
    }
}

fn escalated(state: &mut State, entry: &Entry) {
    match &entry.op {
        Op::Approve { request, .. } => {
            add_approver(state, entry, *request);
            escalate_again(state, entry, *request);
        }
        Op::ChangeIntegrate(integration) => {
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

fn denied(state: &mut State, entry: &Entry) {
    if let Some(session) = actor_session(state, &entry.actor) {
        session.denials += 1;
    }
    match &entry.op {
        Op::Approve { request, .. } if entry.decision.reasons.contains(&Reason::RecheckFailed) => {
            state.requests.remove(request);
        }
        Op::ChangeIntegrate(integration) if entry.actor == Actor::Daemon => {
            let is_listed = |seq: &Seq| integration.changes.iter().any(|it| it.change == *seq);
            state.requests.retain(|seq, it| it.stage != Stage::Queued || !is_listed(seq));
        }
        _ => {}
    }
}

/// Adds the entry's request to those that wait. A change replaces its session's earlier one.
fn wait(state: &mut State, entry: &Entry, stage: Stage) {
    let is_change = matches!(entry.op, Op::ChangePropose(_));
    if is_change && entry.actor.session().is_some() {
        state.requests.retain(|_, it| it.actor != entry.actor || it.change().is_none());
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
fn first_of_quorum(actor: &Actor, reasons: &[Reason]) -> impl Iterator<Item = crate::Name> {
    actor.human().filter(|_| reasons.contains(&Reason::Quorum)).cloned().into_iter()
}

/// Has a request wait anew. Approvals stand only if they were given for these very reasons.
fn escalate_again(state: &mut State, entry: &Entry, seq: Seq) {
    let Some(request) = state.requests.get_mut(&seq) else { return };
    let reasons = &entry.decision.reasons;
    if !approvals::were_seen(reasons, request) {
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

fn approve(state: &mut State, entry: &Entry, seq: Seq) {
    add_approver(state, entry, seq);
    if !entry.decision.reasons.contains(&Reason::Released) {
        return;
    }
    let Some(request) = state.requests.remove(&seq) else { return };
    if request.change().is_some() {
        let (since_ms, policy_seq) = (entry.time_ms, state.policy_seq);
        state
            .requests
            .insert(seq, Request { stage: Stage::Queued, since_ms, policy_seq, ..request });
    } else {
        take_effect(state, seq, &request.actor, &request.op);
    }
}

/// Does what the entry `seq` asked for: at once if it was allowed, or on its release.
fn take_effect(state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
    match op {
        Op::RepoInit(genesis) => {
            state.id = state.head;
            state.daemon_key = genesis.daemon_key;
            state.branch = genesis.branch.to_string();
            state.trunk = genesis.trunk;
            state.policy = Policy::parse(&genesis.files).unwrap_or_default();
            state.humans.extend(actor.human().map(|it| (it.clone(), genesis.human_key.clone())));
        }
        Op::PolicyUpdate(update) => {
            state.policy = Policy::parse(&update.files).unwrap_or_default();
            state.policy_seq = seq;
            lift_holds(state);
        }
        Op::HumanEnroll { name, key } => {
            state.humans.insert(name.clone(), key.clone());
        }
        Op::SessionStart(grant) => start_session(state, grant),
        Op::SessionIsolate { session } => {
            if let Some(session) = state.sessions.get_mut(session) {
                session.observation = Observation::Isolated;
            }
        }
        Op::SessionTaint { session, source } => {
            if let Some(session) = state.sessions.get_mut(session) {
                session.tainted_by.get_or_insert_with(|| source.clone());
            }
        }
        Op::SessionEnd { session } => end_session(state, *session),
        Op::LeaseAcquire(request) => acquire_leases(state, actor, request),
        Op::LeaseRelease { symbols } => state.leases.retain(|held, lease| {
            actor.session().is_some_and(|own| own != lease.session)
                || !symbols.range(held.same_file()).any(|symbol| symbol.covers(held))
        }),
        Op::ChangeWithdraw { change: request } | Op::Reject { request, .. } => {
            state.requests.remove(request);
        }
        Op::ChangeIntegrate(integration) => integrate(state, integration),
        Op::ChangeHold { change } => {
            if let Some(request) = state.requests.get_mut(change) {
                request.held_by = Some(seq);
            }
        }
        Op::ChangePropose(_) | Op::ChangePark { .. } | Op::Approve { .. } | Op::Unknown { .. } => {}
    }
}

/// A hold is about one trunk under one policy.
fn lift_holds(state: &mut State) {
    state.requests.values_mut().for_each(|request| request.held_by = None);
}

fn actor_session<'a>(state: &'a mut State, actor: &Actor) -> Option<&'a mut Session> {
    state.sessions.get_mut(&actor.session()?)
}

fn start_session(state: &mut State, grant: &Grant) {
    let session = Session {
        grant: grant.clone(),
        until_ms: state.time_ms + grant.ttl_ms,
        ended: false,
        observation: Observation::Unobserved,
        tainted_by: None,
        denials: 0,
        proposed: None,
        landed: None,
    };
    state.sessions.insert(grant.session, session);
}

fn end_session(state: &mut State, id: SessionId) {
    if let Some(session) = state.sessions.get_mut(&id) {
        session.ended = true;
        session.until_ms = state.time_ms;
    }
    state.leases.retain(|_, lease| lease.session != id);
}

fn acquire_leases(state: &mut State, actor: &Actor, request: &LeaseRequest) {
    let Some(session) = actor.session().and_then(|id| state.sessions.get(&id)) else { return };
    for item in request.items.iter().filter(|item| !item.symbol.is_imports()) {
        let lease = Lease {
            session: session.grant.session,
            set: request.set,
            kind: item.kind,
            intent: request.intent.clone(),
            ttl_ms: request.ttl_ms,
            until_ms: (state.time_ms + request.ttl_ms).min(session.until_ms),
            until_landed: request.until_landed,
        };
        state.leases.insert(item.symbol.clone(), lease);
    }
}

fn renew_leases(state: &mut State, id: SessionId) {
    let Some(session) = state.sessions.get(&id) else { return };
    for lease in state.leases.values_mut().filter(|lease| lease.session == id) {
        lease.until_ms = (state.time_ms + lease.ttl_ms).min(session.until_ms);
    }
}

fn integrate(state: &mut State, integration: &Integration) {
    lift_holds(state);
    for landing in &integration.changes {
        let Some(request) = state.requests.remove(&landing.change) else { continue };
        let (Some((proposal, facts)), Some(commit)) = (request.change(), landing.commit) else {
            continue;
        };
        state.trunk = commit;
        if let Some(witness) = facts.delta.symbols().next().cloned() {
            state.landings.push_back(Trace { change: landing.change, commit, witness });
        }
        if !facts.undoes.is_empty() {
            state.reverts.push_back((state.time_ms, facts.delta.footprint()));
        }
        state.leases.retain(|held, lease| {
            !(lease.until_landed
                && Some(lease.session) == request.actor.session()
                && facts.delta.symbols_beside(held).any(|used| held.covers(used)))
        });
        if let Some(session) = actor_session(state, &request.actor) {
            let proposed = Work { base: proposal.base, tree: proposal.tree };
            let work = proposal.workspace.unwrap_or(proposed);
            session.landed = Some(Landed { change: landing.change, commit, work });
        }
    }
}
