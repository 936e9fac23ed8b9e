//! The checks of a proposal, and of its withdrawal.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::Findings;
use crate::record::{Delta, Proposal, ProposalFacts};
use crate::state::{Observation, Request, Session, Write};
use crate::values::{Format, Relation, Symbol};

impl Case<'_> {
    pub(super) fn check_proposal(&self, proposal: &Proposal, found: &mut Findings) {
        let Some(facts) = self.proposal_facts().filter(|facts| facts.base_on_trunk) else {
            return found.deny("unknown_base");
        };
        let delta = &facts.delta;
        let footprint = delta.footprint();
        found.deny_if(delta.files.is_empty() && !facts.brings_commits, "empty");
        for path in &delta.case_collisions {
            found.deny(format!("case_collision:{path}"));
        }
        check_claim(proposal, delta, found);
        self.check_scope(delta, &footprint, found);
        for path in &delta.conflict_markers {
            found.deny(format!("conflict_markers:{path}"));
        }

        let Some(session) = self.session() else { return };
        found.deny_if(proposal.commit.is_some(), "wrong_actor:import.external");
        if !self.is_recheck {
            let unleased = self.unleased(&footprint, facts);
            let in_line = self.in_line_for(&unleased);
            for symbol in unleased {
                found.deny_if(!in_line.contains(symbol), format_args!("lease_missing:{symbol}"));
            }
        } else if self.format < Format::Two {
            self.check_freedom(&footprint, found);
        }
        for reason in self.doubts_about(session, delta).into_iter().chain(self.risks_of(facts)) {
            found.escalate(reason, self.settings.change_approvals);
        }
        self.check_concerns(&facts.concerns, found);
        self.check_take_backs(session, facts, found);
    }

    fn check_scope(&self, delta: &Delta, footprint: &[&Symbol], found: &mut Findings) {
        self.check_paths(delta.paths(), found);
        let imports = delta.symbols().filter(|symbol| symbol.is_imports());
        self.check_symbols(&footprint.iter().copied().chain(imports).collect::<Vec<_>>(), found);
        let files = delta.files.len() as u64;
        for limits in self.limits() {
            found.deny_if(limits.files.is_some_and(|max| max < files), "too_large:files");
            found.deny_if(limits.lines.is_some_and(|max| max < delta.lines()), "too_large:lines");
        }
    }

    /// The escalations that come from who proposes.
    fn doubts_about(&self, session: &Session, delta: &Delta) -> Vec<String> {
        let mut reasons = Vec::new();
        if self.settings.escalates_tainted && session.is_tainted() {
            reasons.push("tainted_session".to_owned());
        }
        if self.settings.escalates_unobserved {
            if session.observation == Observation::Unobserved || session.has_unwatched_past {
                reasons.push("unobserved_session".to_owned());
            } else if session.observation != Observation::Isolated {
                let unseen =
                    delta.paths().filter(|path| session.writes.get(path) != Some(&Write::Seen));
                reasons.extend(unseen.map(|path| format!("unobserved_write:{path}")));
            }
        }
        if session.grant.limits.hold {
            reasons.push("held_session".to_owned());
        }
        reasons
    }

    /// The escalations that come from what is proposed.
    fn risks_of(&self, facts: &ProposalFacts) -> Vec<String> {
        let delta = &facts.delta;
        let critical = delta.paths().filter(|path| self.is_critical(path, &facts.concerns));
        let mut reasons: Vec<_> = critical.map(|path| format!("critical_path:{path}")).collect();
        if self.settings.escalates_weakened_tests {
            reasons.extend(delta.tests_deleted.iter().map(|test| format!("test_deleted:{test}")));
            reasons.extend(delta.tests_skipped.iter().map(|test| format!("test_skipped:{test}")));
        }
        reasons
    }

    pub(super) fn check_withdrawal(&self, seq: u64, found: &mut Findings) {
        let request = self.state.requests.get(&seq);
        let Some(change) = request.filter(|request| request.change().is_some()) else {
            return found.deny(format!("not_waiting:{seq}"));
        };
        found.deny_if(!self.may_act_on(change), "not_yours");
    }

    /// A human may withdraw or retry any change, and an agent those of its workspace.
    pub(super) fn may_act_on(&self, change: &Request) -> bool {
        self.actor.session().is_none_or(|own| {
            change.actor.session().is_some_and(|author| self.state.share_workspace(own, author))
        })
    }
}

fn check_claim(proposal: &Proposal, delta: &Delta, found: &mut Findings) {
    let claim = &proposal.claim;
    for (kind, claimed, actual) in [
        ("edits", &claim.edits, &delta.edits),
        ("adds", &claim.adds, &delta.adds),
        ("deletes", &claim.deletes, &delta.deletes),
    ] {
        let (narrow, wide): (Vec<_>, Vec<_>) =
            claimed.iter().partition(|said| kind == "edits" && !said.is_file());
        let mut blocks = Relation::Names.blocks(narrow, actual);
        blocks.extend(Relation::Covers.blocks(wide, actual));
        let true_claims: BTreeSet<_> = blocks.iter().flat_map(|(said, _)| said).collect();
        let accounted: BTreeSet<_> = blocks.iter().flat_map(|(_, done)| done).collect();
        let hides_nothing =
            actual.iter().all(|done| done.is_imports() || accounted.contains(&done));
        let invents_nothing =
            claimed.iter().all(|said| said.is_imports() || true_claims.contains(&said));
        found.deny_if(!(hides_nothing && invents_nothing), format_args!("claim_mismatch:{kind}"));
    }
}
