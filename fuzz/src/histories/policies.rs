//! Generated policies: settings of both formats, and Cedar rules on every action and attribute.

use lonca_core::policy::PolicyFiles;
use lonca_core::{Action, Format};
use strum::IntoEnumIterator;

use super::dice::Dice;
use super::words::GLOBS;

const SWITCH: &[&str] = &["false", "true"];
const SMALL: &[&str] = &["2", "0", "1", "3", "10"];
/// Stands for a list of globs.
const PATHS: &[&str] = &[];

/// A key, its values, and one time in how many it is set.
type Setting = (&'static str, &'static [&'static str], usize);

const OF_FORMAT_1: &[Setting] = &[
    ("escalate.unobserved_sessions", &["false"], 1),
    ("escalate.tainted_sessions", SWITCH, 6),
    ("escalate.weakened_tests", SWITCH, 6),
    ("sessions.ttl_minutes_max", &["60", "30000"], 12),
    ("leases.ttl_minutes_max", &["10", "60"], 12),
    ("leases.pin_minutes", SMALL, 4),
    ("leases.contended_minutes_max", SMALL, 3),
    ("leases.reservation_seconds", &["0", "60", "600"], 4),
    ("paths.critical", PATHS, 6),
    ("approvals.changes", &["2", "2", "3"], 3),
    ("approvals.policy_updates", &["2", "2", "3"], 3),
    ("approvals.cap_to_enrolled_humans", SWITCH, 12),
    ("approvals.require_presence", SWITCH, 10),
    ("reverts.window_minutes", &["1", "20000"], 6),
    ("verification.prepare", &["'fetch'", "' '"], 5),
    ("verification.build", &["'make'"], 6),
    ("verification.test", &["'t'", "'t'", "'t2'", "''"], 1),
    ("verification.require_sandbox", SWITCH, 2),
    ("sandbox.env", &["['TOKEN']"], 6),
    ("sandbox.services", &["{ db = 5432 }"], 16),
    ("sandbox.read_only", &["['~/.npmrc']"], 16),
    ("taint.trusted", &["['web:x']"], 5),
    ("integrity.on_unmediated", &["'freeze'", "'restore'"], 5),
];
const OF_FORMAT_2: &[Setting] = &[
    ("harnesses.settings", PATHS, 16),
    ("take_backs.window_minutes", SMALL, 4),
    ("checks.lint", &["{ run = 'l' }", "{ run = 'l', paths = ['src/a.rs'] }", "{ run = '' }"], 5),
    ("verification.copy", PATHS, 16),
    ("verification.slots", &["0", "8", "256"], 32),
    ("verification.require_runner", SWITCH, 6),
    ("tests.settings", PATHS, 16),
    ("secrets.fixtures", PATHS, 8),
    ("sharing.paths", PATHS, 8),
    ("sessions.children_max", SMALL, 6),
    ("leases.count_max", SMALL, 6),
    ("limits.processes", SMALL, 32),
    ("sessions.quota_mb", SMALL, 32),
];
const MISTAKES: &[&str] =
    &["[aprovals]", "[sharing]", "[checks]", "leases.pin = 1", "checks.test = {}", "="];

const PRINCIPALS: &[&str] = &[
    "principal",
    "principal is Lonca::Agent",
    "principal is Lonca::Human",
    r#"principal == Lonca::Agent::"claude""#,
    r#"principal == Lonca::Human::"bora""#,
];
const OF_ANY_REQUEST: &[&str] = &[
    "true",
    "context.tainted",
    r#"context.observation == "unobserved""#,
    r#"context.observation like "hooks*""#,
    r#"context.task == "work""#,
    "context has proves_fix",
    "context.files > 1",
];
const OF_FILES: &[&str] = &[r#"context.path like "src/b*""#, r#"context.path like "*.md""#];
const OF_PROPOSALS: &[&str] = &[
    "context.files > 1",
    "context.lines > 2",
    "context.critical",
    r#"context.symbols.contains("src/a.rs#A.m")"#,
    "context.signature_changes > 0",
    "context.affects_others",
    "context.recent_reverts > 0",
    "context.recent_reverts > 1",
    "context.is_revert",
    // No proposal has it, so the rule fails.
    "context.proves_fix",
    "context.tests_deleted > context.tests_skipped",
];
const OF_LANDINGS: &[&str] = &[
    "!context.has_report",
    "context.proves_fix",
    "context.tests_passed > context.tests_failed",
    "context.tests_not_run > context.tests_added",
    "context.tests_lost > context.tests_broken",
    "context.tests_flaky > 0",
    "context.tainted",
];

impl Dice<'_> {
    /// Files that nearly always parse under `format`.
    pub(super) fn policy(&mut self, format: Format) -> PolicyFiles {
        let format = if self.one_in(24) { Format::LATEST } else { format };
        let later = OF_FORMAT_2.iter().filter(|_| Format::V2 <= format);
        let mut config = String::new();
        for (key, values, odds) in OF_FORMAT_1.iter().chain(later) {
            if self.one_in(*odds) && !self.one_in(4) {
                let value = match values {
                    [] => format!("{:?}", self.pick(GLOBS)),
                    values => self.pick(values).to_owned(),
                };
                config += &format!("{key} = {value}\n");
            }
        }
        config.extend(self.maybe(24, |dice| dice.pick(MISTAKES)));
        PolicyFiles { config, policy: self.rules(format) }
    }

    fn rules(&mut self, format: Format) -> String {
        let mut text = match self.maybe(12, |dice| dice.rule(format)) {
            Some((scope, condition)) => {
                format!("permit(principal, action, resource) unless {{ {scope} && {condition} }};")
            }
            None => "permit(principal, action, resource);".to_owned(),
        };
        for number in 0..self.pick(&[0, 0, 1, 1, 2, 3]) {
            let (scope, condition) = self.rule(format);
            let id = self.maybe(2, |_| format!(r#"@id("r{number}")"#)).unwrap_or_default();
            let effect = self.pick(&[r#"@escalate("x")"#, "", r#"@escalate("x") @approvals("2")"#]);
            let who = self.pick(PRINCIPALS);
            text += &format!(
                "\n{id} {effect} forbid({who}, action, resource) when {{ {scope} && {condition} }};"
            );
        }
        text.extend(self.maybe(32, |dice| {
            dice.pick(&["permit(", r#"@escalte("x") forbid(principal, action, resource);"#])
        }));
        text
    }

    /// A test of the action, and one of that action's context.
    fn rule(&mut self, format: Format) -> (String, &'static str) {
        let is_known = |it: &Action| it.is_evaluated() && it.since() <= format;
        let (action, conditions) = match self.below(8) {
            0 | 1 => (Action::ChangePropose, OF_PROPOSALS),
            2 => (self.pick(&[Action::FileAdd, Action::FileModify, Action::FileDelete]), OF_FILES),
            3 if Format::V2 <= format => (Action::ChangeLand, OF_LANDINGS),
            4 => (self.among(Action::iter().filter(is_known)).unwrap(), OF_ANY_REQUEST),
            5 if self.one_in(4) => (self.among(Action::iter()).unwrap(), &OF_ANY_REQUEST[..1]),
            _ => (self.among(Action::iter().filter(is_known)).unwrap(), &OF_ANY_REQUEST[..1]),
        };
        (format!(r#"action == Lonca::Action::"{action}""#), self.pick(conditions))
    }
}
