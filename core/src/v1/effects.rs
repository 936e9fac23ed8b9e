//! What each operation of format 1 does to the state.

use crate::steps::fold::{leases, requests, sessions};
use crate::{Actor, Op, Policy, Seq, State};

pub(super) fn take_effect(state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
    let own = actor.session().unwrap_or_default();
    match op {
        Op::RepoInit(genesis) => {
            state.id = state.head;
            state.daemon_key = genesis.daemon_key;
            state.branch = genesis.branch.to_string();
            state.trunk = genesis.trunk;
            state.policy = Policy::stored(&genesis.files, state.format);
            state.humans.extend(actor.human().map(|it| (it.clone(), genesis.human_key.clone())));
        }
        Op::PolicyUpdate(update) => {
            state.policy = Policy::stored(&update.files, state.format);
            state.policy_seq = seq;
            requests::lift_holds(state);
        }
        Op::HumanEnroll { name, key } => {
            state.humans.insert(name.clone(), key.clone());
        }
        Op::HumanRotate { key } => {
            state.humans.extend(actor.human().map(|it| (it.clone(), key.clone())))
        }
        Op::HumanRecoveryKey { key } => {
            state.recovery_keys.extend(actor.human().map(|it| (it.clone(), key.clone())))
        }
        Op::HumanRecover { key } => {
            if let Some(name) = actor.human() {
                state.humans.insert(name.clone(), key.clone());
                requests::disown(state, name, seq);
            }
        }
        Op::HumanRevoke { name } => {
            state.humans.remove(name);
            state.recovery_keys.remove(name);
            requests::disown(state, name, seq);
        }
        Op::DaemonRotate { key } | Op::DaemonRecover { key } => state.daemon_key = *key,
        Op::Freeze { message } => state.frozen = Some(message.clone()),
        Op::Unfreeze {} => (state.frozen, state.strays) = Default::default(),
        Op::SessionStart(grant) | Op::CapAttenuate(grant) => {
            sessions::start(state, grant, actor.session())
        }
        Op::SessionIsolate { session } => sessions::isolate(state, *session),
        Op::SessionObserve { session, seen, unseen } => {
            state.sessions.update(*session, |it| sessions::observe(it, seq, seen, unseen))
        }
        Op::SessionTaint { session, source } => sessions::taint(state, *session, source),
        Op::SessionEnd { session } => sessions::end(state, *session),
        Op::CapRevoke { session } => sessions::revoke(state, *session),
        Op::LeaseAcquire(request) => leases::acquire(state, own, request, state.time_ms),
        Op::LeaseInterest(request) => leases::get_in_line(state, own, request.clone()),
        Op::LeaseRelease { symbols } => leases::release(state, actor.session(), symbols),
        Op::Negotiate(negotiation) => leases::negotiate(state, own, negotiation),
        Op::ChangeWithdraw { change: request } | Op::Reject { request, .. } => {
            state.requests.remove(request);
        }
        Op::ChangeIntegrate(integration) => requests::integrate(state, integration),
        Op::ChangeHold { change } => {
            if let Some(request) = state.requests.get_mut(change) {
                request.held_by = Some(seq);
            }
        }
        // The rest have no effect, or have theirs in the shared fold, or belong to a later format.
        _ => {}
    }
}
