//! The keys of `lonca.toml` that format 1 has. A key left out has its default, so the defaults are part of the format.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::problem::{PolicyFile, Problem, nearest};
use super::{ConfigV2, HostPattern};
use crate::{Check, Invalid, Line, Name, PathSet};

/// The limits and switches of step 2.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `[sessions]`.
    pub sessions: Sessions,
    /// `[leases]`.
    pub leases: Leases,
    /// `[escalate]`.
    pub escalate: Escalate,
    /// `[paths]`.
    pub paths: Paths,
    /// `[approvals]`.
    pub approvals: Approvals,
    /// `[reverts]`.
    pub reverts: Reverts,
    /// `[verification]`.
    pub verification: Verification,
    /// `[sandbox]`.
    pub sandbox: Sandboxes,
    /// `[integrity]`.
    pub integrity: Integrity,
    /// `[taint]`.
    pub taint: Taint,
    /// `[workspace]`.
    pub workspace: Workspaces,
}

macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$key_doc:meta])* $key:ident: $type:ty = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub struct $name {
            $($(#[$key_doc])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

section!(
    /// Limits on sessions.
    Sessions {
        /// The longest that one may be granted.
        ttl_minutes_max: u32 = 7 * 24 * 60,
    }
);

section!(
    /// Limits on leases.
    Leases {
        /// The longest that one may outlast its session's last allowed entry.
        ttl_minutes_max: u32 = 24 * 60,
        /// How long a change that waits for a human keeps others off what it touches.
        pin_minutes: u32 = 60,
        /// How long a lease lasts at most once another session waits for it.
        contended_minutes_max: u32 = 30,
        /// How long a session whose turn has come has to take its leases.
        reservation_seconds: u32 = 30,
    }
);

section!(
    /// Which of an agent's changes wait for a human.
    Escalate {
        /// Those of a session that nothing watches.
        unobserved_sessions: bool = true,
        /// Those of a session that outside content entered.
        tainted_sessions: bool = true,
        /// Those that delete or skip a test.
        weakened_tests: bool = true,
    }
);

section!(
    /// Paths with a meaning.
    Paths {
        /// An agent's change to one of these waits for a human.
        critical: PathSet = DEFAULT_CRITICAL.clone(),
    }
);

section!(
    /// How many humans it takes.
    Approvals {
        /// To release a change that `[escalate]` or `[paths]` made wait.
        changes: ApprovalCount = ApprovalCount(1),
        /// To change the policy or the humans, or to replace a lost daemon key, the one who asks included.
        policy_updates: ApprovalCount = ApprovalCount(1),
        /// Whether all the enrolled humans are enough when more are asked for.
        cap_to_enrolled_humans: bool = true,
        /// Whether a human must touch a security key for each signature.
        require_presence: bool = false,
    }
);

section!(
    /// What `recent_reverts` counts.
    Reverts {
        /// How far back it looks. Nothing older than a week is kept.
        window_minutes: u32 = 60,
    }
);

section!(
    /// What a tree must pass before trunk moves to it.
    Verification {
        /// A shell command that fetches dependencies; empty for none.
        prepare: String = String::new(),
        /// The hosts that `prepare` may reach. No other command has a network.
        prepare_hosts: Vec<HostPattern> = Vec::new(),
        /// A shell command that runs after `prepare`; empty for none.
        build: String = String::new(),
        /// A shell command that runs after `build`; empty for none.
        test: String = String::new(),
        /// Whether evidence from a run without a sandbox is refused.
        require_sandbox: bool = false,
        /// The folders of the tree that outlast a run, if that run's tree lands.
        caches: PathSet = PathSet::empty(),
        /// How long each command may take.
        timeout_seconds: NonZeroU32 = NonZeroU32::MIN.saturating_add(30 * 60 - 1),
        /// How many times a command that fails is run again.
        retries: u8 = 0,
    }
);
section!(
    /// What the sandboxes of checks and agents get from the machine, beside the toolchains.
    Sandboxes {
        /// More files and folders to read; `~` is the user's home.
        read_only: Vec<Line> = Vec::new(),
        /// Environment variables to pass on.
        env: Vec<Line> = Vec::new(),
        /// Ports of this machine's loopback to forward, each under a name.
        services: BTreeMap<Name, NonZeroU16> = BTreeMap::new(),
        /// The hosts that an agent reaches without being tainted, beside its model's.
        hosts: Vec<HostPattern> = REGISTRIES.iter().filter_map(|it| it.parse().ok()).collect(),
        /// What happens when an agent asks for any other.
        other_hosts: OtherHosts = OtherHosts::Deny,
    }
);
section!(
    /// What counts as content from outside, as a harness's hooks see it.
    Taint {
        /// Files whose reading taints.
        paths: PathSet = PathSet::empty(),
        /// Sources that do not taint, spelled as a tainted session names them.
        trusted: Vec<Line> = Vec::new(),
    }
);
section!(
    /// What makes a new workspace ready to work in.
    Workspaces {
        /// Ignored files of the user's checkout to copy. They are never proposed.
        copy: PathSet = PathSet::empty(),
        /// Ignored folders of the user's checkout to start from.
        seed: PathSet = PathSet::empty(),
        /// A shell command to run in the sandbox, once the files are there.
        setup: String = String::new(),
    }
);

section!(
    /// What is done about a write around the gate.
    Integrity {
        /// When somebody else has moved trunk or the policy ref.
        on_unmediated: OnUnmediated = OnUnmediated::Restore,
    }
);

/// The answer to a ref that somebody else moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnUnmediated {
    /// It is put back.
    Restore,
    /// It is left, and work stops.
    Freeze,
}

const REGISTRIES: [&str; 11] = [
    "index.crates.io",
    "static.crates.io",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "pypi.org",
    "files.pythonhosted.org",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "rubygems.org",
    "api.nuget.org",
];

/// What a host that is not listed gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OtherHosts {
    /// No connection.
    Deny,
    /// A connection, once the session is tainted.
    Taint,
}

static DEFAULT_CRITICAL: LazyLock<PathSet> = LazyLock::new(|| {
    let globs = include_str!("critical-paths.txt").split_whitespace().map(str::to_owned);
    PathSet::try_from(globs.collect::<Vec<_>>()).unwrap_or_else(|_| PathSet::empty())
});

impl Verification {
    /// The commands that are set, in the order in which they run.
    pub fn checks(&self) -> impl Iterator<Item = (Check, &str)> {
        [(Check::Prepare, &self.prepare), (Check::Build, &self.build), (Check::Test, &self.test)]
            .into_iter()
            .map(|(check, command)| (check, command.as_str()))
            .filter(|(_, command)| !command.trim().is_empty())
    }
}

/// A number of humans, from 1 to 9.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct ApprovalCount(u32);

impl ApprovalCount {
    /// The plain number.
    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<i64> for ApprovalCount {
    type Error = Invalid;

    fn try_from(count: i64) -> Result<Self, Invalid> {
        match u32::try_from(count) {
            Ok(count @ 1..=9) => Ok(Self(count)),
            _ => Err(Invalid::new(&count.to_string(), "a number of humans from 1 to 9")),
        }
    }
}

/// An error in `text`, in the user's terms.
pub(super) fn problem(text: &str, error: &toml::de::Error) -> Problem {
    let message =
        unknown_key_advice(error.message()).unwrap_or_else(|| without_rust_types(error.message()));
    Problem::new(PolicyFile::Config, message).at(text, error.span().map(|span| span.start))
}

fn without_rust_types(message: &str) -> String {
    [
        ("a nonzero u32", "a whole number, 1 or more"),
        ("a nonzero u16", "a port from 1 to 65535"),
        ("u32", "a whole number, 0 or more"),
        ("u8", "a whole number from 0 to 255"),
    ]
    .into_iter()
    .fold(message.to_owned(), |message, (rust, plain)| message.replace(rust, plain))
}

/// Looks through every section, since a key is as often misplaced as misspelt.
fn unknown_key_advice(message: &str) -> Option<String> {
    let (unknown, valid_here) = message.strip_prefix("unknown field `")?.split_once('`')?;
    let mut names = Vec::new();
    let sections =
        toml::Table::try_from(Config::default()).ok()?.into_iter().chain(ConfigV2::keys());
    for (section, keys) in sections {
        names.push((section.clone(), format!("the section `[{section}]`")));
        for key in keys.as_table()?.keys() {
            names.push((key.clone(), format!("`{key}` in `[{section}]`")));
        }
    }
    let (name, place) = nearest(unknown, names, |(name, _)| name.clone())?;
    let is_valid_here = valid_here.contains(&format!("`{name}`"));
    let suggestion = if is_valid_here { format!("`{name}`") } else { place };
    Some(format!("unknown key `{unknown}`; did you mean {suggestion}?"))
}
