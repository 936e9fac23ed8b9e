//! What must hold of every history, whatever the rules say. Two implementations can agree on a fault
//! of the specification, and these would not.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{
    Action, Actor, Entry, Facts, Merge, Name, Op, Outcome, Reason, Sandbox, Seq, Session,
    SessionId, State,
};

/// What it has seen of a history so far. It keeps its own books, and reads the state only for who and
/// what there is.
#[derive(Default)]
pub(super) struct Invariants {
    tainted: BTreeSet<SessionId>,
    /// The proposals that were not denied, and have not landed.
    changes: BTreeMap<Seq, Approvals>,
}

#[derive(Default)]
struct Approvals {
    /// How many the last escalation asked for, until it is answered.
    asked: Option<u32>,
    given: BTreeSet<Name>,
}

impl Invariants {
    /// Checks `entry` against the state before it.
    pub(super) fn before(&mut self, state: &State, entry: &Entry) {
        let (outcome, reasons) = (entry.decision.outcome, &entry.decision.reasons);
        if outcome == Outcome::Deny {
            return;
        }
        let asked = reasons
            .iter()
            .find_map(|it| if let Reason::Approvals(count) = it { Some(*count) } else { None });
        assert_eq!(asked.is_some(), outcome == Outcome::Escalate, "an escalation asks for nobody");
        if entry.op.proposal().is_some() {
            self.changes.insert(entry.seq, Approvals { asked, given: BTreeSet::new() });
            self.proposal_stays_within_its_lineage(state, entry);
        }
        for change in entry.op.concerns() {
            let Some(approvals) = self.changes.get_mut(&change) else { continue };
            // A withdrawal or a retry that is escalated waits itself.
            if !matches!(entry.op, Op::ChangeWithdraw { .. } | Op::ChangeRetry { .. }) {
                approvals.asked = asked.or(approvals.asked);
            }
            if let Op::Approve { .. } = entry.op {
                approvals.given.extend(entry.actor.human().cloned());
            }
            if reasons.contains(&Reason::Released) {
                let needed = approvals.asked.take().unwrap() as usize;
                let is_capped = state.policy().config().approvals.cap_to_enrolled_humans;
                let needed = if is_capped { needed.min(state.humans().len()) } else { needed };
                assert!(needed <= approvals.given.len(), "{change} is released by too few");
            }
        }
        match state.goes_ahead(entry) {
            Some((_, Op::ChangeIntegrate(integration))) => {
                for landing in &integration.changes {
                    let approvals = self.changes.remove(&landing.change);
                    assert!(approvals.is_some_and(|it| it.asked.is_none()), "it lands unapproved");
                }
                landing_has_its_evidence(state, entry);
            }
            Some(
                (_, Op::HumanRevoke { name }) | (Actor::Human { name }, Op::HumanRecover { .. }),
            ) => {
                self.changes.values_mut().for_each(|it| _ = it.given.remove(name));
            }
            _ => {}
        }
    }

    /// Checks the state after an entry. `trunk_moved` says whether that one has moved it.
    pub(super) fn after(&mut self, state: &State, entry: &Entry, trunk_moved: bool) {
        let may_move = matches!(entry.op.action(), Ok(Action::ChangeIntegrate | Action::RepoInit));
        assert!(!trunk_moved || (may_move && entry.decision.outcome == Outcome::Allow));

        let leases: Vec<_> = state.leases(entry.time_ms).collect();
        for (index, (symbol, lease)) in leases.iter().enumerate() {
            assert!(
                state.sessions()[&lease.session].is_live(entry.time_ms),
                "{symbol} outlives its holder"
            );
            for (other, its) in &leases[index + 1..] {
                assert!(
                    its.session == lease.session || !symbol.overlaps(other),
                    "{symbol} overlaps {other}"
                );
            }
        }

        self.tainted.retain(|id| state.sessions().contains_key(id));
        for (id, session) in state.sessions() {
            let is_new = entry.op.grant().is_some_and(|it| it.session == *id)
                && session.active_ms == entry.time_ms
                && entry.decision.outcome == Outcome::Allow;
            let resumed = session.grant.resumes.filter(|_| is_new);
            let mut sources = [*id].into_iter().chain(session.parent).chain(resumed);
            assert!(
                state.is_tainted(*id) || !sources.any(|it| self.tainted.contains(&it)),
                "{id} is clean again"
            );
            self.tainted.extend(state.is_tainted(*id).then_some(*id));
            if let Some(parent) = session.parent {
                assert!(
                    is_no_wider(session, &state.sessions()[&parent]),
                    "{id} is wider than {parent}"
                );
            }
        }
    }

    /// Whether one set of globs holds another cannot be told from their texts, so this looks at what
    /// a child is let do.
    fn proposal_stays_within_its_lineage(&self, state: &State, entry: &Entry) {
        let Some(own) = entry.actor.session() else { return };
        let delta = &entry.facts.as_ref().and_then(Facts::proposal).unwrap().delta;
        for scope in state.lineage(own).flat_map(|it| &it.grant.limits.paths) {
            assert!(
                delta.paths().all(|path| scope.contains(path)),
                "it leaves {:?}",
                scope.globs()
            );
        }
        let must_wait =
            self.tainted.contains(&own) && state.policy().config().escalate.tainted_sessions;
        assert!(!must_wait || entry.decision.outcome == Outcome::Escalate, "tainted work goes by");
    }
}

fn is_no_wider(child: &Session, parent: &Session) -> bool {
    let (own, outer) = (&child.grant.limits, &parent.grant.limits);
    let numbers = [(own.files, outer.files), (own.lines, outer.lines), (own.rate, outer.rate)];
    let symbols_are_covered = outer.symbols.as_ref().is_none_or(|outer| {
        own.symbols
            .as_ref()
            .is_some_and(|own| own.iter().all(|it| outer.iter().any(|o| o.covers(it))))
    });
    child.until_ms <= parent.until_ms
        && child.grant.agent == parent.grant.agent
        && (child.revoked || !parent.revoked)
        && (own.hold || !outer.hold)
        && (own.paths.is_some() || outer.paths.is_none())
        && numbers.iter().all(|(own, outer)| own.unwrap_or(u32::MAX) <= outer.unwrap_or(u32::MAX))
        && outer
            .ops
            .as_ref()
            .is_none_or(|outer| own.ops.as_ref().is_some_and(|it| it.is_subset(outer)))
        && symbols_are_covered
}

fn landing_has_its_evidence(state: &State, entry: &Entry) {
    let facts = entry.facts.as_ref().unwrap();
    let merges = facts.integration().unwrap();
    let Some(Merge::Clean { tree, .. }) = merges.merges.last() else { panic!("a conflict lands") };
    assert!(entry.actor == Actor::Daemon && state.frozen().is_none());
    for (check, command) in state.policy().checks_for(&merges.paths()) {
        let is_it = |run: &&lonca_core::Evidence| {
            (run.check, run.tree, run.command.as_str()) == (check, *tree, command)
        };
        let run = entry.evidence.iter().rfind(is_it).unwrap_or_else(|| panic!("{check} never ran"));
        let mut summaries = facts.integration_v2().into_iter().flat_map(|it| &it.summaries);
        let is_excused =
            run.exit.is_some() && summaries.any(|it| it.check == check && it.is_excused);
        assert!(run.passed() || is_excused, "{check} has failed");
        assert!(
            run.sandbox != Sandbox::None || !state.policy().config().verification.require_sandbox
        );
    }
}
