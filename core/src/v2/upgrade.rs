//! `format.upgrade`. It cannot wait in the log for approvals, since its own entry has the new format.
//! So the other humans sign beforehand, and the one entry carries all their signatures.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::keys::shows_presence;
use crate::policy::PolicyFiles;
use crate::record::canonical;
use crate::steps::fold::requests;
use crate::steps::{self, Case, cedar};
use crate::v1::governance;
use crate::{
    Action, Actor, Ctx, Decision, Findings, Format, Hash, Name, Op, Outcome, Policy, Reason, Seq,
    State,
};

/// The terms of an upgrade, and who has signed them beside the human who asks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Upgrade {
    /// The format to rise to.
    pub format: Format,
    /// The entry that asked for the policy in force.
    pub replaces: Seq,
    /// The policy to set along with it; `None` keeps the one in force.
    pub files: Option<PolicyFiles>,
    /// Each other human's armoured SSHSIG of [`Upgrade::message`].
    pub cosignatures: BTreeMap<Name, String>,
}

impl Upgrade {
    /// One that nobody has signed yet.
    pub fn new(format: Format, replaces: Seq, files: Option<PolicyFiles>) -> Self {
        Self { format, replaces, files, cosignatures: BTreeMap::new() }
    }

    /// The bytes that `human` cosigns in the repository `repo`.
    pub fn message(&self, repo: Hash, human: &Name) -> String {
        let Self { format, replaces, files, cosignatures: _ } = self;
        canonical(serde_json::json!({
            "files": files,
            "format": format,
            "human": human,
            "replaces": replaces,
            "repo": repo,
        }))
    }

    /// The same, with only the cosignatures that count in `state`.
    #[must_use]
    pub fn with_valid_cosignatures(&self, state: &State) -> Self {
        let mut valid = self.clone();
        valid.cosignatures.retain(|human, sig| self.counts(state, &state.policy, human, sig));
        valid
    }

    /// What would be decided if `human` signed and asked for it now.
    pub fn rehearse(&self, state: &State, human: &Name) -> Decision {
        let (actor, op) = (Actor::Human { name: human.clone() }, Op::FormatUpgrade(self.clone()));
        let ctx = Ctx { format: state.format_for(&op), ..state.ctx(state.time_ms) };
        steps::judge(&Case::new(state, &actor, &op, &ctx)).decision
    }

    fn counts(&self, state: &State, policy: &Policy, human: &Name, sig: &str) -> bool {
        let message = self.message(state.id, human);
        state.humans.get(human).is_some_and(|key| key.has_signed(&message, sig))
            && (!policy.config().approvals.require_presence || shows_presence(sig))
            && may_approve(self.format, policy, human)
    }
}

fn may_approve(format: Format, policy: &Policy, human: &Name) -> bool {
    cedar::probe(format, policy, human, Action::Approve).denials.is_empty()
}

pub(super) fn check(case: &Case, upgrade: &Upgrade, found: &mut Findings) {
    let rises = case.state.format < upgrade.format && upgrade.format == case.ctx.format;
    found.deny_if(!rises, Reason::FormatCurrent);
    found.deny_if(upgrade.replaces != case.state.policy_seq, Reason::PolicyStale);
    if let Some(files) = &upgrade.files {
        governance::check_files(case, files, false, found);
    }
    for (human, sig) in &upgrade.cosignatures {
        let counts = case.actor.human() != Some(human)
            && upgrade.counts(case.state, case.ctx.policy, human, sig);
        found.deny_if(!counts, Reason::BadCosignature(human.clone()));
    }
}

/// Where a policy update would wait for approvals, an upgrade must have as many signatures.
pub(super) fn count_signatures(case: &Case, upgrade: &Upgrade, decision: &mut Decision) {
    if decision.outcome == Outcome::Deny {
        return;
    }
    // Whoever asks is the first of a quorum. Otherwise they count only if they could approve.
    let may_approve = |human| may_approve(case.ctx.format, case.ctx.policy, human);
    let asker_counts =
        decision.reasons.contains(&Reason::Quorum) || case.actor.human().is_some_and(may_approve);
    let given =
        u32::try_from(upgrade.cosignatures.len() + usize::from(asker_counts)).unwrap_or(u32::MAX);
    *decision = match Reason::approvals_asked(&decision.reasons).saturating_sub(given) {
        0 => Decision { outcome: Outcome::Allow, reasons: Vec::new() },
        missing => {
            Decision { outcome: Outcome::Deny, reasons: vec![Reason::SignaturesMissing(missing)] }
        }
    };
}

pub(super) fn take_effect(state: &mut State, seq: Seq, upgrade: &Upgrade) {
    requests::lift_holds(state);
    match &upgrade.files {
        Some(files) => {
            (state.policy, state.policy_seq) = (Policy::stored(files, state.format), seq)
        }
        // No policy has this number, so a queued change is judged again before it lands.
        None => state.requests.values_mut().for_each(|request| request.policy_seq = seq),
    }
}
