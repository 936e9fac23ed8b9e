//! The checks of what the merge queue asks for.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::{Findings, Outcome};
use crate::record::{Facts, Landing, Merge, Run, Sandbox};
use crate::state::{Request, Stage};
use crate::values::{Format, Path};

impl<'a> Case<'a> {
    pub(super) fn check_integration(&self, parent: &str, items: &[Landing], found: &mut Findings) {
        self.check_leases_ahead(items, found);
        if found.is_empty() {
            self.check_queue(parent, items, found);
        }
        if found.is_empty() {
            self.check_under_present_policy(items, found);
        }
        if found.is_empty() {
            self.check_outcome(items, found);
        }
    }

    /// Parts 3 to 6 and the signed runs, which a `change.check` has too. The listed changes are
    /// known to wait.
    pub(super) fn check_outcome(&self, items: &[Landing], found: &mut Findings) {
        let merges = self.facts.map(Facts::merges).unwrap_or_default();
        let paths = merged_paths(merges);
        self.check_merges(items, merges, found);
        if found.is_empty()
            && let Some(Merge::Clean { tree, .. }) = merges.iter().take(items.len()).next_back()
            && let Some((code, check)) = self.flaw_in_evidence(tree, &paths)
        {
            found.deny(format!("{code}:{check}"));
        }
        if found.is_empty() {
            self.check_signed_runs(&paths, found);
        }
        if found.is_empty()
            && self.format >= Format::Two
            && let Some(tests) = self.facts.and_then(Facts::tests)
        {
            self.check_landing(items, &paths, tests, found);
        }
    }

    fn check_queue(&self, parent: &str, items: &[Landing], found: &mut Findings) {
        found.deny_if(items.is_empty(), "empty");
        found.deny_if(parent != self.state.trunk, "trunk_moved");
        let mut listed = BTreeSet::new();
        for &Landing { change, .. } in items {
            let is_repeat = !listed.insert(change);
            found.deny_if(
                is_repeat || self.queued(change).is_none(),
                format_args!("not_queued:{change}"),
            );
        }
    }

    fn check_under_present_policy(&self, items: &[Landing], found: &mut Findings) {
        let changes = items.iter().filter_map(|item| self.queued(item.change));
        for change in changes.filter(|change| change.policy_seq != self.state.policy_seq) {
            let (recheck, findings) = self.recheck(change);
            let stands = match recheck.outcome {
                Outcome::Allow => true,
                Outcome::Escalate => {
                    change.answers(&recheck.reasons, change.approvers.len() as u64, self.format)
                }
                Outcome::Deny => false,
            };
            if !stands {
                *found = findings;
                return found.deny_if(recheck.outcome == Outcome::Deny, "recheck_failed");
            }
        }
    }

    fn check_merges(&self, items: &[Landing], merges: &[Merge], found: &mut Findings) {
        for (place, item) in items.iter().enumerate() {
            let wrong_commit = format!("wrong_commit:{}", item.change);
            match merges.get(place) {
                Some(Merge::Clean { change, commit, delta, follows_rename, .. })
                    if *change == item.change =>
                {
                    found.deny_if(item.commit.as_ref() != Some(commit), wrong_commit);
                    let proposed = self.state.requests.get(&item.change).and_then(Request::change);
                    let is_within = proposed.is_some_and(|facts| {
                        delta.is_within(&facts.delta, |path| self.state.is_shared_for(path, facts))
                    });
                    found.deny_if(*follows_rename || !is_within, "stale_base");
                }
                Some(Merge::Conflict { change, symbols })
                    if *change == item.change && !symbols.is_empty() =>
                {
                    for symbol in symbols {
                        found.deny(format!("merge_conflict:{symbol}"));
                    }
                    return;
                }
                _ => return found.deny(wrong_commit),
            }
        }
    }

    /// The code and the check of the first thing that keeps `tree` from being green.
    fn flaw_in_evidence(&self, tree: &str, paths: &[&Path]) -> Option<(&'static str, &str)> {
        // Trunk's facts have no `tests`, so nothing is excused in a `change.hold`.
        let tests = self.facts.and_then(Facts::tests);
        self.settings.commands_for(paths).into_iter().find_map(|(check, command)| {
            let is_excused = tests.is_some_and(|tests| tests.excuses(check));
            let code = match self.last_evidence(check, command, tree) {
                None => "evidence_missing",
                Some(run) if self.settings.requires_sandbox && run.sandbox == Sandbox::None => {
                    "sandbox_required"
                }
                Some(run) if run.exit.is_none_or(|exit| exit != 0 && !is_excused) => "check_failed",
                Some(_) => return None,
            };
            Some((code, check))
        })
    }

    pub(super) fn last_evidence(&self, check: &str, command: &str, tree: &str) -> Option<&'a Run> {
        self.evidence.iter().rfind(|run| run.is_of(check, command, tree))
    }

    pub(super) fn check_hold(&self, seq: u64, found: &mut Findings) {
        found.deny_if(self.queued(seq).is_none(), format_args!("not_queued:{seq}"));
        let kept = self.queued(seq).and_then(Request::change);
        let paths: Vec<_> = kept.into_iter().flat_map(|facts| facts.delta.paths()).collect();
        let flaw = match self.facts {
            Some(Facts::Trunk { tree }) => self.flaw_in_evidence(tree, &paths),
            _ => None,
        };
        found.deny_if(!matches!(flaw, Some(("check_failed", _))), "trunk_not_red");
    }

    pub(super) fn check_parking(&self, seq: u64, found: &mut Findings) {
        let unchecked = self.state.unchecked.get(&seq).and_then(|seq| self.state.requests.get(seq));
        let Some(change) = self.queued(seq).or(unchecked) else {
            return found.deny(format!("not_queued:{seq}"));
        };
        *found = self.reopen(change).findings();
        found.denials.clear();
        found.escalate("parked", 1);
    }

    pub(super) fn queued(&self, seq: u64) -> Option<&'a Request> {
        self.state.request_at(seq, Stage::Queued)
    }
}

fn merged_paths(merges: &[Merge]) -> Vec<&Path> {
    let deltas = merges.iter().filter_map(|merge| match merge {
        Merge::Clean { delta, .. } => Some(delta),
        Merge::Conflict { .. } => None,
    });
    deltas.flat_map(|delta| delta.paths()).collect()
}
