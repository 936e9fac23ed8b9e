//! "Step 3: Cedar": which evaluations a request takes, and what each one sees.

use cedar_policy::RestrictedExpression as Expression;

use super::Case;
use crate::policy::Context;
use crate::reasons::Findings;
use crate::record::{Counts, Delta, On, Op, ProposalFacts, TestFacts};
use crate::state::{Observation, Session};
use crate::values::time::{WEEK, after};
use crate::values::{Relation, action};

impl Case<'_> {
    pub(super) fn ask_cedar(&self, found: &mut Findings) {
        for (action, details) in self.evaluations() {
            self.evaluate(action, &details, found);
        }
    }

    /// Adds what Cedar finds for `change.land`, where this is the case of the change that lands.
    pub(super) fn ask_cedar_about_landing(&self, tests: &TestFacts, found: &mut Findings) {
        if matches!(self.op.fields, Op::ChangePropose(_)) && self.state.policy.rules.name_landing()
        {
            self.evaluate(action::LAND, &describe_tests(tests), found);
        }
    }

    /// Evaluates the action for a human, or for each session of an agent's lineage.
    fn evaluate(&self, action: &str, details: &Context, found: &mut Findings) {
        let standings = match self.actor.human() {
            Some(_) => vec![human_standing()],
            None => self.lineage().into_iter().map(session_standing).collect(),
        };
        for mut context in standings {
            context.extend_from_slice(details);
            self.state.policy.rules.evaluate(self.actor, action, context, found);
        }
    }

    /// Each action that is evaluated, with the keys that only it has.
    fn evaluations(&self) -> Vec<(&str, Context)> {
        let action = action::judged_as(self.op.name());
        match (&self.op.fields, self.proposal_facts()) {
            (Op::ChangePropose(_), Some(facts)) => {
                let files = facts.delta.files.iter().map(|(path, change)| {
                    (change.action(), vec![("path", Expression::new_string(path.plain()))])
                });
                files.chain([(action, self.describe_change(facts))]).collect()
            }
            (Op::ChangePropose(_), None) => Vec::new(),
            _ if action::is_evaluated(action) => {
                let actions = [action].into_iter().chain(self.implied_actions().iter().copied());
                actions.map(|action| (action, Vec::new())).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What the request lets happen later, when Cedar is no longer asked.
    fn implied_actions(&self) -> &'static [&'static str] {
        let is_suggestion = |seq| {
            let request = self.state.requests.get(seq);
            request.is_some_and(|request| matches!(request.op.fields, Op::TaskSuggest(_)))
        };
        match &self.op.fields {
            Op::TaskAdd(_) | Op::TaskRetry(_) => &["session.start"],
            Op::WorkerEnroll(enrolment) if enrolment.isolates => &["session.isolate"],
            Op::Approve { request, .. } if is_suggestion(request) => &["task.add", "session.start"],
            _ => &[],
        }
    }

    fn describe_change(&self, facts: &ProposalFacts) -> Context {
        let delta = &facts.delta;
        let is_critical = delta.paths().any(|path| self.is_critical(path, &facts.concerns));
        let symbols = delta.symbols().flat_map(|symbol| [symbol.to_string(), symbol.bare()]);
        vec![
            ("files", long(delta.files.len())),
            ("lines", long(delta.lines())),
            ("critical", Expression::new_bool(is_critical)),
            ("symbols", Expression::new_set(symbols.map(Expression::new_string))),
            ("signature_changes", long(delta.signature_changes.len())),
            ("tests_deleted", long(delta.tests_deleted.len())),
            ("tests_skipped", long(delta.tests_skipped.len())),
            ("affects_others", Expression::new_bool(!facts.affected.is_empty())),
            ("is_revert", Expression::new_bool(!facts.undoes.is_empty())),
            ("recent_reverts", long(self.recent_reverts(delta))),
        ]
    }

    fn recent_reverts(&self, delta: &Delta) -> usize {
        let window_ms = self.settings.revert_window_ms.min(WEEK);
        let touched = || delta.symbols().filter(|symbol| !symbol.is_imports());
        let reverts = self.state.reverts.iter();
        reverts
            .filter(|(time_ms, _)| self.now < after(*time_ms, window_ms))
            .filter(|(_, symbols)| Relation::Overlaps.any(symbols, touched()))
            .count()
    }
}

fn describe_tests(tests: &TestFacts) -> Context {
    let summaries = || tests.summaries.iter();
    let sum = |count: fn(&Counts) -> u64| {
        long(summaries().map(|summary| count(&summary.counts)).fold(0, u64::saturating_add))
    };
    let has_report = summaries().any(|summary| tests.has_report(&summary.check, On::Merged));
    let proves_fix = summaries().any(|summary| summary.counts.proving > 0);
    vec![
        ("has_report", Expression::new_bool(has_report)),
        ("tests_passed", sum(|counts| counts.passed)),
        ("tests_failed", sum(|counts| counts.failed)),
        ("tests_not_run", sum(|counts| counts.skipped)),
        ("tests_added", sum(|counts| counts.added)),
        ("tests_lost", sum(|counts| counts.lost)),
        ("tests_broken", sum(|counts| counts.broken)),
        ("tests_flaky", long(tests.flakes().count())),
        ("proves_fix", Expression::new_bool(proves_fix)),
    ]
}

pub(super) fn human_standing() -> Context {
    standing(false, "none", "")
}

fn session_standing(session: &Session) -> Context {
    let observation = match session.observation {
        Observation::Unobserved => "unobserved",
        Observation::Hooks => "hooks",
        Observation::HooksSandbox => "hookssandbox",
        Observation::Isolated => "isolated",
    };
    standing(session.is_tainted(), observation, session.grant.task.as_deref().unwrap_or_default())
}

fn standing(is_tainted: bool, observation: &str, task: &str) -> Context {
    vec![
        ("tainted", Expression::new_bool(is_tainted)),
        ("observation", Expression::new_string(observation.to_owned())),
        ("task", Expression::new_string(task.to_owned())),
    ]
}

fn long(number: impl TryInto<i64>) -> Expression {
    Expression::new_long(number.try_into().unwrap_or(i64::MAX))
}
