//! Step 2 for the operations that change who or what decides.

use serde::Serialize;

use crate::policy::PolicyFiles;
use crate::steps::{Case, cedar};
use crate::{
    Action, Findings, Format, Genesis, HumanKey, Name, Policy, PolicyUpdate, Reason, State,
};

/// The actions without which a repository can get stuck.
const WAYS_OUT: [Action; 11] = [
    Action::PolicyUpdate,
    Action::Approve,
    Action::Reject,
    Action::Unfreeze,
    Action::HumanEnroll,
    Action::HumanRotate,
    Action::HumanRevoke,
    Action::HumanRecoveryKey,
    Action::HumanRecover,
    Action::DaemonRotate,
    Action::DaemonRecover,
];

pub(super) fn check_init(case: &Case, genesis: &Genesis, found: &mut Findings) {
    found.deny_if(case.state.is_initialized(), Reason::AlreadyInitialized);
    found
        .deny_if(Policy::parse_as(&genesis.files, case.ctx.format).is_err(), Reason::PolicyInvalid);
}

pub(super) fn check_update(case: &Case, update: &PolicyUpdate, found: &mut Findings) {
    found.deny_if(update.replaces != case.state.policy_seq, Reason::PolicyStale);
    check_files(case, &update.files, update.force, found);
}

pub(crate) fn check_files(case: &Case, files: &PolicyFiles, force: bool, found: &mut Findings) {
    match Policy::parse_as(files, case.ctx.format) {
        Ok(policy) => {
            let could = |human| could_update(case.state, case.ctx.format, &policy, human);
            found.deny_if(!force && !case.state.humans.keys().any(could), Reason::PolicyLockout);
        }
        Err(_) => found.deny(Reason::PolicyInvalid),
    }
}

pub(super) fn check_enroll(case: &Case, name: &Name, key: &HumanKey, found: &mut Findings) {
    found.deny_if(case.state.humans.contains_key(name), Reason::HumanExists(name.clone()));
    check_new_key(case, key, found);
}

pub(super) fn check_new_key(case: &Case, key: &HumanKey, found: &mut Findings) {
    check_unused(case, key, found);
    let is_useless = case.config().approvals.require_presence && !key.is_on_security_key();
    found.deny_if(is_useless, Reason::PresenceRequired);
}

/// One person with two names could approve twice.
pub(super) fn check_unused(case: &Case, key: &HumanKey, found: &mut Findings) {
    for (owner, used) in case.state.humans.iter().chain(&case.state.recovery_keys) {
        found.deny_if(used == key, Reason::KeyInUse(owner.clone()));
    }
}

pub(super) fn check_revoke(case: &Case, name: &Name, found: &mut Findings) {
    if case.state.humans.contains_key(name) {
        found.deny_if(case.state.humans.len() == 1, Reason::LastHuman);
    } else {
        found.deny(Reason::NoSuchHuman(name.clone()));
    }
}

/// Whether `human` could ask for a policy update under `policy`, and get its approvals.
fn could_update(state: &State, format: Format, policy: &Policy, human: &Name) -> bool {
    let asking = cedar::probe(format, policy, human, Action::PolicyUpdate);
    let approvals = &policy.config().approvals;
    let cap = if approvals.cap_to_enrolled_humans { state.humans.len() } else { usize::MAX };
    let quorum = (approvals.policy_updates.get() as usize).min(cap);
    let needed = (asking.approvals as usize).min(cap).max(if quorum > 1 { quorum } else { 0 });
    let can_sign = |name| {
        !approvals.require_presence
            || state.humans.get(name).is_some_and(HumanKey::is_on_security_key)
    };
    let counts = |name: &&Name| {
        (quorum > 1 && *name == human)
            || cedar::probe(format, policy, name, Action::Approve).denials.is_empty()
    };
    can_sign(human)
        && asking.denials.is_empty()
        && state.humans.keys().filter(|it| can_sign(it)).filter(counts).count() >= needed
}

/// A way out of trouble that a policy closes to a human.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Lockout {
    /// The human.
    pub human: Name,
    /// What they could not ask for.
    pub action: Action,
    /// Why not.
    pub reasons: Vec<Reason>,
}

/// The ways out of trouble that `policy` would deny the enrolled humans.
pub fn lockouts(state: &State, policy: &Policy) -> Vec<Lockout> {
    let denied = |human: &Name, action| {
        let reasons = cedar::probe(state.format, policy, human, action).denials;
        (!reasons.is_empty()).then(|| Lockout { human: human.clone(), action, reasons })
    };
    state.humans.keys().flat_map(|human| WAYS_OUT.map(|it| denied(human, it))).flatten().collect()
}
