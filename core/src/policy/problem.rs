//! What is wrong with a policy file, and where.

use std::fmt;

use serde::Serialize;
use strum::Display;

use crate::{printable, with_visible_spaces};

const EXCERPT_CHARS_MAX: usize = 160;
const MESSAGE_CHARS_MAX: usize = 600;

/// One of the two files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
pub enum PolicyFile {
    /// `lonca.toml`.
    #[strum(serialize = "lonca.toml")]
    #[serde(rename = "lonca.toml")]
    Config,
    /// `policy.cedar`.
    #[strum(serialize = "policy.cedar")]
    #[serde(rename = "policy.cedar")]
    Rules,
}

/// A fault in a policy file. Its wording is for people, and never reaches the log.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
pub struct Problem {
    /// The file.
    pub file: PolicyFile,
    /// The line's number, from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// The start of that line.
    pub excerpt: String,
}

impl Problem {
    pub(super) fn new(file: PolicyFile, message: impl AsRef<str>) -> Self {
        let message = shortened(message.as_ref().trim(), MESSAGE_CHARS_MAX);
        Self { file, line: None, message, excerpt: String::new() }
    }

    /// Places it on the line of `text` that holds the byte `offset`.
    pub(super) fn at(self, text: &str, offset: Option<usize>) -> Self {
        let Some(offset) = offset else { return self };
        let offset = offset.min(text.trim_end().len());
        let index = text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let line = with_visible_spaces(text.lines().nth(index).unwrap_or_default());
        let excerpt = shortened(&line, EXCERPT_CHARS_MAX);
        Self { line: Some(index + 1), excerpt, ..self }
    }
}

fn shortened(text: &str, chars_max: usize) -> String {
    let start: String = text.chars().take(chars_max).collect();
    printable(&start) + if start.len() < text.len() { "…" } else { "" }
}

/// The candidate that is spelled most like `word`.
pub(super) fn nearest<T>(
    word: &str,
    candidates: impl IntoIterator<Item = T>,
    spelling: impl Fn(&T) -> String,
) -> Option<T> {
    let word: String = word.chars().take(EXCERPT_CHARS_MAX).collect();
    let unlikeness = |candidate: &T| 1.0 - strsim::jaro_winkler(&word, &spelling(candidate));
    candidates.into_iter().min_by(|a, b| unlikeness(a).total_cmp(&unlikeness(b)))
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, message, excerpt } = self;
        match line {
            Some(line) => write!(f, "{file}, line {line}: {message}\n{line:>5} | {excerpt}"),
            None => write!(f, "{file}: {message}"),
        }
    }
}

/// The message for a word that the policy's format does not have yet.
pub(super) fn needs_upgrade(word: &str, since: crate::Format) -> String {
    format!("{word} needs {since}; `lonca upgrade` takes the repository there")
}
