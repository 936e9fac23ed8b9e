//! Typed ids and numbers. Each has one spelling, and a value that exists is valid.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::printable;

/// A value that is not spelled as its type requires.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{found}` is not {expected}")]
pub struct Invalid {
    found: String,
    expected: &'static str,
}

impl Invalid {
    pub(crate) fn new(found: &str, expected: &'static str) -> Self {
        let start: String = found.chars().take(80).collect();
        Self { found: printable(&start), expected }
    }
}

/// Makes JSON use a type's `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $bytes:literal, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(bincode::Encode, bincode::Decode)]
        pub struct $name(pub [u8; $bytes]);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut digits = [0; 2 * $bytes];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| std::fmt::Error)?;
                f.write_str($prefix)?;
                f.write_str(str::from_utf8(&digits).map_err(|_| std::fmt::Error)?)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.strip_prefix($prefix)
                    .and_then(|digits| hex::FromHex::from_hex(digits).ok())
                    .map(Self)
                    .ok_or_else(|| $crate::Invalid::new(text, $expected))
            }
        }

        serde_as_text!($name);
    };
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $is_valid:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, bincode::Encode, bincode::Decode)]
        pub struct $name(String);

        impl $name {
            /// The text itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(text) {
                    Ok(Self(text.to_owned()))
                } else {
                    Err($crate::Invalid::new(text, $expected))
                }
            }
        }

        serde_as_text!($name);
    };
}

hex_id!(
    /// A SHA-256 digest.
    Hash, "", 32, "a hash of 64 hex digits"
);
hex_id!(
    /// The id of a Git object.
    ObjectId, "", 20, "a Git object id of 40 hex digits"
);
hex_id!(
    /// One run of one agent.
    SessionId, "ses_", 8, "a session id: `ses_` and 16 hex digits"
);
hex_id!(
    /// The leases that were asked for together.
    LeaseSetId, "lse_", 8, "a lease set id: `lse_` and 16 hex digits"
);

impl Hash {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

checked_text!(
    /// The name of a human, an agent, a harness or a repository. It is safe as a file name.
    Name,
    |text| text.starts_with(|first: char| first.is_ascii_alphanumeric()) && is_token(text),
    "a name: up to 64 ASCII letters, digits, `.`, `_` and `-`, starting with a letter or digit"
);
checked_text!(
    /// A request id or a nonce.
    Token,
    is_token,
    "a token of 1 to 64 ASCII letters, digits, `.`, `_` and `-`"
);

impl Token {
    /// The token that spells `bytes` in hex.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(hex::encode(bytes))
    }
}

fn is_token(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// RFC 8785 spells numbers as doubles, which hold integers exactly only up to here.
const INTEGER_MAX: u64 = (1 << 53) - 1;

macro_rules! json_integer {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, Encode, Decode)]
        #[serde(try_from = "u64")]
        pub struct $name(u64);

        impl $name {
            /// The number, held to what JSON carries exactly.
            pub const fn new(number: u64) -> Self {
                Self(if number < INTEGER_MAX { number } else { INTEGER_MAX })
            }

            /// The plain number.
            pub const fn get(self) -> u64 {
                self.0
            }
        }

        impl TryFrom<u64> for $name {
            type Error = Invalid;

            fn try_from(number: u64) -> Result<Self, Invalid> {
                (number <= INTEGER_MAX)
                    .then_some(Self(number))
                    .ok_or_else(|| Invalid::new(&number.to_string(), "a number below 2^53"))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

json_integer!(
    /// An entry's place in the log, from 0. A change or a policy goes by the `Seq` that asked for it.
    Seq
);
json_integer!(
    /// A length of time, or a time since 1970, in milliseconds.
    Millis
);

json_integer!(
    /// An amount of money, in millionths of a US dollar.
    Cost
);

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }
}

impl Seq {
    /// The place after this one.
    #[must_use]
    pub const fn next(self) -> Self {
        Self::new(self.0 + 1)
    }
}

impl FromStr for Seq {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // As it is printed, too.
        let number = text.strip_prefix('#').unwrap_or(text).parse::<u64>();
        number.map_err(|_| Invalid::new(text, "an entry's number"))?.try_into()
    }
}

impl Millis {
    /// The latest time that there is.
    pub const NEVER: Self = Self(INTEGER_MAX);

    /// So many seconds.
    pub const fn seconds(seconds: u32) -> Self {
        Self::new(seconds as u64 * 1000)
    }

    /// So many minutes.
    pub const fn minutes(minutes: u32) -> Self {
        Self::new(minutes as u64 * 60_000)
    }

    /// The time from `earlier` to this one, or zero.
    #[must_use]
    pub const fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

impl std::ops::Add for Millis {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }
}

impl From<Millis> for std::time::Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

impl From<std::time::Duration> for Millis {
    fn from(duration: std::time::Duration) -> Self {
        Self::new(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}
