//! Paths, and the names that no path may have.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

/// A path in its escaped form.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Path(pub String);

impl Path {
    pub fn plain(&self) -> String {
        percent_decode_str(&self.0).decode_utf8_lossy().into_owned()
    }

    pub fn is_forbidden(&self) -> bool {
        let is_forbidden = |part| matches!(part, "" | "." | "..") || reads_as_git(part);
        self.plain().split(['/', '\\']).any(is_forbidden)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

fn reads_as_git(part: &str) -> bool {
    let folded: String = part
        .chars()
        .filter(|&character| !is_ignored_by_macos(character))
        .map(|character| character.to_ascii_lowercase())
        .take_while(|&character| character != ':')
        .collect();
    matches!(folded.trim_end_matches(['.', ' ']), ".git" | "git~1")
}

fn is_ignored_by_macos(character: char) -> bool {
    matches!(
        character,
        '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}'
    )
}
