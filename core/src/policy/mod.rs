//! A repository's two policy files, read under the format in which they are set.

mod config;
mod config_v2;
mod host;
mod problem;
mod profile;
mod rules;

use std::sync::{Arc, LazyLock, OnceLock};

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{Action, Check, Format, PathSet, RepoPath};

pub use config::{
    ApprovalCount, Approvals, Config, Escalate, Integrity, Leases, OnUnmediated, OtherHosts, Paths,
    Reverts, Sandboxes, Sessions, Taint, Verification, Workspaces,
};
pub use config_v2::{
    ConfigV2, Harnesses, LeasesV2, NamedCheck, ResourceLimits, Secrets, SessionsV2, Sharing,
    TakeBacks, Tests, VerificationV2,
};
pub use host::HostPattern;
pub use problem::{PolicyFile, Problem};
pub use profile::Profile;
pub use rules::Rule;
pub(crate) use rules::{Rules, STACK_BYTES_MIN};

/// The most that either file may hold.
pub const FILE_BYTES_MAX: usize = 1 << 20;

/// The texts of `lonca.toml` and `policy.cedar`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct PolicyFiles {
    /// `lonca.toml`.
    pub config: String,
    /// `policy.cedar`.
    pub policy: String,
}

/// A parsed policy. It is cheap to clone. The default has no rules, and so denies everything.
#[derive(Debug, Clone)]
pub struct Policy(Arc<Parsed>);

impl Default for Policy {
    /// Made once, since each fold leaves a default state in the place of the one that it takes.
    fn default() -> Self {
        static EMPTY: LazyLock<Arc<Parsed>> = LazyLock::new(Arc::default);
        Self(Arc::clone(&EMPTY))
    }
}

#[derive(Debug, Default)]
struct Parsed {
    files: PolicyFiles,
    format: Format,
    config: Config,
    config_v2: ConfigV2,
    rules: Rules,
    own_critical_paths: OnceLock<PathSet>,
    /// Why the files do not parse, if the log holds them all the same.
    problem: Option<Problem>,
}

impl PolicyFiles {
    /// Its limits and switches alone, which are much quicker to read than its rules.
    pub fn config(&self) -> Result<Config, Problem> {
        Ok(self.configs(Format::LATEST)?.0)
    }

    /// The same for the settings that format 2 adds.
    pub fn config_v2(&self) -> Result<ConfigV2, Problem> {
        Ok(self.configs(Format::LATEST)?.1)
    }

    fn configs(&self, format: Format) -> Result<(Config, ConfigV2), Problem> {
        config_v2::parse(&cleaned(PolicyFile::Config, &self.config)?, format)
    }
}

impl Policy {
    /// Parses both files under the latest format.
    pub fn parse(files: &PolicyFiles) -> Result<Self, Problem> {
        Self::parse_as(files, Format::LATEST)
    }

    /// Parses both files, which may use only the keys and actions that `format` has.
    pub fn parse_as(files: &PolicyFiles, format: Format) -> Result<Self, Problem> {
        let (config, config_v2) = files.configs(format)?;
        let rules = Rules::parse(cleaned(PolicyFile::Rules, &files.policy)?, format)?;
        let files = files.clone();
        let (own_critical_paths, problem) = Default::default();
        let parsed =
            Parsed { files, format, config, config_v2, rules, own_critical_paths, problem };
        Ok(Self(Arc::new(parsed)))
    }

    /// A policy that the log has set. A fold cannot fail, so one that does not parse denies
    /// everything, and [`Policy::problem`] says why.
    pub(crate) fn stored(files: &PolicyFiles, format: Format) -> Self {
        Self::parse_as(files, format).unwrap_or_else(|problem| {
            let (files, problem) = (files.clone(), Some(problem));
            Self(Arc::new(Parsed { files, format, problem, ..Parsed::default() }))
        })
    }

    /// Why it does not parse, if it came from a log that sets such a policy. Nothing should be
    /// decided under it then.
    pub fn problem(&self) -> Option<&Problem> {
        self.0.problem.as_ref()
    }

    /// The format that it was parsed under.
    pub fn format(&self) -> Format {
        self.0.format
    }

    /// The settings that format 2 adds. Under a policy of format 1 they have their defaults.
    pub fn config_v2(&self) -> &ConfigV2 {
        &self.0.config_v2
    }

    /// The texts that it was parsed from.
    pub fn files(&self) -> &PolicyFiles {
        &self.0.files
    }

    /// Its limits and switches.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// All its commands, in the order in which they run.
    pub fn checks(&self) -> Vec<(Check, &str)> {
        self.checks_where(|_| true)
    }

    /// Those that a change to `paths` must pass.
    pub fn checks_for(&self, paths: &[&RepoPath]) -> Vec<(Check, &str)> {
        let checks = self.checks_where(|named| {
            named.paths.globs().is_empty() || paths.iter().any(|path| named.paths.guards(path))
        });
        // Nothing needs preparing if every check is about other paths.
        let is_idle = matches!(checks[..], [(Check::Prepare, _)]) && self.checks().len() > 1;
        if is_idle { Vec::new() } else { checks }
    }

    fn checks_where(&self, applies: impl Fn(&NamedCheck) -> bool) -> Vec<(Check, &str)> {
        let named = self.config_v2().checks.iter();
        let named = named.filter(|(_, it)| !it.run.trim().is_empty() && applies(it));
        let named = named.map(|(name, it)| (Check::Named(*name), it.run.as_str()));
        self.config().verification.checks().chain(named).collect()
    }

    /// The globs of `[paths] critical` that are not among its defaults.
    pub(crate) fn own_critical_paths(&self) -> &PathSet {
        self.0.own_critical_paths.get_or_init(|| {
            let (listed, defaults) = (&self.config().paths.critical, Paths::default().critical);
            let own = listed.globs().iter().filter(|glob| !defaults.globs().contains(glob));
            PathSet::try_from(own.cloned().collect::<Vec<_>>()).unwrap_or_else(|_| listed.clone())
        })
    }

    /// Whether any rule names `action`.
    pub fn names_action(&self, action: Action) -> bool {
        self.0.rules.names_action(action)
    }

    /// The rule with this id.
    pub fn rule(&self, id: &crate::Line) -> Option<&Rule> {
        self.0.rules.get(id)
    }

    /// What Cedar's validator has against the rules, given the text of a schema.
    pub fn lint(&self, schema: &str) -> Vec<Problem> {
        self.0.rules.lint(schema)
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.0.rules
    }
}

/// A BOM or a CRLF must not change a decision, not even inside a string that spans lines.
fn cleaned(file: PolicyFile, text: &str) -> Result<String, Problem> {
    if text.len() > FILE_BYTES_MAX {
        let message = format!("the file has {} bytes, and the limit is 1 MiB", text.len());
        return Err(Problem::new(file, message));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        (self.files(), self.format()) == (other.files(), other.format())
    }
}

impl Eq for Policy {}

impl Encode for Policy {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (self.files(), self.format()).encode(encoder)
    }
}

impl<Context> Decode<Context> for Policy {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let (files, format): (PolicyFiles, Format) = Decode::decode(decoder)?;
        Self::parse_as(&files, format)
            .map_err(|problem| DecodeError::OtherString(problem.to_string()))
    }
}

bincode::impl_borrow_decode!(Policy);
