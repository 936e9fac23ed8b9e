//! Small helpers for writing text and JSON.

use std::time::{Duration, UNIX_EPOCH};

use lonca_core::{Cost, Millis};
use serde::Serialize;
use serde_json::json;

/// A length of time in its two largest units: `1h 59m`.
pub fn span(length: Millis) -> String {
    let whole = humantime::format_duration(Duration::from_secs(length.get() / 1000)).to_string();
    whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

pub fn timestamp(time_ms: Millis) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from(time_ms)).to_string()
}

/// `$0.42`, rounded up so that no cost shows as none.
pub fn dollars(cost: Cost) -> String {
    let cents = cost.get().div_ceil(10_000);
    format!("${}.{:02}", cents / 100, cents % 100)
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Items with commas between them.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A word as a shell must be given it.
pub fn quoted(word: impl ToString) -> String {
    let word = word.to_string();
    shlex::try_quote(&word).map_or_else(|_| word.clone(), String::from)
}

/// Items as words for a shell.
pub fn words<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// Each line of `text`, moved to the right.
pub fn indented(text: &str, columns: usize) -> String {
    text.lines().map(|line| format!("{:columns$}{line}\n", "")).collect()
}

/// One JSON object with the fields of both.
pub fn joined(mut first: serde_json::Value, second: impl Serialize) -> serde_json::Value {
    if let (Some(fields), serde_json::Value::Object(more)) = (first.as_object_mut(), json!(second))
    {
        fields.extend(more);
    }
    first
}
