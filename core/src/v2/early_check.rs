//! `change.check`: a change that waits for a human is checked first, so that no human reads what
//! would fail.

use std::collections::BTreeSet;

use super::landing;
use crate::steps::{Case, approvals};
use crate::v1::integration::{check_evidence, check_merges};
use crate::{
    Actor, Check, Entry, Explanation, Facts, Findings, Format, Integration, IntegrationFacts, Op,
    Outcome, Reason, RepoPath, Request, Sandbox, Seq, Stage, State,
};

impl State {
    /// The pending changes that have yet to be checked.
    pub fn unchecked(&self) -> &BTreeSet<Seq> {
        &self.unchecked
    }

    /// Whether the change that `entry` proposes is checked before a human is asked about it.
    pub fn checks_first(&self, entry: &Entry) -> bool {
        let facts = entry.facts.as_ref().and_then(Facts::proposal);
        let paths = || -> Vec<&RepoPath> { facts.iter().flat_map(|it| it.delta.paths()).collect() };
        Format::V2 <= entry.format
            && matches!((&entry.op, &entry.actor), (Op::ChangePropose(_), Actor::Agent { .. }))
            && entry.decision.outcome == Outcome::Escalate
            && !self.policy.checks_for(&paths()).is_empty()
    }

    /// Whether the policy gives checks a secret or a service that `change` must not have before it
    /// is approved. It could send those away: an outsider may have written it, or it may run with
    /// the network that `prepare` has.
    pub fn withholds_from(&self, change: &Request) -> bool {
        let (config, copied) = (self.policy.config(), &self.policy.config_v2().verification.copy);
        let has_secrets = !config.sandbox.env.is_empty()
            || !config.sandbox.services.is_empty()
            // That is how a registry's token is passed on.
            || !config.sandbox.read_only.is_empty()
            || !copied.globs().is_empty();
        let is_tainted = change.actor.session().is_some_and(|it| self.is_tainted(it));
        let is_critical = change.reasons.iter().any(|it| matches!(it, Reason::CriticalPath(_)))
            || change.paths().into_iter().any(|path| config.paths.critical.guards(path));
        let prepares = config.verification.checks().any(|(check, _)| check == Check::Prepare);
        has_secrets && (is_tainted || (prepares && is_critical))
    }
}

/// Returns how the change was judged, if its tests give a new reason against it.
pub(super) fn check(
    case: &Case,
    integration: &Integration,
    has_caveat: bool,
    found: &mut Findings,
) -> Option<Box<Explanation>> {
    let request = check_subject(case, integration, found)?;
    let is_withheld = case.state.withholds_from(request);
    let had_too_much = case.ctx.evidence.iter().any(|run| {
        let had_secrets = !run.openings.env.is_empty() || !run.openings.services.is_empty();
        run.sandbox == Sandbox::None || (is_withheld && (had_secrets || !has_caveat))
    });
    found.deny_if(had_too_much, Reason::UnapprovedCode);
    if had_too_much || has_caveat {
        return None;
    }
    let tree = check_merges(case, integration, &[request], found)?;
    let paths = case.ctx.facts.and_then(Facts::integration).map(IntegrationFacts::paths);
    check_evidence(case, tree, &paths.unwrap_or_default(), found);
    if !found.denials.is_empty() {
        return None;
    }
    let mut of_landing = Findings::default();
    let objection = landing::check(case, integration, &mut of_landing);
    // To wait anew for the same reasons would void an answer that a human is about to sign.
    let is_old = objection.as_ref().map(|it| &it.decision).is_some_and(|it| {
        it.outcome == Outcome::Escalate
            && approvals::is_answered(case, &it.reasons, request, request.approvals_needed())
    });
    if is_old {
        return None;
    }
    found.absorb(of_landing);
    objection
}

fn check_subject<'a>(
    case: &Case<'a>,
    integration: &Integration,
    found: &mut Findings,
) -> Option<&'a Request> {
    found.deny_if(integration.parent != case.state.trunk, Reason::TrunkMoved);
    let [landing] = integration.changes[..] else {
        found.deny(Reason::Empty);
        return None;
    };
    let is_unchecked = case.state.unchecked.contains(&landing.change);
    found.deny_if(!is_unchecked, Reason::NotWaiting(landing.change));
    case.state.requests.get(&landing.change).filter(|_| found.denials.is_empty())
}

/// The change that `entry` is the check of.
pub(super) fn subject(state: &State, entry: &Entry) -> Option<Seq> {
    let Op::ChangeCheck { integration, .. } = &entry.op else { return None };
    let [landing] = integration.changes[..] else { return None };
    let counts = entry.actor == Actor::Daemon
        && state.frozen.is_none()
        && integration.parent == state.trunk
        && state.unchecked.contains(&landing.change);
    counts.then_some(landing.change)
}

pub(super) fn settle(state: &mut State, entry: &Entry) {
    if let Some(change) = subject(state, entry) {
        state.unchecked.remove(&change);
        let has_caveat = matches!(entry.op, Op::ChangeCheck { caveat: Some(_), .. });
        if entry.decision.outcome == Outcome::Deny && !has_caveat {
            state.requests.remove(&change);
        }
    }
    if let (Op::ChangePark { change, .. }, Outcome::Escalate) = (&entry.op, entry.decision.outcome)
    {
        state.unchecked.remove(change);
    }
    if state.checks_first(entry) {
        state.unchecked.insert(entry.seq);
    }
    let requests = &state.requests;
    state.unchecked.retain(|seq| requests.get(seq).is_some_and(|it| it.stage == Stage::Pending));
}
