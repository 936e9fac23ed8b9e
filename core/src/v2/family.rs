//! How much a session and its children may hold together, so that no agent can make the state grow
//! without end.

use std::collections::BTreeSet;

use crate::steps::Case;
use crate::{Findings, Negotiation, Op, Reason, SessionId, Step};

pub(super) fn check_children(case: &Case, found: &mut Findings) {
    let children_max = case.ctx.policy.config_v2().sessions.children_max;
    let family = members(case, case.actor.session().unwrap_or_default());
    found.deny_if(family.len() > children_max as usize, Reason::TooManySessions);
}

pub(super) fn check_leases(case: &Case, found: &mut Findings) {
    let (taker, wanted): (_, BTreeSet<_>) = match case.op {
        Op::LeaseAcquire(request) | Op::LeaseInterest(request) => {
            (case.actor.session().unwrap_or_default(), request.symbols().collect())
        }
        Op::Negotiate(Negotiation { step: Step::Give, symbols, to: Some(to), .. }) => {
            let mut line = case.state.interests(case.ctx.time_ms);
            let Some(asker) = line.find(|it| it.session == *to) else { return };
            (*to, asker.request.symbols().filter(|it| it.competes_with_any(symbols)).collect())
        }
        _ => return,
    };
    let count_max = case.ctx.policy.config_v2().leases.count_max as usize;
    // Nearly always, all the leases of all families are fewer.
    if case.state.leases.len() + wanted.len() <= count_max {
        return;
    }
    let family = members(case, taker);
    let held = case.state.leases(case.ctx.time_ms).filter(|(_, it)| family.contains(&it.session));
    let symbols: BTreeSet<_> = held.map(|(symbol, _)| symbol).chain(wanted).collect();
    found.deny_if(symbols.len() > count_max, Reason::TooManyLeases);
}

fn members(case: &Case, member: SessionId) -> BTreeSet<SessionId> {
    case.state.subtree(case.state.family_of(member))
}
