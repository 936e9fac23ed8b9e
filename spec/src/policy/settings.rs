//! `lonca.toml`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use toml::{Table, Value};

use super::defaults;
use crate::values::time::{MINUTE, SECOND};
use crate::values::{Format, Globs, Path, check, is_line, is_name};

const SECTIONS: &str = "
    sessions leases escalate paths approvals integrity reverts verification sandbox taint workspace";
const SECTIONS_SINCE_FORMAT_2: &str = "harnesses take_backs checks limits sharing tests secrets";
/// The keys that are later than their section.
const KEYS_SINCE_FORMAT_2: [(&str, &str); 6] = [
    ("verification", "copy"),
    ("verification", "slots"),
    ("verification", "require_runner"),
    ("sessions", "children_max"),
    ("sessions", "quota_mb"),
    ("leases", "count_max"),
];

/// The settings that a rule reads.
pub struct Settings {
    pub session_ttl_ms_max: u64,
    pub lease_ttl_ms_max: u64,
    /// Every policy has this cap and the next, but no rule of format 1 reads them.
    pub children_max: u64,
    pub lease_count_max: u64,
    pub pin_ms: u64,
    pub contended_ms_max: u64,
    pub reservation_ms: u64,
    pub escalates_unobserved: bool,
    pub escalates_tainted: bool,
    pub escalates_weakened_tests: bool,
    pub critical: Globs,
    /// The globs of `critical` that are none of its defaults. Every policy has this list and the
    /// next four, but no rule of format 1 reads them.
    pub custom_critical: Globs,
    pub harness_settings: Globs,
    pub test_settings: Globs,
    pub secret_fixtures: Globs,
    pub shared: Globs,
    pub change_approvals: u64,
    pub policy_approvals: u64,
    pub caps_to_enrolled_humans: bool,
    pub requires_presence: bool,
    pub freezes_on_unmediated: bool,
    pub revert_window_ms: u64,
    /// Every policy has it, but no rule of format 1 reads it.
    pub take_back_window_ms: u64,
    /// Each check with its command, in the order in which they run.
    pub checks: [(&'static str, String); 3],
    /// Empty in a policy of format 1.
    pub named_checks: BTreeMap<String, NamedCheck>,
    pub requires_sandbox: bool,
    /// Off in a policy of format 1.
    pub requires_runner: bool,
    /// Whether `[sandbox] env`, `[sandbox] services`, `[sandbox] read_only` or
    /// `[verification] copy` is not empty.
    pub has_private_inputs: bool,
    /// Every policy has them, but no rule of format 1 reads them.
    pub trusted_sources: Vec<String>,
}

/// A value of `[checks]`.
pub struct NamedCheck {
    pub run: String,
    pub paths: Globs,
}

impl NamedCheck {
    fn parse(value: &Value) -> Option<Self> {
        let table = value.as_table()?;
        let run = table.get("run")?.as_str()?.to_owned();
        let paths = table.get("paths").map_or_else(|| Some(Globs::default()), globs)?;
        table
            .keys()
            .all(|key| matches!(key.as_str(), "run" | "paths"))
            .then_some(Self { run, paths })
    }
}

impl Settings {
    pub fn parse(text: &str, format: Format) -> Option<Self> {
        let file: Table = text.parse().ok()?;
        file.iter().all(|(name, keys)| is_section(name, keys, format)).then(|| Self::read(&file))
    }

    /// Reads a file whose every value has the right type.
    fn read(file: &Table) -> Self {
        let get = |section: &str, key: &str| file.get(section)?.get(key);
        let number = |section, key, default| {
            get(section, key).and_then(Value::as_integer).map_or(default, i64::unsigned_abs)
        };
        let flag =
            |section, key, default| get(section, key).and_then(Value::as_bool).unwrap_or(default);
        let text = |section, key| get(section, key).and_then(Value::as_str).unwrap_or_default();
        let paths = |section, key, default: &Globs| {
            get(section, key).and_then(globs).unwrap_or_else(|| default.clone())
        };
        let has_items = |section, key| match get(section, key) {
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Table(items)) => !items.is_empty(),
            _ => false,
        };
        let critical = paths("paths", "critical", &defaults::COMPILED.critical);
        let named_checks = file.get("checks").and_then(Value::as_table).into_iter().flatten();
        Self {
            session_ttl_ms_max: number("sessions", "ttl_minutes_max", 10080) * MINUTE,
            lease_ttl_ms_max: number("leases", "ttl_minutes_max", 1440) * MINUTE,
            children_max: number("sessions", "children_max", 1000),
            lease_count_max: number("leases", "count_max", 100_000),
            pin_ms: number("leases", "pin_minutes", 60) * MINUTE,
            contended_ms_max: number("leases", "contended_minutes_max", 30) * MINUTE,
            reservation_ms: number("leases", "reservation_seconds", 30).max(1) * SECOND,
            escalates_unobserved: flag("escalate", "unobserved_sessions", true),
            escalates_tainted: flag("escalate", "tainted_sessions", true),
            escalates_weakened_tests: flag("escalate", "weakened_tests", true),
            custom_critical: critical.without(&defaults::CRITICAL),
            critical,
            harness_settings: paths("harnesses", "settings", &defaults::COMPILED.harness_settings),
            test_settings: paths("tests", "settings", &defaults::COMPILED.test_settings),
            secret_fixtures: paths("secrets", "fixtures", &Globs::default()),
            shared: paths("sharing", "paths", &defaults::COMPILED.shared),
            change_approvals: number("approvals", "changes", 1),
            policy_approvals: number("approvals", "policy_updates", 1),
            caps_to_enrolled_humans: flag("approvals", "cap_to_enrolled_humans", true),
            requires_presence: flag("approvals", "require_presence", false),
            freezes_on_unmediated: text("integrity", "on_unmediated") == "freeze",
            revert_window_ms: number("reverts", "window_minutes", 60) * MINUTE,
            take_back_window_ms: number("take_backs", "window_minutes", 1440) * MINUTE,
            checks: check::BUILT_IN.map(|name| (name, text("verification", name).to_owned())),
            named_checks: named_checks
                .filter_map(|(name, value)| Some((name.clone(), NamedCheck::parse(value)?)))
                .collect(),
            requires_sandbox: flag("verification", "require_sandbox", false),
            requires_runner: flag("verification", "require_runner", false),
            has_private_inputs: has_items("sandbox", "env")
                || has_items("sandbox", "services")
                || has_items("sandbox", "read_only")
                || has_items("verification", "copy"),
            trusted_sources: get("taint", "trusted")
                .and_then(|value| strings(value, is_line))
                .unwrap_or_default(),
        }
    }

    /// Each check that a change of `paths` must pass, with its command. A policy of format 1 has no
    /// named checks, so under it these are format 1's commands.
    pub fn commands_for(&self, paths: &[&Path]) -> Vec<(&str, &str)> {
        let mut commands: Vec<(&str, &str)> = Vec::new();
        for (name, command) in self.checks.iter().filter(|(_, command)| is_set(command)) {
            commands.push((*name, command.as_str()));
        }
        let named = &self.named_checks;
        for (name, check) in named.iter().filter(|(_, check)| is_set(&check.run)) {
            if check.paths.is_empty() || paths.iter().any(|path| check.paths.guards(path)) {
                commands.push((name.as_str(), check.run.as_str()));
            }
        }
        let only_prepares = commands.iter().all(|(name, _)| *name == "prepare");
        if only_prepares && named.values().any(|check| is_set(&check.run)) {
            commands.clear();
        }
        commands
    }

    pub fn prepares(&self) -> bool {
        self.checks.iter().any(|(name, command)| *name == "prepare" && is_set(command))
    }

    /// The most approvals that can be asked for when this many humans are enrolled.
    pub fn cap(&self, humans: usize) -> u64 {
        if self.caps_to_enrolled_humans { humans.max(1) as u64 } else { u64::MAX }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&Table::new())
    }
}

fn is_set(command: &str) -> bool {
    !command.trim().is_empty()
}

/// The first format that has the section, if any does.
fn since(name: &str) -> Option<Format> {
    [(SECTIONS, Format::One), (SECTIONS_SINCE_FORMAT_2, Format::Two)]
        .into_iter()
        .find(|(sections, _)| sections.split_whitespace().any(|section| section == name))
        .map(|(_, format)| format)
}

fn is_section(name: &str, keys: &Value, format: Format) -> bool {
    let has_key = |key: &str| format >= Format::Two || !KEYS_SINCE_FORMAT_2.contains(&(name, key));
    since(name).is_some_and(|since| since <= format)
        && keys.as_table().is_some_and(|keys| {
            keys.iter().all(|(key, value)| has_key(key) && is_setting(name, key, value))
        })
}

fn is_setting(section: &str, key: &str, value: &Value) -> bool {
    match (section, key) {
        ("sessions" | "leases", "ttl_minutes_max")
        | ("leases", "pin_minutes" | "contended_minutes_max" | "reservation_seconds")
        | ("sessions", "children_max" | "quota_mb")
        | ("leases", "count_max")
        | ("reverts" | "take_backs", "window_minutes")
        | ("limits", "memory_mb") => is_integer_in(value, 0..=u32::MAX.into()),
        ("approvals", "changes" | "policy_updates") => is_integer_in(value, 1..=9),
        ("verification", "timeout_seconds") | ("limits", "processes" | "disk_mb") => {
            is_integer_in(value, 1..=u32::MAX.into())
        }
        ("verification", "retries" | "slots") => is_integer_in(value, 0..=255),
        ("escalate", "unobserved_sessions" | "tainted_sessions" | "weakened_tests")
        | ("approvals", "cap_to_enrolled_humans" | "require_presence")
        | ("tests", "ask_runners")
        | ("verification", "require_sandbox" | "require_runner") => value.is_bool(),
        ("verification", "prepare" | "build" | "test") | ("workspace", "setup") => value.is_str(),
        ("integrity", "on_unmediated") => matches!(value.as_str(), Some("restore" | "freeze")),
        ("sandbox", "other_hosts") => matches!(value.as_str(), Some("deny" | "taint")),
        ("paths", "critical")
        | ("harnesses", "settings")
        | ("tests", "settings" | "reports")
        | ("secrets", "fixtures")
        | ("verification", "caches" | "copy")
        | ("taint" | "sharing", "paths")
        | ("workspace", "copy" | "seed") => globs(value).is_some(),
        ("verification", "prepare_hosts") | ("sandbox", "hosts") => {
            strings(value, is_host).is_some()
        }
        ("sandbox", "read_only" | "env") | ("taint", "trusted") => {
            strings(value, is_line).is_some()
        }
        ("sandbox", "services") => value.as_table().is_some_and(|services| {
            services.iter().all(|(name, port)| is_name(name) && is_integer_in(port, 1..=65535))
        }),
        ("checks", name) => check::is_named(name) && NamedCheck::parse(value).is_some(),
        _ => false,
    }
}

fn is_integer_in(value: &Value, range: RangeInclusive<i64>) -> bool {
    value.as_integer().is_some_and(|integer| range.contains(&integer))
}

fn strings(value: &Value, is_valid: fn(&str) -> bool) -> Option<Vec<String>> {
    let valid = |item: &Value| item.as_str().filter(|text| is_valid(text)).map(String::from);
    value.as_array()?.iter().map(valid).collect()
}

fn globs(value: &Value) -> Option<Globs> {
    Globs::try_from(strings(value, is_line)?).ok()
}

fn is_host(host: &str) -> bool {
    let host = host.strip_prefix("*.").unwrap_or(host);
    let (labels, port) = host.split_once(':').unwrap_or((host, "0"));
    let is_label = |label: &str| {
        !label.is_empty()
            && label.chars().all(|each| each.is_ascii_alphanumeric() || "_-".contains(each))
    };
    labels.split('.').all(is_label) && port.parse::<u16>().is_ok()
}
