//! Step 1: who may ask at all. No policy changes this.

use super::Case;
use super::limits::SIGNATURE_LIFETIME;
use crate::{Action, Actor, HumanSignature, Name, Op, Reason};

/// Checks that the actor is who the request says.
pub(super) fn authenticate(case: &Case, signature: Option<&HumanSignature>) -> Result<(), Reason> {
    match case.actor {
        Actor::Human { name } => authenticate_human(case, name, signature),
        Actor::Agent { name, .. } => match case.session() {
            Some(session) if session.grant.agent == *name => Ok(()),
            _ => Err(Reason::UnknownSession),
        },
        Actor::Daemon => Ok(()),
    }
}

fn authenticate_human(
    case: &Case,
    name: &Name,
    signature: Option<&HumanSignature>,
) -> Result<(), Reason> {
    let state = case.state;
    let key = match case.op {
        Op::RepoInit(genesis) if !state.is_initialized() => &genesis.human_key,
        _ => state.humans.get(name).ok_or(Reason::UnknownHuman)?,
    };
    let signature = signature
        .filter(|signature| signature.verifies(key, state.id, name, case.op))
        .ok_or(Reason::BadSignature)?;
    if !(signature.time_ms..signature.time_ms + SIGNATURE_LIFETIME).contains(&case.ctx.time_ms) {
        return Err(Reason::SignatureExpired);
    }
    if state.nonces.contains(&(signature.time_ms, signature.nonce.clone())) {
        return Err(Reason::SignatureReused);
    }
    Ok(())
}

/// Checks that this actor may ask for this operation now.
pub(super) fn admit(case: &Case) -> Result<(), Reason> {
    let action = case.op.action().map_err(|name| Reason::UnknownOp(name.clone()))?;
    if !may_ask(case.actor, action) {
        return Err(Reason::WrongActor(action));
    }
    let Some(session) = case.session() else { return Ok(()) };
    let outlives_session = case.is_recheck && action == Action::ChangePropose;
    if !outlives_session && !session.is_live(case.ctx.time_ms) {
        return Err(if session.ended { Reason::SessionEnded } else { Reason::SessionExpired });
    }
    if session.grant.ops.as_ref().is_some_and(|ops| !ops.contains(&action)) {
        return Err(Reason::OpNotGranted(action));
    }
    Ok(())
}

fn may_ask(actor: &Actor, action: Action) -> bool {
    use Action::{ChangePropose, ChangeWithdraw, LeaseAcquire, LeaseRelease, SessionEnd};
    match action {
        _ if action.is_daemons() => *actor == Actor::Daemon,
        ChangePropose | ChangeWithdraw | LeaseRelease | SessionEnd => *actor != Actor::Daemon,
        LeaseAcquire => actor.session().is_some(),
        _ => actor.human().is_some(),
    }
}
