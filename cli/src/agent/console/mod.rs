//! A running agent's console. All that the agent prints passes through it, so that it can be kept,
//! watched from another terminal, and ended from there.

mod socket;
mod streams;
mod supervise;
mod transcript;

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU16;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::termios::Winsize;
use tempfile::TempDir;

pub use socket::{DETACH_KEY_NAME, attach, stop};
pub use streams::Streams;
pub use transcript::Transcript;

use super::runs::{LiveRun, Trouble};
use crate::base::failure::{AtPath, Result};

/// The size of a terminal that nobody looks at.
const UNSEEN_SIZE: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
const TAIL_BYTES: usize = 4 << 10;

pub struct Console {
    pub run: LiveRun,
    display: Mutex<Display>,
    /// The agent's terminal, if it has one to read from.
    keyboard: Mutex<Option<Keyboard>>,
    /// Locked while output is being passed on.
    last_output: Mutex<Instant>,
    /// Why the agent is to be ended.
    cut: Mutex<Option<Trouble>>,
    /// What its harness gave as the cause of its failure.
    error: Mutex<Option<String>>,
    socket_folder: TempDir,
}

struct Keyboard {
    terminal: File,
    /// Whether its size is that of the terminal that started the run, and no viewer's to change.
    is_users: bool,
}

struct Display {
    file: File,
    /// What a viewer who comes late is shown first.
    screen: vt100::Parser,
    viewers: Vec<UnixStream>,
    tail: Vec<u8>,
}

impl Console {
    pub fn open(run: LiveRun) -> Result<Arc<Self>> {
        let link = run.folder.console_link();
        let (rows, columns) = rows_and_columns(UNSEEN_SIZE);
        let display = Display {
            file: run.folder.transcript().open_to_append().at(&link)?,
            screen: vt100::Parser::new(rows, columns, 0),
            viewers: Vec::new(),
            tail: Vec::new(),
        };
        let console = Arc::new(Self {
            run,
            display: Mutex::new(display),
            keyboard: Mutex::default(),
            last_output: Mutex::new(Instant::now()),
            cut: Mutex::default(),
            error: Mutex::default(),
            socket_folder: tempfile::tempdir_in("/tmp").at("/tmp".as_ref())?,
        });
        socket::serve(&console).at(&link)?;
        Ok(console)
    }

    /// Has the agent ended. The first cause counts.
    pub fn cut(&self, trouble: Trouble) {
        self.cut.lock().get_or_insert(trouble);
    }

    pub fn was_cut(&self) -> bool {
        self.cut.lock().is_some()
    }

    pub fn silent_for(&self) -> Duration {
        self.last_output.lock().elapsed()
    }

    pub fn break_silence(&self) {
        *self.last_output.lock() = Instant::now();
    }

    /// Removes the socket. Other threads still have the console, so it is never dropped.
    pub fn close(&self) {
        self.display.lock().viewers.clear();
        let _ = std::fs::remove_dir_all(self.socket_folder.path());
    }

    /// Shows bytes as a terminal gives them.
    fn show(&self, bytes: &[u8]) {
        let Display { file, screen, viewers, tail } = &mut *self.display.lock();
        // A full disk must not stop the agent's output from being read.
        let _ = self.run.folder.transcript().append(file, bytes);
        screen.process(bytes);
        viewers.retain_mut(|viewer| viewer.write_all(bytes).is_ok());
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }

    /// Shows bytes that have passed through no terminal, which would have added the returns.
    fn show_lines(&self, bytes: &[u8]) {
        self.show(&bytes.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
    }

    fn resize(&self, size: Winsize) {
        let (rows, columns) = rows_and_columns(size);
        self.display.lock().screen.set_size(rows, columns);
        if let Some(keyboard) = &*self.keyboard.lock() {
            let _ = rustix::termios::tcsetwinsize(&keyboard.terminal, size);
        }
    }
}

/// A terminal that nobody has sized has no rows.
fn rows_and_columns(size: Winsize) -> (NonZeroU16, NonZeroU16) {
    let known = |count, usual| NonZeroU16::new(count).or(NonZeroU16::new(usual));
    let [rows, columns] = [(size.ws_row, UNSEEN_SIZE.ws_row), (size.ws_col, UNSEEN_SIZE.ws_col)]
        .map(|(count, usual)| known(count, usual).unwrap_or(NonZeroU16::MIN));
    (rows, columns)
}
