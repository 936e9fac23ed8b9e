//! The rules of format 1. `spec/format-1.md` is their specification.

mod admission;
mod approvals;
mod cedar;
mod changes;
mod fold;
mod governance;
mod holdings;
mod incidents;
mod integration;
mod leases;
mod limits;
mod scope;
mod sessions;
mod verdict;

pub(crate) use fold::fold;
pub use governance::{Lockout, lockouts};

use crate::policy::Config;
use crate::{
    Actor, Ctx, Decision, Explanation, Facts, Findings, HumanSignature, Op, Outcome, ProposalFacts,
    Reason, Request, Session, State,
};

pub(crate) fn decide(
    state: &State,
    actor: &Actor,
    op: &Op,
    human: Option<&HumanSignature>,
    ctx: &Ctx,
) -> Decision {
    explain(state, actor, op, human, ctx).decision
}

pub(crate) fn explain(
    state: &State,
    actor: &Actor,
    op: &Op,
    human: Option<&HumanSignature>,
    ctx: &Ctx,
) -> Explanation {
    let facts = ctx.facts.and_then(Facts::proposal);
    let case = Case { state, actor, op, facts, ctx, is_recheck: false };
    match admission::authenticate(&case, human) {
        Ok(()) => judge(&case),
        Err(reason) => refused(reason),
    }
}

/// A request before the rules.
#[derive(Clone, Copy)]
struct Case<'a> {
    state: &'a State,
    actor: &'a Actor,
    op: &'a Op,
    facts: Option<&'a ProposalFacts>,
    ctx: &'a Ctx<'a>,
    /// Whether the request has waited, and is being judged again.
    is_recheck: bool,
}

impl<'a> Case<'a> {
    fn config(&self) -> &'a Config {
        self.ctx.policy.config()
    }

    /// The session of the agent that asks.
    fn session(&self) -> Option<&'a Session> {
        self.state.sessions.get(&self.actor.session()?)
    }

    /// That session, its parent, and so on.
    fn lineage(&self) -> impl Iterator<Item = &'a Session> + use<'a> {
        let state = self.state;
        self.actor.session().into_iter().flat_map(|session| state.lineage(session))
    }

    /// Judges a waiting request against the state and policy of this moment.
    fn recheck(&self, request: &Request) -> Explanation {
        let Request { actor, op, facts, .. } = request;
        judge(&Case { actor, op, facts: facts.as_ref(), is_recheck: true, ..*self })
    }
}

/// The three steps, for an actor whose credential holds.
fn judge(case: &Case) -> Explanation {
    if let Err(reason) = admission::admit(case) {
        return refused(reason);
    }
    let (checks, recheck) = check(case);
    let evaluations = cedar::evaluate(case);
    let rules = cedar::findings(case.ctx.policy, &evaluations);

    let mut findings = checks.clone();
    findings.absorb(rules.clone());
    let decision = verdict::conclude(case, findings);
    let mut explanation =
        Explanation { refused: None, checks, rules, evaluations, recheck, decision };

    if let Op::Approve { request, .. } = case.op
        && explanation.decision.outcome == Outcome::Allow
        && let Some(request) = case.state.requests.get(request)
    {
        (explanation.decision, explanation.recheck) = approvals::count(case, request);
    }
    if let Op::RefUnmediated { name, .. } = case.op {
        explanation.decision.reasons.push(incidents::answer_to_stray(case, name));
    }
    explanation
}

/// Step 2.
fn check(case: &Case) -> (Findings, Option<Box<Explanation>>) {
    let mut found = Findings::default();
    match case.op {
        Op::RepoInit(genesis) => governance::check_init(case, genesis, &mut found),
        Op::PolicyUpdate(update) => governance::check_update(case, update, &mut found),
        Op::HumanEnroll { name, key } => governance::check_enroll(case, name, key, &mut found),
        Op::HumanRotate { key } | Op::HumanRecover { key } => {
            governance::check_new_key(case, key, &mut found)
        }
        Op::HumanRecoveryKey { key } => governance::check_unused(case, key, &mut found),
        Op::HumanRevoke { name } => governance::check_revoke(case, name, &mut found),
        Op::DaemonRotate { key } | Op::DaemonRecover { key } => {
            found.deny_if(*key == case.state.daemon_key, Reason::SameKey)
        }
        Op::Unfreeze {} => found.deny_if(case.state.frozen.is_none(), Reason::NotFrozen),
        Op::Redact { entry, .. } => incidents::check_redact(case, *entry, &mut found),
        Op::Freeze { .. } | Op::RefUnmediated { .. } | Op::BridgePush { .. } => {}
        Op::SessionStart(grant) => sessions::check_start(case, grant, &mut found),
        Op::CapAttenuate(grant) => sessions::check_attenuate(case, grant, &mut found),
        Op::CapRevoke { session } => sessions::check_revoke(case, *session, &mut found),
        Op::SessionIsolate { session }
        | Op::SessionObserve { session, .. }
        | Op::SessionTaint { session, .. }
        | Op::SessionEnd { session } => sessions::check_target(case, *session, &mut found),
        Op::LeaseAcquire(request) => leases::check_acquire(case, request, &mut found),
        Op::LeaseInterest(request) => leases::check_request(case, request, &mut found),
        Op::Negotiate(negotiation) => leases::check_negotiation(case, negotiation, &mut found),
        Op::LeaseRenew {} | Op::DaemonResume { .. } => {}
        Op::LeaseRelease { symbols } => leases::check_release(case, symbols, &mut found),
        Op::ChangePropose(proposal) | Op::ImportExternal { proposal, .. } => {
            changes::check_propose(case, proposal, &mut found)
        }
        Op::ChangeWithdraw { change } => changes::check_withdraw(case, *change, &mut found),
        Op::Approve { request, entry } | Op::Reject { request, entry, .. } => {
            approvals::check(case, *request, *entry, &mut found);
        }
        Op::ChangeIntegrate(integration) => {
            let recheck = integration::check(case, integration, &mut found);
            return (found, recheck);
        }
        Op::ChangeHold { change } => integration::check_hold(case, *change, &mut found),
        Op::ChangePark { change, .. } => integration::check_park(case, *change, &mut found),
        Op::Unknown { name } => found.deny(Reason::UnknownOp(name.clone())),
    }
    (found, None)
}

fn refused(reason: Reason) -> Explanation {
    Explanation {
        refused: Some(reason.clone()),
        checks: Findings::default(),
        rules: Findings::default(),
        evaluations: Vec::new(),
        recheck: None,
        decision: Decision { outcome: Outcome::Deny, reasons: vec![reason] },
    }
}
