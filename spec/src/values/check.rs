//! What a check can be called. A check is its name.

use super::Format;

/// The checks of `[verification]`, in the order in which they run.
pub const BUILT_IN: [&str; 3] = ["prepare", "build", "test"];

/// Whether the text can name a check of `[checks]`.
pub fn is_named(check: &str) -> bool {
    (1..=32).contains(&check.len())
        && check.chars().all(|each| each.is_ascii_alphanumeric() || "_-".contains(each))
        && !BUILT_IN.contains(&check)
}

/// The first format that has the check.
pub fn since(check: &str) -> Format {
    if is_named(check) { Format::Two } else { Format::One }
}
