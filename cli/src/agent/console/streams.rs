//! Where an agent's input comes from, and where its output goes beside the console.
//!
//! An agent is never given the user's own terminal to control, since it could type into that. It gets
//! another, and all is copied between the two.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use lonca_core::Cost;
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use super::{Console, Keyboard, UNSEEN_SIZE};
use crate::agent::headless::{EventReader, Said};
use crate::base::terminal::{INNER_TERMINAL, RawMode, open_pair};

const EVENT_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Streams {
    /// Those of this process.
    Users,
    /// A terminal that only `lonca attach` shows.
    Unseen,
    /// No input, and a harness's events as JSON, one a line.
    Events(EventReader),
}

/// The threads that read an agent's output.
#[derive(Default)]
pub(super) struct Relays {
    pub(super) threads: Vec<JoinHandle<()>>,
    _raw_mode: Option<RawMode>,
}

impl Streams {
    pub(super) fn connect(
        self,
        console: &Arc<Console>,
        command: &mut Command,
    ) -> io::Result<Relays> {
        let mut relays = Relays::default();
        match self {
            Self::Users => relays.join_user(console, command)?,
            Self::Unseen => {
                let far = relays.open_terminal(console, io::sink(), false)?;
                console.resize(UNSEEN_SIZE);
                command.stdin(far.try_clone()?).stdout(far.try_clone()?).stderr(far);
            }
            Self::Events(read) => {
                let ((near, far), own) = (io::pipe()?, Arc::clone(console));
                relays.threads.push(thread::spawn(move || read_events(&own, near, read)));
                let errors = relays.open_pipe(console, io::sink())?;
                command.stdin(Stdio::null()).stdout(far).stderr(errors);
            }
        }
        Ok(relays)
    }
}

impl Relays {
    fn join_user(&mut self, console: &Arc<Console>, command: &mut Command) -> io::Result<()> {
        let output = if io::stdin().is_terminal() && io::stdout().is_terminal() {
            let far = self.open_terminal(console, io::stdout(), true)?;
            console.resize(tcgetwinsize(io::stdout())?);
            tcsetattr(&far, OptionalActions::Now, &self._raw_mode.insert(RawMode::enter()?).0)?;
            command.stdin(far.try_clone()?);
            let own = Arc::clone(console);
            thread::spawn(move || own.type_from(io::stdin()));
            far
        } else {
            self.open_output(console, io::stdout())?
        };
        // Two ways to one place would mix up the order of the lines.
        let place = |it| rustix::fs::fstat(it).map(|it| (it.st_dev, it.st_ino));
        if place(io::stdout().as_fd()) == place(io::stderr().as_fd()) {
            command.stderr(output.try_clone()?);
        } else {
            command.stderr(self.open_output(console, io::stderr())?);
        }
        command.stdout(output);
        Ok(())
    }

    fn open_terminal(
        &mut self,
        console: &Arc<Console>,
        user: impl Write + Send + 'static,
        is_users: bool,
    ) -> io::Result<OwnedFd> {
        let (near, far) = open_pair()?;
        *INNER_TERMINAL.lock() = is_users.then(|| near.try_clone()).transpose()?;
        *console.keyboard.lock() = Some(Keyboard { terminal: near.try_clone()?, is_users });
        self.relay(console, near, user, Console::show);
        Ok(far)
    }

    /// A terminal if `user` is one, so that the agent prints as it would there.
    fn open_output(
        &mut self,
        console: &Arc<Console>,
        user: impl Write + AsFd + Send + 'static,
    ) -> io::Result<OwnedFd> {
        let Ok(mut settings) = tcgetattr(&user) else { return self.open_pipe(console, user) };
        let (near, far) = open_pair()?;
        settings.make_raw();
        tcsetattr(&far, OptionalActions::Now, &settings)?;
        tcsetwinsize(&far, tcgetwinsize(&user)?)?;
        self.relay(console, near, user, Console::show_lines);
        Ok(far)
    }

    fn open_pipe(
        &mut self,
        console: &Arc<Console>,
        user: impl Write + Send + 'static,
    ) -> io::Result<OwnedFd> {
        let (near, far) = io::pipe()?;
        self.relay(console, OwnedFd::from(near).into(), user, Console::show_lines);
        Ok(far.into())
    }

    fn relay(
        &mut self,
        console: &Arc<Console>,
        mut near: File,
        mut user: impl Write + Send + 'static,
        show: fn(&Console, &[u8]),
    ) {
        let console = Arc::clone(console);
        self.threads.push(thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Some(bytes) = read_some(&mut near, &mut buffer) {
                let mut last_output = console.last_output.lock();
                show(&console, bytes);
                let written = user.write_all(bytes).and_then(|()| user.flush());
                *last_output = Instant::now();
                // The agent learns that its reader has left, as it would in a plain pipe.
                if written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                    return;
                }
            }
        }));
    }
}

impl Console {
    /// Types all that `keys` gives into the agent's terminal, if it has one.
    pub(super) fn type_from(&self, mut keys: impl Read) {
        let mut buffer = [0; 4 << 10];
        while let Some(bytes) = read_some(&mut keys, &mut buffer) {
            let terminal = self.keyboard.lock().as_ref().map(|it| it.terminal.try_clone());
            let _ = terminal.map(|terminal| terminal?.write_all(bytes));
        }
    }

    fn note(&self, said: Said) {
        // Without the record, the next attempt merely starts a new conversation.
        let _ = match said {
            Said::Text(text) => {
                return self.show_lines(format!("{}\n", text.trim_end()).as_bytes());
            }
            Said::Error(error) => {
                self.show_lines(format!("error: {error}\n").as_bytes());
                return *self.error.lock() = Some(error);
            }
            Said::Conversation(id) if self.run.record().conversation.as_ref() == Some(&id) => {
                return;
            }
            Said::Conversation(id) => self.run.update(|it| it.conversation = Some(id)),
            Said::Cost(cost) => self.run.update(|it| it.add_cost(cost)),
            Said::TotalCost(total) => self.run.update(|it| {
                it.add_cost(Cost::new(total.get().saturating_sub(it.conversation_cost.get())))
            }),
        };
    }
}

/// The next bytes, or `None` at the end. A terminal whose other end has closed gives an error.
pub(super) fn read_some<'a>(from: &mut impl Read, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let count = from.read(buffer).ok().filter(|count| *count > 0)?;
    buffer.get(..count)
}

fn read_events(console: &Console, near: impl Read, read: EventReader) {
    let (mut reader, mut line) = (BufReader::new(near), Vec::new());
    while reader.by_ref().take(EVENT_BYTES_MAX).read_until(b'\n', &mut line).is_ok_and(|it| it > 0)
    {
        console.break_silence();
        match serde_json::from_slice::<serde_json::Value>(&line) {
            Ok(event) if event.is_object() => {
                read(&event).into_iter().for_each(|it| console.note(it))
            }
            _ => console.show_lines(&line),
        }
        line.clear();
    }
}
