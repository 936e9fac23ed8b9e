//! Step 1: who may ask at all. No policy changes this.

use super::Case;
use super::limits::{RATE_WINDOW, SIGNATURE_LIFETIME};
use crate::keys::shows_presence;
use crate::operations::InFreeze;
use crate::{
    Action, Actor, HumanSignature, Line, Millis, Name, Op, Reason, Session, SessionId, State,
};

/// Checks that the actor is who the request says.
pub(super) fn authenticate(case: &Case, signature: Option<&HumanSignature>) -> Result<(), Reason> {
    match case.actor {
        Actor::Human { name } => authenticate_human(case, name, signature),
        Actor::Agent { name, .. } => match case.session() {
            Some(session) if session.grant.agent == *name => Ok(()),
            _ => Err(Reason::UnknownSession),
        },
        Actor::Worker { worker } if !case.state.workers.contains_key(worker) => {
            Err(Reason::UnknownWorker)
        }
        Actor::Daemon | Actor::Worker { .. } => Ok(()),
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
        _ if !state.humans.contains_key(name) => return Err(Reason::UnknownHuman),
        // Or a thief of the everyday key could take the way back from its owner.
        Op::HumanRecover { .. } | Op::HumanRecoveryKey { .. }
            if state.recovery_keys.contains_key(name) =>
        {
            state.recovery_keys.get(name).ok_or(Reason::BadSignature)?
        }
        Op::HumanRecover { .. } => return Err(Reason::BadSignature),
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
    // A recovery key is what is left when the security key is lost.
    let is_by_recovery_key = state.recovery_keys.get(name) == Some(key);
    if case.config().approvals.require_presence
        && !is_by_recovery_key
        && !shows_presence(&signature.sig)
    {
        return Err(Reason::PresenceRequired);
    }
    Ok(())
}

/// Checks that this actor may ask for this operation now.
pub(super) fn admit(case: &Case) -> Result<(), Reason> {
    let action = case.op.action().map_err(|name| Reason::UnknownOp(name.clone()))?;
    if case.ctx.format < action.since() {
        return Err(Reason::UnknownOp(Line::flatten(&action.to_string())));
    }
    if !action.row().who.includes(case.actor) {
        return Err(Reason::WrongActor(action));
    }
    if case.state.frozen.is_some() && !goes_on_when_frozen(case, case.op) {
        return Err(Reason::Frozen);
    }
    let Some(session) = case.session() else { return Ok(()) };
    let outlives_session =
        case.is_recheck && matches!(action, Action::ChangePropose | Action::TaskSuggest);
    if session.revoked || !outlives_session {
        require_running(session, case.ctx.time_ms)?;
    }
    if session.grant.limits.ops.as_ref().is_some_and(|ops| !ops.contains(&action)) {
        return Err(Reason::OpNotGranted(action));
    }
    if !case.is_recheck
        && action.is_rated()
        && case.lineage().any(|it| is_spent(it, case.ctx.time_ms))
    {
        return Err(Reason::RateLimited);
    }
    Ok(())
}

fn require_running(session: &Session, now: Millis) -> Result<(), Reason> {
    match session {
        Session { revoked: true, .. } => Err(Reason::SessionRevoked),
        Session { ended: true, .. } => Err(Reason::SessionEnded),
        _ if !session.is_live(now) => Err(Reason::SessionExpired),
        _ => Ok(()),
    }
}

impl State {
    /// Why step 1 refuses every proposal of `session` at `time_ms`, if it does.
    pub fn admits_work_of(&self, session: SessionId, time_ms: Millis) -> Result<(), Reason> {
        let session = self.sessions.get(&session).ok_or(Reason::UnknownSession)?;
        self.frozen
            .as_ref()
            .map_or_else(|| require_running(session, time_ms), |_| Err(Reason::Frozen))
    }
}

/// An approval goes on if what it approves would.
fn goes_on_when_frozen(case: &Case, op: &Op) -> bool {
    match op {
        Op::Approve { request, .. } => {
            case.state.requests.get(request).is_none_or(|it| goes_on_when_frozen(case, &it.op))
        }
        _ => op.action().is_ok_and(|action| action.row().in_freeze == InFreeze::GoesOn),
    }
}

fn is_spent(session: &Session, now: Millis) -> bool {
    let recent = session.recent.iter().filter(|time| now < **time + RATE_WINDOW);
    session.grant.limits.rate.is_some_and(|rate| recent.count() >= rate as usize)
}
