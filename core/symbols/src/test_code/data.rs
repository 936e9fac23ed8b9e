//! Fixtures and golden files, of which the engine knows only their words.

use crate::diff::is_binary;

/// Whether `new` has all the words of `old` in their order, so that it differs at most in layout
/// and in what it adds.
pub fn retains(old: &[u8], new: &[u8]) -> bool {
    if is_binary(old) {
        return old == new;
    }
    let mut available = words(new);
    words(old).all(|word| available.any(|it| it == word))
}

/// Runs of letters and digits, numbers with their sign and point, and each other mark but those that a formatter changes.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let is_layout = |byte: &u8| byte.is_ascii_whitespace() || b",;'\"".contains(byte);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let is_number =
        |a: &u8, b: &u8| matches!((a, b), (b'.' | b'-', b'0'..=b'9') | (b'0'..=b'9', b'.'));
    text.chunk_by(move |a, b| (is_letter(a) && is_letter(b)) || is_number(a, b))
        .filter(move |it| !it.iter().all(is_layout))
}
