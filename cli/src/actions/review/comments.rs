//! What a reviewer asks for: a message and comments on lines, as the text that the agent gets and as
//! the file in which they are typed.

use std::fmt;

use lonca_core::printable;
use lonca_store::FileDiff;
use serde::Deserialize;

/// Starts each line of a draft that is not the reviewer's.
const QUOTED: &str = "#:";
const FILE_MARK: &str = "=== ";

#[derive(Default)]
pub struct Objection {
    pub message: String,
    pub comments: Vec<Comment>,
}

#[derive(Deserialize)]
pub struct Comment {
    path: String,
    /// `None` for a comment on the whole file.
    line: Option<u32>,
    /// Whether that is a line that the change removes, by its old number.
    #[serde(default)]
    is_old: bool,
    #[serde(default)]
    quote: String,
    text: String,
}

impl Objection {
    /// The start of a draft. It tells whether a draft is for this version of a change.
    pub fn heading(title: &str) -> String {
        format!("{QUOTED} {title}\n")
    }

    /// A file to type into, with `earlier` as its message so far.
    pub fn draft(title: &str, earlier: &str, diff: &[FileDiff]) -> String {
        let mut text = Self::heading(title)
            + &format!(
                "{QUOTED} Write your message here, and a comment below any line of the diff.\n\
                 {QUOTED} Lines that start as this one does are not sent.\n{earlier}\n\n"
            );
        for file in diff {
            text += &format!("{QUOTED} {FILE_MARK}{}\n", file.path);
            let (mut old, mut new) = (0, 0);
            for line in file.hunks.lines() {
                let number = match line.chars().next() {
                    Some('-') => old,
                    Some('+' | ' ') => new,
                    _ => {
                        (old, new) = hunk_start(line).unwrap_or((old, new));
                        text += &format!("{QUOTED} {}\n", printable(line));
                        continue;
                    }
                };
                old += u32::from(!line.starts_with('+'));
                new += u32::from(!line.starts_with('-'));
                text += &format!("{QUOTED} {number:>5} {}\n", printable(line));
            }
        }
        text
    }

    /// What has been typed into a draft.
    pub fn from_draft(draft: &str) -> Self {
        let mut objection = Self::default();
        for line in draft.lines().flat_map(|line| line.split('\r')) {
            let last = objection.comments.last_mut();
            let Some(quoted) = line.strip_prefix(QUOTED).map(str::trim) else {
                *last.map_or(&mut objection.message, |it| &mut it.text) += &format!("{line}\n");
                continue;
            };
            let numbered = quoted.split_once(' ').or(Some((quoted, "")));
            let numbered = numbered.and_then(|(number, code)| Some((number.parse().ok()?, code)));
            let (path, line, code) = match (quoted.strip_prefix(FILE_MARK), numbered, last) {
                (Some(path), ..) => (path.to_owned(), None, ""),
                (None, Some((line, code)), Some(last)) => (last.path.clone(), Some(line), code),
                _ => continue,
            };
            let (is_old, quote) = (code.starts_with('-'), code.get(1..).unwrap_or_default().into());
            objection.comments.push(Comment { path, line, is_old, quote, text: String::new() });
        }
        objection
    }
}

/// The first old line and the first new one of the hunk that `line` heads.
fn hunk_start(line: &str) -> Option<(u32, u32)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let number = |text: &str| text.split([',', ' ']).next()?.parse().ok();
    number(old).zip(number(new))
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comments = self.comments.iter().filter(|it| !it.text.trim().is_empty());
        let comments = comments.map(|Comment { path, line, is_old, quote, text }| {
            let place = match line {
                Some(line) if *is_old => format!("{path}, the removed line {line}:"),
                Some(line) => format!("{path}:{line}:"),
                None => format!("{path}:"),
            };
            let quote = Some(quote.trim()).filter(|it| !it.is_empty());
            let quote = quote.map(|quote| format!("> {quote}\n")).unwrap_or_default();
            format!("{place}\n{quote}{}", text.trim())
        });
        let parts: Vec<String> =
            [self.message.trim().to_owned()].into_iter().chain(comments).collect();
        f.write_str(parts.join("\n\n").trim())
    }
}
