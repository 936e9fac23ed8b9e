//! Ruby's lexer saves its open strings and here-documents in a buffer of fixed size. It miscounts
//! the room that a here-document takes, and keeps the length of its word in one byte. Either
//! mistake aborts the process.

const BUFFER_BYTES: usize = 1024;
const WORD_CHARS_MAX: usize = 255;
const HEADER_BYTES: usize = 2;
const STRING_BYTES: usize = 5;
const HEREDOC_BYTES: usize = 4;

/// Only the parser knows what is open where, so this takes all that could be as open at once.
pub(super) fn may_overrun(source: &str) -> bool {
    let mut heredocs_bytes = 0;
    for after in
        source.match_indices('<').filter_map(|(at, _)| source.get(at..)?.strip_prefix("<<"))
    {
        match word_chars(after) {
            0 => {}
            chars if chars > WORD_CHARS_MAX => return true,
            chars => heredocs_bytes += HEREDOC_BYTES + chars,
        }
    }
    let strings = 1 + source.split("#{").skip(1).filter(|code| may_open_string(code)).count();
    heredocs_bytes > 0 && HEADER_BYTES + strings * STRING_BYTES + heredocs_bytes > BUFFER_BYTES
}

/// The length of the word at the start of what follows `<<`, counted to one past the limit.
fn word_chars(after: &str) -> usize {
    let mut chars =
        after.strip_prefix(['-', '~']).unwrap_or(after).chars().take(WORD_CHARS_MAX + 2).peekable();
    match chars.next_if(|first| matches!(first, '\'' | '"' | '`')) {
        Some(quote) => chars.take_while(|next| *next != quote).count(),
        None => chars
            .take_while(|next| next.is_ascii_alphanumeric() || *next == '_' || !next.is_ascii())
            .count(),
    }
}

/// Whether the code of an interpolation is more than names and calls up to its closing brace.
fn may_open_string(code: &str) -> bool {
    let is_plain = |next: char| next.is_ascii_alphanumeric() || " _.,:@()[]+-*".contains(next);
    !code.trim_start_matches(is_plain).starts_with('}')
}
