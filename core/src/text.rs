//! Text that somebody else wrote, made safe for a terminal, a trailer or a reason.

const LINE_CHARS_MAX: usize = 500;

checked_text!(
    /// One capped line, without control or bidirectional characters.
    Line,
    |text| text.chars().count() <= LINE_CHARS_MAX && !text.chars().any(is_unprintable),
    "one line of at most 500 characters, without control characters"
);

#[expect(clippy::derivable_impls, reason = "the macro's other types have no empty value")]
impl Default for Line {
    fn default() -> Self {
        Self(String::new())
    }
}

impl Line {
    /// Any text as a line: its lines are joined, its control characters are spelled out, and
    /// what is past the cap becomes an ellipsis.
    pub fn flatten(text: &str) -> Self {
        let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
        if line.chars().count() <= LINE_CHARS_MAX {
            return Self(line);
        }
        Self(line.chars().take(LINE_CHARS_MAX - 1).chain(['…']).collect())
    }
}

/// Spells out every character that could move a cursor or reorder text, but for tab and newline.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Spells out each no-break space. In a file of settings it is an error that nobody can see.
pub fn with_visible_spaces(text: &str) -> String {
    text.replace('\u{a0}', "<no-break space>")
}

/// JSON as one line that is safe to print, and reads back as the same value.
pub fn printable_json(value: &serde_json::Value) -> String {
    let mut shown = String::new();
    for character in value.to_string().chars() {
        if is_unprintable(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A fixed list and not a Unicode property, because ids in the log depend on it.
pub(crate) fn is_unprintable(character: char) -> bool {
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

/// Percent-escapes unprintable characters, bytes that are not UTF-8, and the characters in `also`.
pub(crate) fn percent_escape(bytes: &[u8], also: &[char]) -> String {
    let escape = |bytes: &[u8]| -> String {
        bytes.iter().copied().map(percent_encoding::percent_encode_byte).collect()
    };
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unprintable(character) || also.contains(&character) {
                text.push_str(&escape(character.to_string().as_bytes()));
            } else {
                text.push(character);
            }
        }
        text.push_str(&escape(chunk.invalid()));
    }
    text
}
