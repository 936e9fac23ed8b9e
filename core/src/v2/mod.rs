//! The rules of format 2: only what differs from format 1. `spec/format-2.md` is their specification.

mod retry;
mod take_back;
mod upgrade;

pub use take_back::{PathFilter, ProposalFactsV2, RecentChange};
pub use upgrade::Upgrade;

use crate::steps::{Case, FormatRules};
use crate::v1::V1;
use crate::{Actor, Check, Entry, Explanation, Findings, Op, Policy, RepoPath, Seq, State};

pub(crate) struct V2;

impl FormatRules for V2 {
    fn check(&self, case: &Case, found: &mut Findings) -> Option<Box<Explanation>> {
        match case.op {
            Op::FormatUpgrade(upgrade) => upgrade::check(case, upgrade, found),
            Op::ChangeRetry { change } => return retry::check(case, *change, found),
            Op::ChangePropose(_) => {
                V1.check(case, found);
                take_back::check(case, found);
            }
            _ => return V1.check(case, found),
        }
        None
    }

    fn conclude(&self, case: &Case, explanation: &mut Explanation) {
        match case.op {
            Op::FormatUpgrade(upgrade) => {
                upgrade::count_signatures(case, upgrade, &mut explanation.decision)
            }
            _ => V1.conclude(case, explanation),
        }
    }

    fn observe(&self, state: &mut State, entry: &Entry) {
        retry::observe(state, entry);
    }

    fn take_effect(&self, state: &mut State, seq: Seq, actor: &Actor, op: &Op) {
        match (op, actor) {
            (Op::FormatUpgrade(upgrade), _) => upgrade::take_effect(state, seq, upgrade),
            (Op::ChangeRetry { change }, _) => retry::take_effect(state, seq, *change),
            (Op::HumanRevoke { name }, _) | (Op::HumanRecover { .. }, Actor::Human { name }) => {
                retry::disown(state, name);
                V1.take_effect(state, seq, actor, op);
            }
            _ => V1.take_effect(state, seq, actor, op),
        }
    }

    fn checks<'a>(&self, policy: &'a Policy, paths: &[&RepoPath]) -> Vec<(Check, &'a str)> {
        policy.checks_for(paths)
    }

    fn is_critical(&self, policy: &Policy, path: &RepoPath) -> bool {
        V1.is_critical(policy, path) || policy.config_v2().harnesses.settings.guards(path)
    }
}
