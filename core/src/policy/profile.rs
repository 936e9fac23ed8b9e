//! The policies that a repository can start from. They are copied into entry 0, so they are no
//! part of any format.

use strum::{Display, EnumIter, EnumString};

use super::PolicyFiles;
use crate::Format;

/// A ready-made policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Profile {
    /// The changes of a session that nothing watches wait for a human.
    #[default]
    Cooperative,
    /// The same, but being unobserved is no reason to wait.
    Solo,
    /// Agents may do only what is listed.
    Hardened,
}

impl Profile {
    /// Its two files, with the settings that `format` has.
    pub fn files_for(self, format: Format) -> PolicyFiles {
        let mut files = self.files();
        if Format::V2 <= format {
            files.config += include_str!("../../profiles/format-2.toml");
        }
        files
    }

    /// Its two files, as every format accepts them.
    pub fn files(self) -> PolicyFiles {
        let config = match self {
            Self::Cooperative => include_str!("../../profiles/cooperative.toml"),
            Self::Solo => include_str!("../../profiles/solo.toml"),
            Self::Hardened => include_str!("../../profiles/hardened.toml"),
        };
        let policy = match self {
            Self::Cooperative | Self::Solo => include_str!("../../profiles/cooperative.cedar"),
            Self::Hardened => include_str!("../../profiles/hardened.cedar"),
        };
        PolicyFiles { config: config.to_owned(), policy: policy.to_owned() }
    }
}

serde_as_text!(Profile);
