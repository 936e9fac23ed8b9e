//! "The policy": its two files, parsed.

mod defaults;
mod rules;
mod settings;

use std::cell::RefCell;
use std::sync::Arc;

pub use self::rules::{Context, Rules};
pub use self::settings::Settings;
use crate::memo::Memo;
use crate::record::Files;
use crate::values::Format;

const TEXT_BYTES_MAX: usize = 1_048_576;

type Parsed<T> = Memo<(Format, String), Option<Arc<T>>>;

// Both `decide` and `fold` parse a new policy, and an update often keeps one of the two files.
thread_local! {
    static SETTINGS: RefCell<Parsed<Settings>> = const { RefCell::new(Memo::new()) };
    static RULES: RefCell<Parsed<Rules>> = const { RefCell::new(Memo::new()) };
}

/// The default is the empty policy.
#[derive(Default)]
pub struct Policy {
    pub settings: Arc<Settings>,
    pub rules: Arc<Rules>,
}

impl Policy {
    pub fn parse(files: &Files, format: Format) -> Option<Self> {
        let Files { config, policy } = files;
        Some(Self {
            settings: SETTINGS
                .with_borrow_mut(|memo| once(memo, config, format, Settings::parse))?,
            rules: RULES.with_borrow_mut(|memo| once(memo, policy, format, Rules::parse))?,
        })
    }
}

fn once<T>(
    memo: &mut Parsed<T>,
    text: &str,
    format: Format,
    parse: fn(&str, Format) -> Option<T>,
) -> Option<Arc<T>> {
    memo.get((format, normalize(text)?), text.len(), |(_, text)| parse(text, format).map(Arc::new))
}

fn normalize(text: &str) -> Option<String> {
    (text.len() <= TEXT_BYTES_MAX)
        .then(|| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
