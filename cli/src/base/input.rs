//! Files that people write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use lonca_core::policy::FILE_BYTES_MAX;

use crate::base::failure::{AtPath, Exit, Result};

/// A file's text: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    decode(File::open(path).at(path)?, path)
}

/// The same, where `-` is the standard input.
pub fn read_text_or_stdin(path: &Path) -> Result<String> {
    if path == "-" { decode(std::io::stdin(), "the input".as_ref()) } else { read_text(path) }
}

fn decode(file: impl Read, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let limit = FILE_BYTES_MAX as u64 + 1;
    file.take(limit).read_to_end(&mut bytes).at(path)?;
    if bytes.len() > FILE_BYTES_MAX {
        return Err(
            Exit::BadInput.because(format!("{} is past the limit of 1 MiB", path.display()))
        );
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Exit::BadInput
            .because(format!("{} is not UTF-8 text", path.display()))
            .hint("save it as UTF-8")),
    }
}
