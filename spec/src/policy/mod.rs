//! "The policy": its two files, parsed.

mod defaults;
mod rules;
mod settings;

pub use self::rules::{Context, Rules};
pub use self::settings::Settings;
use crate::record::Files;
use crate::values::Format;

const TEXT_BYTES_MAX: usize = 1_048_576;

/// The default is the empty policy.
#[derive(Default)]
pub struct Policy {
    pub settings: Settings,
    pub rules: Rules,
}

impl Policy {
    pub fn parse(files: &Files, format: Format) -> Option<Self> {
        Some(Self {
            settings: Settings::parse(&normalize(&files.config)?, format)?,
            rules: Rules::parse(&normalize(&files.policy)?, format)?,
        })
    }
}

fn normalize(text: &str) -> Option<String> {
    (text.len() <= TEXT_BYTES_MAX)
        .then(|| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
