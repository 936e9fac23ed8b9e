//! An agent's output on disk. Two files take turns, so that it never grows past both.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::failure::{AtPath, Result};

const FILE_BYTES_MAX: u64 = 2 << 20;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub struct Transcript {
    newer: PathBuf,
    older: PathBuf,
}

impl Transcript {
    pub fn in_folder(folder: &Path) -> Self {
        Self { newer: folder.join("output"), older: folder.join("output.older") }
    }

    pub fn open_to_append(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(&self.newer)
    }

    pub(super) fn append(&self, file: &mut File, bytes: &[u8]) -> io::Result<()> {
        if file.metadata()?.len() >= FILE_BYTES_MAX {
            fs::rename(&self.newer, &self.older)?;
            *file = self.open_to_append()?;
        }
        file.write_all(bytes)
    }

    /// Hands each line to `visit` as plain text, and goes on with new ones while `may_grow`.
    pub fn read(
        &self,
        may_grow: impl Fn() -> bool,
        mut visit: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let open = |path| File::open(path).ok().map(BufReader::new);
        let (mut reader, mut line) = (open(&self.older), Vec::new());
        loop {
            let (is_last, newer) = (!may_grow(), open(&self.newer));
            if let Some(reader) = &mut reader {
                while reader.read_until(b'\n', &mut line).at(&self.newer)? > 0 {
                    if line.ends_with(b"\n") {
                        visit(&plain_text(&std::mem::take(&mut line)))?;
                    }
                }
            }
            let inode = |it: &BufReader<File>| it.get_ref().metadata().map(|it| it.ino()).ok();
            if newer.is_some() && newer.as_ref().map(inode) != reader.as_ref().map(inode) {
                reader = newer;
            } else if is_last {
                return if line.is_empty() { Ok(()) } else { visit(&plain_text(&line)) };
            } else {
                std::thread::sleep(FOLLOW_INTERVAL);
            }
        }
    }
}

/// What a terminal would be left showing of some lines, without their colours.
pub fn plain_text(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = console::strip_ansi_codes(&text);
    let shown = text.lines().map(|line| line.rsplit('\r').find(|it| !it.is_empty()).unwrap_or(""));
    shown.collect::<Vec<_>>().join("\n")
}
