//! "Values": the types that the rules compare.

pub mod action;
pub mod check;
mod format;
mod globs;
mod path;
mod relation;
mod secret;
mod symbol;
mod task;
pub mod time;

use serde::Deserialize;

pub use self::format::Format;
pub use self::globs::Globs;
pub use self::path::Path;
pub use self::relation::Relation;
pub use self::secret::Secret;
pub use self::symbol::Symbol;
pub use self::task::{TaskId, WorkerId};

/// The hash of an entry.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Hash(pub String);

impl Default for Hash {
    fn default() -> Self {
        Self("0".repeat(64))
    }
}

pub fn is_line(text: &str) -> bool {
    text.chars().count() <= 500 && !text.chars().any(is_unprintable)
}

pub fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "._-".contains(each))
}

fn is_unprintable(character: char) -> bool {
    matches!(
        character,
        '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
    )
}
