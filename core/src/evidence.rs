//! What the checks did. No Git object determines it, so it is recorded and never computed again.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Format, Invalid, Millis, ObjectId};

/// One run of one check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// Which of the policy's checks it was.
    pub check: Check,
    /// The tree that it ran on.
    pub tree: ObjectId,
    /// The shell command.
    pub command: String,
    /// Its exit status; `None` if it was killed at the time limit.
    pub exit: Option<i32>,
    /// How long it took.
    pub duration_ms: Millis,
    /// The sandbox that it really had.
    pub sandbox: Sandbox,
    /// What the policy let into that sandbox.
    pub openings: Openings,
    /// A blob with its output.
    pub output: ObjectId,
}

impl Evidence {
    /// Whether the command succeeded.
    pub fn passed(&self) -> bool {
        self.exit == Some(0)
    }
}

/// The names of what a check was given beyond its tree and the toolchains.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Openings {
    /// Environment variables. Their values are never recorded.
    pub env: BTreeSet<String>,
    /// Local services.
    pub services: BTreeSet<String>,
    /// Hosts on the network.
    pub hosts: BTreeSet<String>,
}

/// One of the policy's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Check {
    /// `prepare`.
    Prepare,
    /// `build`.
    Build,
    /// `test`.
    Test,
    /// One of `[checks]`.
    Named(CheckName),
}

impl Check {
    /// The format since which it exists.
    pub fn since(self) -> Format {
        if matches!(self, Self::Named(_)) { Format::V2 } else { Format::V1 }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prepare => f.pad("prepare"),
            Self::Build => f.pad("build"),
            Self::Test => f.pad("test"),
            Self::Named(name) => name.fmt(f),
        }
    }
}

impl FromStr for Check {
    type Err = strum::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "prepare" => Ok(Self::Prepare),
            "build" => Ok(Self::Build),
            "test" => Ok(Self::Test),
            name => name.parse().map(Self::Named).map_err(|_| Self::Err::VariantNotFound),
        }
    }
}

impl TryFrom<&str> for Check {
    type Error = strum::ParseError;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse()
    }
}

serde_as_text!(Check);

/// The name of a check of `[checks]`. It is padded with zeros, so that a [`Check`] can be copied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct CheckName([u8; Self::BYTES_MAX]);

impl CheckName {
    /// How long a name may be.
    pub const BYTES_MAX: usize = 32;
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

impl FromStr for CheckName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let is_taken = matches!(text, "" | "prepare" | "build" | "test");
        let mut bytes = [0; Self::BYTES_MAX];
        let room =
            bytes.get_mut(..text.len()).filter(|_| is_plain && !is_taken).ok_or_else(|| {
                let expected = "a check's name: up to 32 letters, digits, `-` and `_`, and none of \
                            `prepare`, `build` and `test`, which are keys of `[verification]`";
                Invalid::new(text, expected)
            })?;
        room.copy_from_slice(text.as_bytes());
        Ok(Self(bytes))
    }
}

serde_as_text!(CheckName);

/// What stood between a check and the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Sandbox {
    /// Nothing.
    None,
    /// Bubblewrap.
    Bubblewrap,
}
