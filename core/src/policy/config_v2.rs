//! The keys of `lonca.toml` that exist since format 2. A key is of format 2 by being in [`ConfigV2`],
//! which may also add keys to a section of format 1.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::config::{self, Config};
use super::problem::{PolicyFile, Problem, needs_upgrade};
use crate::{CheckName, Format, PathSet};

/// The settings that format 2 adds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfigV2 {
    /// `[harnesses]`.
    pub harnesses: Harnesses,
    /// `[take_backs]`.
    pub take_backs: TakeBacks,
    /// `[checks]`.
    pub checks: BTreeMap<CheckName, NamedCheck>,
    /// What it adds to `[verification]`.
    pub verification: VerificationV2,
    /// `[limits]`.
    pub limits: ResourceLimits,
    /// `[tests]`.
    pub tests: Tests,
    /// `[secrets]`.
    pub secrets: Secrets,
    /// `[sharing]`.
    pub sharing: Sharing,
    /// What it adds to `[sessions]`.
    pub sessions: SessionsV2,
    /// What it adds to `[leases]`.
    pub leases: LeasesV2,
}

/// How large a family of sessions may grow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct SessionsV2 {
    /// Its children, those that have ended included.
    pub children_max: u32,
    /// What its proposals may add to the store.
    pub quota_mb: u32,
}

impl Default for SessionsV2 {
    fn default() -> Self {
        Self { children_max: 1000, quota_mb: 4096 }
    }
}

/// How many leases a family of sessions may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct LeasesV2 {
    /// At once.
    pub count_max: u32,
}

impl Default for LeasesV2 {
    fn default() -> Self {
        Self { count_max: 100_000 }
    }
}

/// Text that everybody adds to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct Sharing {
    /// Files that need no lease, and that nothing pins.
    pub paths: PathSet,
}

impl Default for Sharing {
    fn default() -> Self {
        static PATHS: LazyLock<PathSet> = LazyLock::new(|| globs(include_str!("shared-paths.txt")));
        Self { paths: PATHS.clone() }
    }
}

fn globs(text: &str) -> PathSet {
    let globs: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
    PathSet::try_from(globs).unwrap_or_else(|_| PathSet::empty())
}

/// The test runners, and their reports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct Tests {
    /// Files that a runner reads as its configuration. They count as critical paths.
    pub settings: PathSet,
    /// Files in which a check leaves a report, as JUnit XML or TAP.
    pub reports: PathSet,
    /// Whether a check's environment asks the usual runners for a report.
    pub ask_runners: bool,
}

impl Default for Tests {
    fn default() -> Self {
        static SETTINGS: LazyLock<PathSet> =
            LazyLock::new(|| globs(include_str!("runner-settings.txt")));
        Self { settings: SETTINGS.clone(), reports: PathSet::empty(), ask_runners: true }
    }
}

/// Credentials in changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct Secrets {
    /// Files whose credentials are made up, and no reason to wait.
    pub fixtures: PathSet,
}

impl Default for Secrets {
    fn default() -> Self {
        Self { fixtures: PathSet::empty() }
    }
}

/// A check beside `build` and `test`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as `{ run = \"make lint\" }`")]
#[non_exhaustive]
pub struct NamedCheck {
    /// A shell command; empty for none.
    pub run: String,
    /// It applies only to a change that touches one of these; if there are none, to every change.
    #[serde(default = "PathSet::empty")]
    pub paths: PathSet,
}

/// Where checks run, and what they get beside their tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct VerificationV2 {
    /// Ignored files of the user's checkout to copy into the tree.
    pub copy: PathSet,
    /// How many trees the daemon's own machine checks at once.
    pub slots: u8,
    /// Whether a check counts only under a runner's signature.
    pub require_runner: bool,
}

impl Default for VerificationV2 {
    fn default() -> Self {
        Self { copy: PathSet::empty(), slots: 1, require_runner: false }
    }
}

/// How much of the machine one sandbox may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct ResourceLimits {
    /// The memory of all its processes; 0 for three quarters of the machine's.
    pub memory_mb: u32,
    /// Its processes and threads.
    pub processes: NonZeroU32,
    /// The files that it has written.
    pub disk_mb: NonZeroU32,
}

impl Default for ResourceLimits {
    fn default() -> Self {
        let at = |limit| NonZeroU32::new(limit).unwrap_or(NonZeroU32::MAX);
        Self { memory_mb: 0, processes: at(8192), disk_mb: at(100_000) }
    }
}

/// Changes that take back what others have landed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct TakeBacks {
    /// For how long after a landing such a change by an agent waits for a human.
    pub window_minutes: u32,
}

impl Default for TakeBacks {
    fn default() -> Self {
        Self { window_minutes: 24 * 60 }
    }
}

/// The programs that run agents.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct Harnesses {
    /// Files from which a harness loads code or settings. They count as critical paths.
    pub settings: PathSet,
}

impl Default for Harnesses {
    fn default() -> Self {
        static SETTINGS: LazyLock<PathSet> = LazyLock::new(|| {
            globs("**/.opencode/** **/{opencode.json,opencode.jsonc} .worktreeinclude")
        });
        Self { settings: SETTINGS.clone() }
    }
}

impl ConfigV2 {
    /// Its sections, each with its keys.
    pub(super) fn keys() -> toml::Table {
        toml::Table::try_from(Self::default()).unwrap_or_default()
    }
}

/// Takes format 2's keys out of the text, and reads the rest as format 1 does.
pub(super) fn parse(text: &str, format: Format) -> Result<(Config, ConfigV2), Problem> {
    let problem = |error| config::problem(text, &error);
    let mut older = DeTable::parse(text).map_err(problem)?;
    let mut newer = DeTable::new();
    for (section, keys) in ConfigV2::keys() {
        let Some((name, mut table)) = older.get_mut().remove_entry(section.as_str()) else {
            continue;
        };
        let mut taken = DeTable::new();
        if let DeValue::Table(table) = table.get_mut() {
            match keys.as_table().filter(|keys| !keys.is_empty()) {
                Some(keys) => {
                    taken.extend(keys.keys().filter_map(|key| table.remove_entry(key.as_str())));
                }
                // The user names this section's keys.
                None => taken = std::mem::take(table),
            }
        }
        if let Some(key) = taken.keys().next().filter(|_| format < Format::V2) {
            let message =
                needs_upgrade(&format!("`{}` in `[{section}]`", key.get_ref()), Format::V2);
            return Err(Problem::new(PolicyFile::Config, message).at(text, Some(key.span().start)));
        }
        newer.insert(name.clone(), Spanned::new(table.span(), DeValue::Table(taken)));
        // Format 1 judges what is left, unless that is only the header of a section that it lacks.
        let is_empty = matches!(table.get_ref(), DeValue::Table(rest) if rest.is_empty());
        if !is_empty || format < Format::V2 {
            older.get_mut().insert(name, table);
        }
    }
    let newer = Deserializer::from(Spanned::new(older.span(), newer));
    let config = Config::deserialize(Deserializer::from(older)).map_err(problem)?;
    Ok((config, ConfigV2::deserialize(newer).map_err(problem)?))
}
