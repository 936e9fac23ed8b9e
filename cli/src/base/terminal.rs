//! Runs a command to its end, whatever signals come meanwhile.
//!
//! A sandbox is never given the user's own terminal to control, since it could type into that. It
//! gets another, and all is copied between the two.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::thread;

use lonca_core::printable;
use lonca_daemon::sandbox::{Overrun, Watch};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    LocalModes, OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

/// The terminal that [`run_on_own_terminal`] has given its command.
static INNER_TERMINAL: Mutex<Option<File>> = Mutex::new(None);

/// Returns the status as a shell would give it.
pub fn run(mut command: Command) -> io::Result<i32> {
    wait(|| command.spawn(), None, None).map(|(status, _)| status)
}

/// Like [`run`], on a separate terminal if this process has one, and under a watch.
pub fn run_on_own_terminal(
    mut command: Command,
    watch: Watch,
) -> io::Result<(i32, Option<Overrun>)> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return wait(|| command.spawn(), None, Some(watch));
    }
    let (settings, (near, far)) = (tcgetattr(io::stdin())?, open_pair()?);
    tcsetattr(&far, OptionalActions::Now, &settings)?;
    tcsetwinsize(&far, tcgetwinsize(io::stdout())?)?;
    if io::stderr().is_terminal() {
        command.stderr(far.try_clone()?);
    }
    command.stdin(far.try_clone()?).stdout(far);
    let (to_agent, from_agent) = (near.try_clone()?, near.try_clone()?);
    *INNER_TERMINAL.lock() = Some(near.try_clone()?);
    let mut raw = settings.clone();
    raw.make_raw();
    tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
    thread::spawn(move || relay(io::stdin(), to_agent));
    let shown = thread::spawn(move || relay(from_agent, io::stdout()));
    // The command holds the far end, which must close for the relay to end.
    let status = wait(move || command.spawn(), Some(near), Some(watch));
    drop(shown.join());
    *INNER_TERMINAL.lock() = None;
    tcsetattr(io::stdin(), OptionalActions::Drain, &settings)?;
    status
}

/// Makes a terminal that [`run_on_own_terminal`] has made this process's own, so that Ctrl-C works
/// on it.
pub fn adopt() {
    // These fail where there is nothing to do: no terminal, or one that another session has.
    let _ = rustix::process::setsid();
    let _ = rustix::process::ioctl_tiocsctty(io::stdin());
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

fn open_pair() -> io::Result<(File, OwnedFd)> {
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

fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 16 << 10];
    while let Some(bytes @ [_, ..]) =
        from.read(&mut buffer).ok().and_then(|count| buffer.get(..count))
    {
        // Reading goes on even if nobody listens, or the command would block.
        let _ = to.write_all(bytes).and_then(|()| to.flush());
    }
}

fn wait(
    spawn: impl FnOnce() -> io::Result<Child>,
    terminal: Option<File>,
    watch: Option<Watch>,
) -> io::Result<(i32, Option<Overrun>)> {
    // The terminal sends the command its own interrupt.
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH])?;
    let (handle, mut child) = (signals.handle(), spawn()?);
    let pid = Pid::from_child(&child);
    thread::spawn(move || {
        for signal in &mut signals {
            let _ = match (signal, &terminal) {
                (SIGTERM | SIGHUP, _) => kill_process(pid, Signal::TERM),
                (SIGWINCH, Some(terminal)) => {
                    tcgetwinsize(io::stdout()).and_then(|size| tcsetwinsize(terminal, size))
                }
                _ => Ok(()),
            };
        }
    });
    let (status, overrun) = match watch {
        Some(watch) => watch.guard(child.id(), || child.wait()),
        None => (child.wait(), None),
    };
    handle.close();
    status.map(|it| (it.code().unwrap_or(128 + it.signal().unwrap_or_default()), overrun))
}
