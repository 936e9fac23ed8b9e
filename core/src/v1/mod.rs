//! The rules of format 1, which never change. `spec/format-1.md` is their specification.

mod changes;
mod effects;
pub(crate) mod governance;
mod incidents;
pub(crate) mod integration;
pub(crate) mod leases;
mod scope;
pub(crate) mod sessions;

use crate::steps::{Case, FormatRules, approvals};
use crate::{Actor, Explanation, Findings, Line, Op, Outcome, Reason, RepoPath, Seq, State};

pub(crate) struct V1;

impl FormatRules for V1 {
    fn check(&self, case: &Case, found: &mut Findings) -> Option<Box<Explanation>> {
        match case.op {
            Op::RepoInit(genesis) => governance::check_init(case, genesis, found),
            Op::PolicyUpdate(update) => governance::check_update(case, update, found),
            Op::HumanEnroll { name, key } => governance::check_enroll(case, name, key, found),
            Op::HumanRotate { key } | Op::HumanRecover { key } => {
                governance::check_new_key(case, key, found)
            }
            Op::HumanRecoveryKey { key } => governance::check_unused(case, key, found),
            Op::HumanRevoke { name } => governance::check_revoke(case, name, found),
            Op::DaemonRotate { key } | Op::DaemonRecover { key } => {
                found.deny_if(*key == case.state.daemon_key, Reason::SameKey)
            }
            Op::Unfreeze {} => found.deny_if(case.state.frozen.is_none(), Reason::NotFrozen),
            Op::Redact { entry, .. } => incidents::check_redact(case, *entry, found),
            Op::Freeze { .. } | Op::RefUnmediated { .. } | Op::BridgePush { .. } => {}
            Op::SessionStart(grant) => sessions::check_start(case, grant, found),
            Op::CapAttenuate(grant) => sessions::check_attenuate(case, grant, found),
            Op::CapRevoke { session } => sessions::check_revoke(case, *session, found),
            Op::SessionIsolate { session }
            | Op::SessionObserve { session, .. }
            | Op::SessionTaint { session, .. }
            | Op::SessionEnd { session } => sessions::check_target(case, *session, found),
            Op::LeaseAcquire(request) => leases::check_acquire(case, request, found),
            Op::LeaseInterest(request) => leases::check_request(case, request, found),
            Op::Negotiate(negotiation) => leases::check_negotiation(case, negotiation, found),
            Op::LeaseRenew {} | Op::DaemonResume { .. } => {}
            Op::LeaseRelease { symbols } => leases::check_release(case, symbols, found),
            Op::ChangePropose(proposal) | Op::ImportExternal { proposal, .. } => {
                changes::check_propose(case, proposal, found)
            }
            Op::ChangeWithdraw { change } => changes::check_withdraw(case, *change, found),
            Op::Approve { request, entry } | Op::Reject { request, entry, .. } => {
                approvals::check(case, *request, *entry, found);
            }
            Op::ChangeIntegrate(integration) => {
                return integration::check(case, integration, found);
            }
            Op::ChangeHold { change } => integration::check_hold(case, *change, found),
            Op::ChangePark { change, .. } => integration::check_park(case, *change, found),
            // Step 1 has refused those that this format lacks. One gets here only if a later format
            // has no check for it.
            op => found.deny(Reason::UnknownOp(Line::flatten(&op.name()))),
        }
        None
    }

    fn conclude(&self, case: &Case, explanation: &mut Explanation) {
        if let Op::Approve { request, .. } = case.op
            && explanation.decision.outcome == Outcome::Allow
            && let Some(request) = case.state.requests.get(request)
        {
            (explanation.decision, explanation.recheck) = approvals::count(case, request);
        }
        if let Op::RefUnmediated { name, .. } = case.op {
            explanation.decision.reasons.push(incidents::answer_to_stray(case, name));
        }
    }

    fn take_effect(&self, state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
        effects::take_effect(state, seq, actor, op);
    }

    fn is_critical(&self, case: &Case, path: &RepoPath) -> bool {
        case.config().paths.critical.guards(path)
    }
}
