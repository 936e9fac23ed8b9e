//! Small files of Lonca's own state.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::base::failure::{AtPath, Result};

const BYTES_MAX: u64 = 16 << 20;

/// Replaces the file whole. Only its owner can read it, since it may hold a token.
pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path)).at(path)?;
    file.write_all(format!("{:#}\n", serde_json::json!(value)).as_bytes()).at(path)?;
    file.persist(path).map(drop).map_err(|failure| failure.error).at(path)
}

/// Its value, if it is a plain file that parses. An agent may have put anything there.
pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    serde_json::from_reader(BufReader::new(File::open(path).ok()?.take(BYTES_MAX))).ok()
}
