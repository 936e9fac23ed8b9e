//! One command: its output capped, and its whole process tree ended with it.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Overrun, Watch};

/// The start says what ran, and the end says what failed.
const HEAD_BYTES: usize = 32 << 10;
const TAIL_BYTES: usize = 224 << 10;
/// The most that is searched for a report of tests.
const WHOLE_BYTES_MAX: usize = 128 << 20;
/// What a shell reports of a process that was killed.
const KILLED: i32 = 137;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Outside a sandbox, a process that left its group may hold the pipe open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Ended {
    /// `None` if it was killed for its time.
    pub(crate) exit: Option<i32>,
    pub(crate) overrun: Option<Overrun>,
    pub(crate) duration: Duration,
    pub(crate) output: Vec<u8>,
    /// The output without its gap, as far as a far larger cap.
    pub(crate) whole_output: Vec<u8>,
}

/// A window on what the running command has printed.
#[derive(Default)]
pub(crate) struct RunningOutput(Mutex<Weak<Mutex<Capped>>>);

impl RunningOutput {
    pub(crate) fn text(&self) -> String {
        let bytes = self.0.lock().upgrade().map(|capped| capped.lock().bytes());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }
}

/// Runs `command`. Gives `None` as soon as nobody wants its result.
pub(crate) fn run(
    mut command: Command,
    limit: Duration,
    mut watch: Watch,
    shown: &RunningOutput,
    is_wanted: &dyn Fn() -> bool,
) -> io::Result<Option<Ended>> {
    let (mut pipe, output) = io::pipe()?;
    let (capped, (done, drained)) =
        (Arc::new(Mutex::new(Capped::default())), mpsc::channel::<()>());
    let shared = Arc::clone(&capped);
    *shown.0.lock() = Arc::downgrade(&capped);
    thread::Builder::new().spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Some(bytes @ [_, ..]) =
            pipe.read(&mut buffer).ok().and_then(|count| buffer.get(..count))
        {
            shared.lock().push(bytes);
        }
        drop(done);
    })?;
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
    let (started, mut child) = (Instant::now(), command.spawn()?);
    // It holds the pipe's writing end.
    drop(command);

    let (mut status, mut overrun) = (child.try_wait()?, None);
    while status.is_none() && overrun.is_none() && started.elapsed() < limit && is_wanted() {
        thread::sleep(POLL_INTERVAL);
        status = child.try_wait()?;
        overrun = if status.is_none() { watch.look(child.id()) } else { watch.look_at_disk() };
    }
    let duration = started.elapsed();
    // It fails if the group is empty. A sandbox's processes die with the one that made it.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait()?;
    if status.is_none() && overrun.is_none() && duration < limit {
        return Ok(None);
    }
    let _ = drained.recv_timeout(DRAIN_TIMEOUT);
    let mut output = capped.lock().bytes();
    let (exit, why) = match (&overrun, status) {
        (Some(overrun), _) => (Some(KILLED), format!("\n[killed, since {overrun}]\n")),
        (None, None) => (None, format!("\n[killed after {} seconds]\n", limit.as_secs())),
        (None, Some(it)) => {
            (Some(it.code().unwrap_or(128 + it.signal().unwrap_or_default())), String::new())
        }
    };
    output.extend(why.bytes());
    let whole_output = std::mem::take(&mut capped.lock().whole);
    Ok(Some(Ended { exit, overrun, duration, output, whole_output }))
}

#[derive(Default)]
struct Capped {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    whole: Vec<u8>,
}

impl Capped {
    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.whole.extend(bytes.iter().take(WHOLE_BYTES_MAX - self.whole.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES)).len();
    }

    fn bytes(&self) -> Vec<u8> {
        let gap = (self.dropped > 0).then(|| format!("\n[{} bytes left out]\n", self.dropped));
        let gap = gap.unwrap_or_default().into_bytes();
        self.head.iter().chain(&gap).chain(&self.tail).copied().collect()
    }
}
