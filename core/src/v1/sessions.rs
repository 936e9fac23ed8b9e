//! Step 2 for operations on sessions.

use super::Case;
use crate::{Findings, Grant, Millis, Reason, SessionId};

pub(super) fn check_start(case: &Case, grant: &Grant, found: &mut Findings) {
    let is_taken = case.state.sessions.contains_key(&grant.session);
    found.deny_if(is_taken, Reason::SessionExists(grant.session));
    check_ttl(grant.ttl_ms, case.config().sessions.ttl_minutes_max, found);
}

pub(super) fn check_ttl(ttl_ms: Millis, minutes_max: u32, found: &mut Findings) {
    let is_in_range = (Millis::new(1)..=Millis::minutes(minutes_max)).contains(&ttl_ms);
    found.deny_if(!is_in_range, Reason::TtlOutOfRange);
}

/// The session that an operation acts on must be running, and an agent's own.
pub(super) fn check_target(case: &Case, target: SessionId, found: &mut Findings) {
    let is_live = case.state.sessions.get(&target).is_some_and(|it| it.is_live(case.ctx.time_ms));
    found.deny_if(!is_live, Reason::NoSuchSession(target));
    found.deny_if(case.actor.session().is_some_and(|own| own != target), Reason::NotYours);
}
