//! A repository's two policy files, read as format 1 reads them.

mod config;
mod host;
mod problem;
mod profile;
mod rules;

use std::sync::{Arc, LazyLock};

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

pub use config::{
    ApprovalCount, Approvals, Config, Escalate, Integrity, Leases, OnUnmediated, OtherHosts, Paths,
    Reverts, Sandboxes, Sessions, Taint, Verification, Workspaces,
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
    config: Config,
    rules: Rules,
}

impl PolicyFiles {
    /// Its limits and switches alone, which are much quicker to read than its rules.
    pub fn config(&self) -> Result<Config, Problem> {
        Config::parse(&cleaned(PolicyFile::Config, &self.config)?)
    }
}

impl Policy {
    /// Parses both files.
    pub fn parse(files: &PolicyFiles) -> Result<Self, Problem> {
        let config = files.config()?;
        let rules = Rules::parse(cleaned(PolicyFile::Rules, &files.policy)?)?;
        Ok(Self(Arc::new(Parsed { files: files.clone(), config, rules })))
    }

    /// The texts that it was parsed from.
    pub fn files(&self) -> &PolicyFiles {
        &self.0.files
    }

    /// Its limits and switches.
    pub fn config(&self) -> &Config {
        &self.0.config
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
        self.files() == other.files()
    }
}

impl Eq for Policy {}

impl Encode for Policy {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.files().encode(encoder)
    }
}

impl<Context> Decode<Context> for Policy {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::parse(&PolicyFiles::decode(decoder)?)
            .map_err(|problem| DecodeError::OtherString(problem.to_string()))
    }
}

bincode::impl_borrow_decode!(Policy);
