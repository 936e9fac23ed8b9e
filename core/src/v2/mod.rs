//! The rules of format 2: only what differs from format 1. `spec/format-2.md` is their specification.

mod access;
mod concerns;
mod early_check;
mod family;
mod flaky;
mod landing;
mod line;
mod lockfiles;
mod retry;
mod sharing;
mod signed_runs;
mod take_back;
mod tasks;
mod test_facts;
mod upgrade;

pub use access::{AuthorizedKey, Role};
pub use concerns::{Concerns, Secret};
pub use flaky::FlakyTest;
pub use lockfiles::RemadeLockfile;
pub use signed_runs::SignedRun;
pub use take_back::{PathFilter, ProposalFactsV2, RecentChange};
pub use test_facts::{Flake, IntegrationFactsV2, TestCounts, TestRun, TestSummary, TestedTree};
pub use upgrade::Upgrade;

use std::collections::BTreeSet;

use crate::steps::holdings::Obstacle;
use crate::steps::{Case, FormatRules, Moment, approvals};
use crate::v1::{V1, integration};
use crate::{
    Action, Actor, Check, Entry, Explanation, Facts, Findings, Interest, Op, Policy, Reason,
    RepoPath, Request, Seq, SessionId, State, SymbolId,
};

pub(crate) struct V2;

impl FormatRules for V2 {
    fn check(&self, case: &Case, found: &mut Findings) -> Option<Box<Explanation>> {
        match case.op {
            Op::FormatUpgrade(upgrade) => upgrade::check(case, upgrade, found),
            Op::ChangeRetry { change } => return retry::check(case, *change, found),
            Op::ChangePropose(_) => {
                V1.check(case, found);
                line::excuse(case, found);
                take_back::check(case, found);
                Concerns::of(case).inspect(|concerns| concerns.escalate(case, found));
            }
            Op::ChangeIntegrate(integration) => {
                line::check_landing(case, integration, found);
                if !found.denials.is_empty() {
                    return None;
                }
                let objection = V1.check(case, found);
                if objection.is_some() || !found.denials.is_empty() {
                    return objection;
                }
                return landing::check(case, integration, found);
            }
            Op::LeaseAcquire(_)
            | Op::LeaseInterest(_)
            | Op::LeaseRelease { .. }
            | Op::Negotiate(_) => {
                V1.check(case, found);
                sharing::excuse(case, found);
                if let Op::LeaseAcquire(request) = case.op {
                    sharing::check_turn(case, request, found);
                }
                family::check_leases(case, found);
            }
            Op::CapAttenuate(_) => {
                V1.check(case, found);
                family::check_children(case, found);
            }
            Op::ChangePark { change, .. } if case.state.unchecked.contains(change) => {
                integration::park(case, case.state.requests.get(change)?, found)
            }
            Op::ChangeCheck { integration, caveat } => {
                return early_check::check(case, integration, caveat.is_some(), found);
            }
            Op::ChangeReturn { request, entry, .. } => {
                approvals::check(case, *request, *entry, found)
            }
            Op::TestQuarantine { .. } => {}
            Op::ServerAuthorize { name, key, .. } => {
                access::check_authorize(case, name, key, found)
            }
            Op::ServerRevoke { name } => access::check_revoke(case, name, found),
            op if tasks::is_about_tasks(op) => tasks::check(case, found),
            _ => return V1.check(case, found),
        }
        None
    }

    fn also_asked(&self, case: &Case) -> &'static [Action] {
        tasks::also_asked(case)
    }

    fn conclude(&self, case: &Case, explanation: &mut Explanation) {
        match case.op {
            Op::FormatUpgrade(upgrade) => {
                upgrade::count_signatures(case, upgrade, &mut explanation.decision)
            }
            Op::ChangePropose(_) => line::name_holders(case, &mut explanation.decision),
            _ => V1.conclude(case, explanation),
        }
    }

    fn observe(&self, state: &mut State, entry: &Entry) {
        retry::observe(state, entry);
        concerns::observe(state, entry);
        flaky::observe(state, entry);
        line::observe(state, entry);
    }

    fn settle(&self, state: &mut State, entry: &Entry) {
        early_check::settle(state, entry);
        tasks::settle_all(state, entry);
        line::bound_leases(state);
    }

    /// A workspace goes by the id of its first session, so a session with that id would share it.
    fn keeps_id(&self, state: &State, id: SessionId) -> bool {
        let mut runs = state.tasks().values().filter_map(|task| task.run.as_ref());
        state.sessions.in_workspace(id).next().is_some() || runs.any(|run| run.workspace == id)
    }

    fn is_in_the_way(
        &self,
        moment: Moment,
        hold: &Obstacle,
        asker: SessionId,
        wanted: &SymbolId,
    ) -> bool {
        moment.is_in_the_way(hold, asker, wanted)
    }

    fn behind(&self, moment: Moment, asker: SessionId) -> BTreeSet<Seq> {
        moment.changes_behind(asker)
    }

    fn yields_to(&self, moment: Moment, session: SessionId, interest: &Interest) -> bool {
        moment.yields_to(session, interest)
    }

    fn is_shared(&self, moment: Moment, request: &Request, path: &RepoPath) -> bool {
        moment.is_shared(request, path)
    }

    fn take_effect(&self, state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
        match (op, actor) {
            (Op::FormatUpgrade(upgrade), _) => upgrade::take_effect(state, seq, upgrade),
            (Op::ChangeRetry { change }, _) => {
                retry::take_effect(state, seq, *change);
                tasks::follow_retry(state, *change);
            }
            (Op::ChangeReturn { request, .. }, _) => drop(state.requests.remove(request)),
            (Op::LeaseAcquire(request), Actor::Agent { session, .. }) => {
                sharing::acquire(state, *session, request)
            }
            (Op::TestQuarantine { test, lift }, _) => flaky::set_quarantine(state, test, *lift),
            (Op::ServerAuthorize { name, key, role }, _) => {
                access::authorize(state, name, key, *role)
            }
            (Op::ServerRevoke { name }, _) => drop(state.authorized_keys.remove(name)),
            (Op::HumanRevoke { name }, _) | (Op::HumanRecover { .. }, Actor::Human { name }) => {
                tasks::disown(state, name);
                retry::disown(state, name);
                V1.take_effect(state, seq, actor, op);
            }
            _ if tasks::is_about_tasks(op) => tasks::take_effect(state, seq, actor, op),
            _ => V1.take_effect(state, seq, actor, op),
        }
    }

    fn checks<'a>(&self, policy: &'a Policy, paths: &[&RepoPath]) -> Vec<(Check, &'a str)> {
        policy.checks_for(paths)
    }

    fn excuses(&self, case: &Case, check: Check) -> bool {
        let facts = case.ctx.facts.and_then(Facts::integration_v2);
        facts.is_some_and(|it| it.summaries.iter().any(|it| it.check == check && it.is_excused))
    }

    fn was_shown(&self, reason: &Reason, shown: &[Reason]) -> bool {
        V1.was_shown(reason, shown) || landing::was_cut_off(reason, shown)
    }

    fn is_critical(&self, case: &Case, path: &RepoPath) -> bool {
        concerns::is_critical(case, path)
    }
}
