//! The last commit that the daemon added to a log, noted beside the store. It is never synced, so it
//! may lag. Without it, only a log that is cut while no daemon runs goes unnoticed.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use lonca_core::ObjectId;

/// The id is written twice. A write that a crash has torn would otherwise name a commit that the log
/// lacks, and that is taken for tampering.
pub(crate) fn write(path: &Path, commit: ObjectId) {
    let file = File::options().create(true).write(true).truncate(false).open(path);
    let _ = file.and_then(|mut it| it.write_all(format!("{commit} {commit}").as_bytes()));
}

pub(crate) fn read(path: &Path) -> Option<ObjectId> {
    let text = fs::read_to_string(path).ok()?;
    // The first release wrote it once.
    let (first, second) = text.split_once(' ').unwrap_or((&text, &text));
    first.parse().ok().filter(|_| first == second)
}
