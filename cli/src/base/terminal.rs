//! Terminals: making one, taking one over, and printing on one that a command is using.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::thread;

use lonca_core::printable;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Longer than a keyboard waits before it repeats a key.
const QUIET_NANOSECONDS: i64 = 700_000_000;

/// The terminal of the command whose screen the user's terminal shows.
pub static INNER_TERMINAL: Mutex<Option<File>> = Mutex::new(None);

/// Passes every key of the user's terminal on as it is, until this is dropped.
pub struct RawMode(pub Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let settings = tcgetattr(io::stdin())?;
        let mut raw = settings.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(settings))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

/// Drops what was typed before now, and waits until no key is held down. Neither is an answer to a
/// question that is yet to be asked.
pub fn discard_typed_keys() {
    // There is nothing to do where the input is no terminal.
    let Ok(_raw) = RawMode::enter() else { return };
    let (input, quiet) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: QUIET_NANOSECONDS });
    let has_key = || {
        let mut waiting = [PollFd::new(&input, PollFlags::IN)];
        poll(&mut waiting, Some(&quiet)).is_ok()
            && waiting.iter().all(|it| it.revents() == PollFlags::IN)
    };
    while tcflush(&input, QueueSelector::IFlush).is_ok() && has_key() {}
}

/// The status as a shell would give it.
pub fn shell_status(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or_default())
}

/// Runs a command to its end in a session of its own, whose terminal is this process's input if that
/// is a free one. All of the session ends if this process's parent does.
pub fn lead_session(mut command: Command) -> io::Result<i32> {
    // These fail where there is nothing to do: no terminal, or one that another session has.
    let _ = rustix::process::setsid();
    let _ = rustix::process::ioctl_tiocsctty(io::stdin());
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
    // The command gets its own interrupt, from the terminal or from the parent.
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    thread::spawn(move || {
        // Only once, since this process is in the group too.
        if signals.forever().any(|signal| matches!(signal, SIGTERM | SIGHUP)) {
            // A shell may have moved to a group of its own.
            if rustix::process::getpgid(Some(pid)) != Ok(getpid()) {
                let _ = kill_process(pid, Signal::TERM);
            }
            let _ = kill_process_group(getpid(), Signal::TERM);
        }
    });
    child.wait().map(shell_status)
}

/// Tells the user something while a command is using the terminal.
///
/// A full-screen program would lose its place if the text scrolled, so there it covers the top
/// lines, until the program draws them again. The bell marks the window for a user who is away.
pub fn print_notice(text: &str) {
    let is_full_screen = |terminal: BorrowedFd| {
        tcgetattr(terminal).is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON))
    };
    let is_full_screen = match &*INNER_TERMINAL.lock() {
        Some(terminal) => is_full_screen(terminal.as_fd()),
        None => is_full_screen(io::stdin().as_fd()),
    };
    let line = format!("lonca: {}", printable(text));
    let shown = match (io::stderr().is_terminal(), is_full_screen) {
        (true, true) => format!("\x07\x1b7\x1b[H\x1b[0;7m{line}\x1b[0m\x1b[K\x1b8"),
        (true, false) => format!("{line}\r\n"),
        (false, _) => format!("{line}\n"),
    };
    // Not in the middle of what the command is printing.
    let _stdout = io::stdout().lock();
    drop(io::stderr().write_all(shown.as_bytes()));
}

/// A new terminal: the end that this process keeps, and the end for a command.
pub fn open_pair() -> io::Result<(File, OwnedFd)> {
    let near = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&near, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&near).and_then(|()| unlockpt(&near))?;
    let far = rustix::fs::open(
        ptsname(&near, Vec::new())?,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    Ok((near.into(), far))
}
