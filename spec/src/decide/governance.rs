//! The checks of the operations on the policy, on humans and on the log itself.

use std::collections::BTreeSet;

use super::Case;
use super::cedar::human_standing;
use crate::policy::Policy;
use crate::reasons::Findings;
use crate::record::{Actor, Facts, Files, HumanKey, Op, Target};

impl Case<'_> {
    pub(super) fn check_init(&self, files: &Files, found: &mut Findings) {
        found.deny_if(self.state.is_initialized(), "already_initialized");
        found.deny_if(Policy::parse(files, self.format).is_none(), "policy_invalid");
    }

    pub(super) fn check_policy_update(
        &self,
        files: &Files,
        replaces: u64,
        force: bool,
        found: &mut Findings,
    ) {
        found.deny_if(replaces != self.state.policy_seq, "policy_stale");
        self.check_new_policy(files, force, found);
    }

    pub(super) fn check_new_policy(&self, files: &Files, force: bool, found: &mut Findings) {
        match Policy::parse(files, self.format) {
            None => found.deny("policy_invalid"),
            Some(policy) => {
                found.deny_if(!force && !self.can_be_updated(&policy), "policy_lockout")
            }
        }
    }

    fn can_be_updated(&self, policy: &Policy) -> bool {
        let cap = policy.settings.cap(self.state.humans.len());
        let quorum = policy.settings.policy_approvals.min(cap);
        let can_sign = |key: &HumanKey| !policy.settings.requires_presence || key.is_security_key();
        let humans = self.state.humans.iter();
        let signers: Vec<&String> =
            humans.filter(|(_, key)| can_sign(key)).map(|(name, _)| name).collect();
        let may_approve = |name: &&&String| probe(policy, name, "approve").denials.is_empty();
        let approvers: BTreeSet<_> = signers.iter().filter(may_approve).collect();
        signers.iter().any(|asker| {
            let update = probe(policy, asker, "policy.update");
            let counted = approvers.len() + usize::from(quorum > 1 && !approvers.contains(asker));
            let enough = update.approvals.min(cap).max(if quorum > 1 { quorum } else { 0 });
            update.denials.is_empty() && counted as u64 >= enough
        })
    }

    pub(super) fn check_new_key(&self, key: &HumanKey, found: &mut Findings) {
        for (name, known) in self.state.humans.iter().chain(&self.state.recovery_keys) {
            found.deny_if(known == key, format_args!("key_in_use:{name}"));
        }
        let is_for_recovery = matches!(self.op.fields, Op::HumanRecoveryKey { .. });
        found.deny_if(
            self.settings.requires_presence && !is_for_recovery && !key.is_security_key(),
            "presence_required",
        );
    }

    pub(super) fn check_human_revocation(&self, name: &str, found: &mut Findings) {
        if !self.state.humans.contains_key(name) {
            found.deny(format!("no_such_human:{name}"));
        } else if self.state.humans.len() == 1 {
            found.deny("last_human");
        }
    }

    pub(super) fn check_redaction(&self, seq: u64, found: &mut Findings) {
        let code = match self.facts {
            _ if self.is_recheck => return,
            _ if self.state.requests.contains_key(&seq) => "still_waiting",
            Some(Facts::Redaction { target: Target::Proposal | Target::Outputs }) => return,
            Some(Facts::Redaction { target: Target::Landed }) => "on_trunk",
            _ => "not_redactable",
        };
        found.deny(format!("{code}:{seq}"));
    }
}

pub(super) fn probe(policy: &Policy, name: &str, action: &str) -> Findings {
    let mut found = Findings::default();
    let human = Actor::Human { name: name.to_owned() };
    policy.rules.evaluate(&human, action, human_standing(), &mut found);
    found
}
