//! Format 2's own rules for deciding: "Taking work back", "change.retry" and "format.upgrade".

use super::Case;
use super::governance::probe;
use crate::reasons::{Decision, Findings, Outcome, asks_for};
use crate::record::{Cosignature, ProposalFacts, Upgrade};
use crate::state::Session;
use crate::values::Format;
use crate::values::time::after;

impl Case<'_> {
    pub(super) fn check_take_backs(
        &self,
        session: &Session,
        facts: &ProposalFacts,
        found: &mut Findings,
    ) {
        if self.format < Format::Two {
            return;
        }
        let taken_back = if facts.engine == 1 { &facts.undoes } else { &facts.takes_back };
        let guarded = self.state.recent_changes.iter().filter(|change| {
            taken_back.contains(&change.seq)
                && change.workspace.as_ref() != Some(&session.workspace)
                && self.now < after(change.time_ms, self.settings.take_back_window_ms)
        });
        let fresh = guarded.map(|change| format!("takes_back:{}", change.seq));
        let earlier = self.earlier_reasons.iter().filter(|it| it.starts_with("takes_back:"));
        for reason in fresh.chain(earlier.cloned()) {
            found.escalate(reason, self.settings.change_approvals);
        }
    }

    pub(super) fn check_retry(&self, seq: u64, found: &mut Findings) {
        let state = self.state;
        let Some(change) = state.failed_request(seq).filter(|change| {
            change.actor.session().is_none_or(|author| state.sessions.contains(author))
        }) else {
            return found.deny(format!("not_failed:{seq}"));
        };
        if !self.may_act_on(change) {
            return found.deny("not_yours");
        }
        let (recheck, findings) = self.recheck(change);
        if recheck.outcome == Outcome::Deny {
            *found = findings;
            found.deny("recheck_failed");
        }
    }

    pub(super) fn check_upgrade(&self, upgrade: &Upgrade, found: &mut Findings) {
        let rises = upgrade.format > self.state.format && upgrade.format == self.format;
        found.deny_if(!rises, "format_current");
        found.deny_if(upgrade.replaces != self.state.policy_seq, "policy_stale");
        if let Some(files) = &upgrade.files {
            self.check_new_policy(files, false, found);
        }
        for (name, cosignature) in &upgrade.cosignatures {
            let counts = self.counts(name, cosignature, upgrade);
            found.deny_if(!counts, format_args!("bad_cosignature:{name}"));
        }
    }

    fn counts(&self, name: &str, cosignature: &Cosignature, upgrade: &Upgrade) -> bool {
        let state = self.state;
        let Some(key) = state.humans.get(name) else { return false };
        self.actor.human() != Some(name)
            && cosignature.is_by(key, name, upgrade, &state.id)
            && (!self.settings.requires_presence || cosignature.shows_presence())
            && probe(&state.policy, name, "approve").denials.is_empty()
    }
}

/// Replaces a verdict other than `deny`, so that an upgrade never waits.
pub(super) fn count_signatures(case: &Case, upgrade: &Upgrade, verdict: &Decision) -> Decision {
    let may_approve = |name| probe(&case.state.policy, name, "approve").denials.is_empty();
    let asker_counts = verdict.reasons.iter().any(|it| it == "quorum")
        || case.actor.human().is_some_and(may_approve);
    let needed = asks_for(&verdict.reasons);
    let given = u64::from(asker_counts) + upgrade.cosignatures.len() as u64;
    if given < needed {
        return Decision::new(Outcome::Deny, format!("signatures_missing={}", needed - given));
    }
    Decision { outcome: Outcome::Allow, reasons: Vec::new() }
}
