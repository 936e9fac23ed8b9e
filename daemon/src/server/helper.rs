//! A command of the machine's owner, which runs beside the daemon with its environment.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::base::{AtPath, Error, Home};

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// How long it gets to end by itself, and then to tidy up, as `srun` does by cancelling its job.
const GRACE: Duration = Duration::from_secs(1);
/// How much of the end of its complaints is shown.
const SAID_BYTES_MAX: u64 = 2000;

pub(super) struct Helper {
    child: Child,
    said: File,
}

impl Helper {
    pub(super) fn start(mut command: Command, home: &Home) -> Result<Self, Error> {
        let scratch = home.scratch()?;
        let said = tempfile::tempfile_in(&scratch).at(&scratch)?;
        command.stderr(said.try_clone().at(&scratch)?).process_group(0);
        Ok(Self { child: command.spawn().at(command.get_program().as_ref())?, said })
    }

    pub(super) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Ends it with all that it has started. Unless it had succeeded, gives the last that it said.
    pub(super) fn end(mut self) -> Result<(), String> {
        for signal in [Signal::TERM, Signal::KILL] {
            let until = Instant::now() + GRACE;
            while self.is_running() && Instant::now() < until {
                thread::sleep(LOOK_INTERVAL);
            }
            // It fails if the group is empty.
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
        if self.child.wait().is_ok_and(|status| status.success()) {
            return Ok(());
        }
        let (length, mut said) = (self.said.metadata().map_or(0, |it| it.len()), Vec::new());
        let end = SeekFrom::Start(length.saturating_sub(SAID_BYTES_MAX));
        drop(self.said.seek(end).and_then(|_| self.said.read_to_end(&mut said)));
        Err(String::from_utf8_lossy(&said).trim().trim_start_matches("error: ").to_owned())
    }
}
