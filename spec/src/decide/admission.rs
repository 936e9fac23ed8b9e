//! "Step 1: who may ask". An error is the one reason of a denial.

use std::fmt::Display;

use super::Case;
use crate::record::{Actor, HumanSignature, Op};
use crate::state::Session;
use crate::values::action;
use crate::values::time::{RATE_WINDOW, SIGNATURE_LIFETIME, after};

impl Case<'_> {
    /// The credential, and the one row of admission that looks at it.
    pub(super) fn check_credential(&self, human: Option<&HumanSignature>) -> Result<(), String> {
        match self.actor {
            Actor::Human { name } => self.check_signature(name, human),
            Actor::Agent { name, .. } => {
                let is_known = self.session().is_some_and(|session| session.grant.agent == *name);
                fail_if(!is_known, "unknown_session")
            }
            Actor::Worker { worker } => {
                fail_if(!self.state.workers.contains_key(worker), "unknown_worker")
            }
            Actor::Daemon => Ok(()),
        }
    }

    fn check_signature(&self, name: &str, human: Option<&HumanSignature>) -> Result<(), String> {
        let state = self.state;
        let own_key = match &self.op.fields {
            Op::RepoInit { human_key, .. } if !state.is_initialized() => human_key,
            _ => state.humans.get(name).ok_or("unknown_human")?,
        };
        let recovery_key = match self.op.fields {
            Op::HumanRecover { .. } => Some(state.recovery_keys.get(name).ok_or("bad_signature")?),
            Op::HumanRecoveryKey { .. } => state.recovery_keys.get(name),
            _ => None,
        };
        let human = human
            .filter(|human| human.is_by(recovery_key.unwrap_or(own_key), name, self.op, &state.id))
            .ok_or("bad_signature")?;
        let lifetime = human.time_ms..after(human.time_ms, SIGNATURE_LIFETIME);
        fail_if(!lifetime.contains(&self.now), "signature_expired")?;
        fail_if(state.nonces.contains(&(human.time_ms, human.nonce.clone())), "signature_reused")?;
        fail_if(
            self.settings.requires_presence && recovery_key.is_none() && !human.shows_presence(),
            "presence_required",
        )
    }

    pub(super) fn admit(&self) -> Result<(), String> {
        if let Op::Unknown { name } = &self.op.fields {
            return Err(format!("unknown_op:{name}"));
        }
        let action = self.op.name();
        let may_ask = match self.actor {
            Actor::Human { .. } => action::is_for_humans(action),
            Actor::Agent { .. } => action::is_for_agents(action),
            Actor::Worker { .. } => action::is_for_workers(action),
            Actor::Daemon => action::is_for_the_daemon(action),
        };
        fail_if(!may_ask, format_args!("wrong_actor:{action}"))?;
        fail_if(self.state.frozen && self.is_stopped_by_freeze(), "frozen")?;
        self.session().map_or(Ok(()), |session| self.admit_session(session))
    }

    fn is_stopped_by_freeze(&self) -> bool {
        let op = match &self.op.fields {
            Op::Approve { request, .. } => self.state.requests.get(request).map(|asked| &asked.op),
            _ => Some(self.op),
        };
        op.is_some_and(|op| action::is_stopped_by_freeze(op.name()))
    }

    fn admit_session(&self, session: &Session) -> Result<(), String> {
        let action = self.op.name();
        fail_if(session.is_revoked, "session_revoked")?;
        let outlives_session =
            self.is_recheck && matches!(self.op.fields, Op::ChangePropose(_) | Op::TaskSuggest(_));
        if !outlives_session {
            fail_if(session.is_ended, "session_ended")?;
            fail_if(!session.is_live(self.now), "session_expired")?;
        }
        let lacks_op = session.grant.limits.ops.as_ref().is_some_and(|ops| !ops.contains(action));
        fail_if(lacks_op, format_args!("op_not_granted:{action}"))?;
        let is_spent = self.lineage().iter().any(|session| self.has_spent_rate(session));
        fail_if(is_spent && action::is_rated(action) && !self.is_recheck, "rate_limited")
    }

    fn has_spent_rate(&self, session: &Session) -> bool {
        let recent = session.recent.iter().filter(|&&time| self.now < after(time, RATE_WINDOW));
        session.grant.limits.rate.is_some_and(|rate| recent.count() as u64 >= rate)
    }
}

fn fail_if(condition: bool, reason: impl Display) -> Result<(), String> {
    if condition { Err(reason.to_string()) } else { Ok(()) }
}
