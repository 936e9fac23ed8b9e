//! The processes in which files are parsed, compared and merged. A parser that crashes or runs away
//! then costs one change an error, and never has the key in its memory.

mod child;

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lonca_store::{ParserFailure, Parsers};
use parking_lot::{Condvar, Mutex};
use rustix::process::Signal;

pub use self::child::serve_as_parser;
use crate::base::limits::{PARSER_BYTES_MAX, PARSER_SECONDS_MAX, PARSERS_MAX};

/// A process is ended once it has worked for so long. That frees what a large file has made it take,
/// and leaves each question nearly all of a process's time.
const WORK_MAX: Duration = Duration::from_secs(1);

/// Starts processes as they are needed, up to one for each core.
pub(crate) struct ParserPool {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    size: usize,
    processes: Mutex<Processes>,
    freed: Condvar,
}

#[derive(Default)]
struct Processes {
    idle: Vec<Process>,
    busy: usize,
    /// Those of all processes, so that closing need not wait for an answer.
    streams: Vec<Weak<UnixStream>>,
    is_closed: bool,
}

struct Process {
    child: Child,
    stream: Arc<UnixStream>,
    worked: Duration,
}

impl ParserPool {
    /// `command` must end up in [`serve_as_parser`] of this very build.
    pub(crate) fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            command: Box::new(command),
            // With one, the queue's merge of a large file would keep every proposal waiting.
            size: cores.clamp(2, PARSERS_MAX),
            processes: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// Ends every process. The questions that they were working on fail.
    pub(crate) fn close(&self) {
        let mut processes = self.processes.lock();
        processes.is_closed = true;
        processes.idle.clear();
        for stream in processes.streams.iter().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        self.freed.notify_all();
    }

    fn take(&self) -> io::Result<Process> {
        let mut processes = self.processes.lock();
        self.freed.wait_while(&mut processes, |it| !it.is_closed && it.busy >= self.size);
        if processes.is_closed {
            return Err(io::Error::other("the daemon is stopping"));
        }
        // Somebody may have killed one while it had nothing to do.
        processes.idle.retain_mut(|it| matches!(it.child.try_wait(), Ok(None)));
        let process = processes.idle.pop().map_or_else(|| Process::start((self.command)()), Ok)?;
        let stream = Arc::downgrade(&process.stream);
        processes.streams.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&stream));
        processes.streams.push(stream);
        processes.busy += 1;
        Ok(process)
    }

    fn give_back(&self, process: Option<Process>) {
        let mut processes = self.processes.lock();
        processes.busy -= 1;
        processes.idle.extend(process);
        self.freed.notify_one();
    }
}

impl Parsers for ParserPool {
    fn ask(&self, question: &[u8]) -> Result<Vec<u8>, ParserFailure> {
        let mut process = (self.take())
            .map_err(|error| ParserFailure(format!("no parser could be started: {error}")))?;
        let answer = process.ask(question);
        self.give_back(Some(process).filter(|it| answer.is_ok() && it.worked < WORK_MAX));
        answer
    }
}

impl Process {
    fn start(mut command: Command) -> io::Result<Self> {
        let (own, other) = UnixStream::pair()?;
        command.env_clear().current_dir("/").stdin(OwnedFd::from(other)).stdout(Stdio::null());
        Ok(Self { child: command.spawn()?, stream: Arc::new(own), worked: Duration::ZERO })
    }

    fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>, ParserFailure> {
        let started = Instant::now();
        let answer = send(&self.stream, question).and_then(|()| receive(&self.stream));
        self.worked += started.elapsed();
        answer.map_err(|_| {
            // One that has hung up is ending, and its own cause of death is the one that is kept.
            let signal = self.end().and_then(|status| status.signal());
            ParserFailure(match signal.and_then(Signal::from_named_raw) {
                Some(Signal::XCPU) => format!(
                    "its parser took more than {PARSER_SECONDS_MAX} seconds; split the file, or leave \
                     it out"
                ),
                _ => format!(
                    "its parser crashed, or needed more than {} GiB of memory; split the file, or \
                     leave it out",
                    PARSER_BYTES_MAX >> 30
                ),
            })
        })
    }

    fn end(&mut self) -> Option<std::process::ExitStatus> {
        let _ = self.child.kill();
        self.child.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn send(mut stream: &UnixStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&(message.len() as u64).to_le_bytes())?;
    stream.write_all(message)
}

fn receive(mut stream: &UnixStream) -> io::Result<Vec<u8>> {
    let (mut length, mut message) = ([0; 8], Vec::new());
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let read = stream.take(length.min(PARSER_BYTES_MAX)).read_to_end(&mut message)?;
    if read as u64 == length { Ok(message) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
