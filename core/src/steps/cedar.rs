//! Step 3: what rules see of a request, and what their answers mean.

use std::collections::BTreeMap;

use super::limits::REVERT_MEMORY;
use super::{Case, rules_of};
use crate::ContextValue::{self, Bool, Long, Set};
use crate::{
    Action, Actor, Delta, Evaluation, Findings, Format, Millis, Name, Policy, ProposalFacts,
    Reason, Session, SymbolId,
};

pub(crate) type Context = BTreeMap<String, ContextValue>;

/// Every attribute of a context, with the format since which it exists. A rule can ask whether there
/// is one, so an earlier format must not see it.
const ATTRIBUTES: &[(&str, Format)] = &[
    ("tainted", Format::V1),
    ("observation", Format::V1),
    ("task", Format::V1),
    ("path", Format::V1),
    ("files", Format::V1),
    ("lines", Format::V1),
    ("critical", Format::V1),
    ("symbols", Format::V1),
    ("signature_changes", Format::V1),
    ("affects_others", Format::V1),
    ("recent_reverts", Format::V1),
    ("is_revert", Format::V1),
    ("tests_deleted", Format::V1),
    ("tests_skipped", Format::V1),
    ("has_report", Format::V2),
    ("tests_passed", Format::V2),
    ("tests_failed", Format::V2),
    ("tests_not_run", Format::V2),
    ("tests_added", Format::V2),
    ("tests_lost", Format::V2),
    ("tests_broken", Format::V2),
    ("tests_flaky", Format::V2),
    ("proves_fix", Format::V2),
];

/// Evaluates a request once, and a proposal also once for each of its files.
pub(crate) fn evaluate(case: &Case) -> Vec<Evaluation> {
    let Some(action) = case.op.action().ok().and_then(|action| action.row().in_cedar) else {
        return Vec::new();
    };
    let requests: Vec<(Action, Context)> = match case.facts {
        _ if action != Action::ChangePropose => {
            let others = rules_of(case.ctx.format).also_asked(case);
            [&action].into_iter().chain(others).map(|it| (*it, Context::new())).collect()
        }
        None => Vec::new(),
        Some(facts) => (facts.delta.files.iter())
            .map(|(path, change)| (change.action(), context([("path", text(path.unescaped()))])))
            .chain([(action, change_context(case, facts))])
            .collect(),
    };
    ask(case, &requests)
}

/// Puts each request to Cedar as the actor. A child's is put as each session above it too, so that
/// no rule is escaped by making a child.
pub(crate) fn ask(case: &Case, requests: &[(Action, Context)]) -> Vec<Evaluation> {
    let mut standings = vec![standing(case.session())];
    standings.extend(case.lineage().skip(1).map(Some).map(standing));
    standings.dedup();
    let ask = |standing: &Context, (action, particulars): &(Action, Context)| {
        let context = standing.clone().into_iter().chain(particulars.clone());
        case.ctx.policy.rules().evaluate(case.actor, *action, in_format(case.ctx.format, context))
    };
    standings.iter().flat_map(|standing| requests.iter().map(|it| ask(standing, it))).collect()
}

/// What the rules would have against `human` asking for `action`.
pub(crate) fn probe(format: Format, policy: &Policy, human: &Name, action: Action) -> Findings {
    let (actor, context) =
        (Actor::Human { name: human.clone() }, in_format(format, standing(None)));
    findings(policy, &[policy.rules().evaluate(&actor, action, context)])
}

fn in_format(format: Format, context: impl IntoIterator<Item = (String, ContextValue)>) -> Context {
    let exists =
        |key: &str| ATTRIBUTES.iter().any(|(name, since)| *name == key && *since <= format);
    context.into_iter().filter(|(key, _)| exists(key)).collect()
}

pub(crate) fn context<const N: usize>(pairs: [(&str, ContextValue); N]) -> Context {
    pairs.map(|(key, value)| (key.to_owned(), value)).into()
}

pub(crate) fn findings(policy: &Policy, evaluations: &[Evaluation]) -> Findings {
    let mut found = Findings::default();
    for evaluation in evaluations {
        for id in &evaluation.forbids {
            match policy.rule(id).and_then(|rule| rule.approvals) {
                Some(approvals) => found.escalate(Reason::Policy(id.clone()), approvals),
                None => found.deny(Reason::Policy(id.clone())),
            }
        }
        found.deny_if(evaluation.permits.is_empty(), Reason::PolicyDefaultDeny(evaluation.action));
        // Cedar skips a rule that fails, and a skipped `forbid` would let the request through.
        found.denials.extend(evaluation.errors.iter().cloned().map(Reason::PolicyError));
    }
    found
}

/// The keys that every request has. A human has no session.
fn standing(session: Option<&Session>) -> Context {
    let task = session.and_then(|session| session.grant.task.as_ref());
    context([
        ("tainted", Bool(session.is_some_and(|session| session.tainted_by.is_some()))),
        ("observation", session.map_or_else(|| text("none"), |it| text(it.observation))),
        ("task", task.map_or_else(|| text(""), text)),
    ])
}

fn change_context(case: &Case, facts: &ProposalFacts) -> Context {
    let delta = &facts.delta;
    let ids = delta.symbols().flat_map(|symbol| [symbol.to_string(), symbol.bare().to_string()]);
    context([
        ("files", long(delta.files.len())),
        ("lines", long(delta.lines_added.saturating_add(delta.lines_removed))),
        ("critical", Bool(delta.paths().any(|path| case.is_critical(path)))),
        ("symbols", Set(ids.collect())),
        ("signature_changes", long(delta.signature_changes.len())),
        ("affects_others", Bool(!facts.affected.is_empty())),
        ("recent_reverts", long(recent_reverts(case, delta))),
        ("is_revert", Bool(!facts.undoes.is_empty())),
        ("tests_deleted", long(delta.tests_deleted.len())),
        ("tests_skipped", long(delta.tests_skipped.len())),
    ])
}

fn recent_reverts(case: &Case, delta: &Delta) -> usize {
    let window = Millis::minutes(case.config().reverts.window_minutes).min(REVERT_MEMORY);
    let is_touched = |reverted: &SymbolId| {
        delta.symbols_near(reverted).any(|it| !it.is_imports() && it.overlaps(reverted))
    };
    (case.state.reverts.iter())
        .filter(|(time, symbols)| {
            case.ctx.time_ms < *time + window && symbols.iter().any(is_touched)
        })
        .count()
}

fn text(value: impl ToString) -> ContextValue {
    ContextValue::String(value.to_string())
}

pub(crate) fn long(number: impl TryInto<i64>) -> ContextValue {
    Long(number.try_into().unwrap_or(i64::MAX))
}
