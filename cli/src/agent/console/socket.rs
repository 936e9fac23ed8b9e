//! Both ends of a console's socket. A caller sends one line of JSON, and after an `Attach` the
//! connection carries the agent's screen one way and keys the other.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use lonca_core::Ending;
use rustix::termios::{Winsize, tcgetwinsize};
use serde::{Deserialize, Serialize};

use super::streams::read_some;
use super::{Console, UNSEEN_SIZE};
use crate::agent::runs::{RunFolder, Trouble};
use crate::base::terminal::RawMode;

/// No harness has a use for this one.
const DETACH_KEY: u8 = 0x1d;
pub const DETACH_KEY_NAME: &str = "Ctrl-]";
/// A viewer that reads nothing for so long is dropped, so that it cannot hold the agent up.
const VIEWER_PATIENCE: Duration = Duration::from_secs(2);
const ENTER_SCREEN: &str = "\x1b[?1049h";
/// Switches off colours, mouse and focus reports, marked pastes and special keys, shows the cursor,
/// and returns to the user's own screen.
const LEAVE_SCREEN: &str =
    "\x1b[0m\x1b[?1000;1002;1003;1004;1006;2004;1l\x1b>\x1b[<u\x1b[r\x1b[?25h\x1b[?1049l";

#[derive(Serialize, Deserialize)]
enum Call {
    Attach { rows: u16, columns: u16 },
    Stop,
}

pub(super) fn serve(console: &Arc<Console>) -> io::Result<()> {
    let path = console.socket_folder.path().join("console");
    // The folder is its owner's alone, and no sandbox sees it.
    std::fs::set_permissions(
        console.socket_folder.path(),
        std::os::unix::fs::PermissionsExt::from_mode(0o700),
    )?;
    let listener = UnixListener::bind(&path)?;
    std::os::unix::fs::symlink(path, console.run.folder.console_link())?;
    let console = Arc::clone(console);
    thread::spawn(move || {
        for caller in listener.incoming().map_while(Result::ok) {
            let console = Arc::clone(&console);
            thread::spawn(move || answer(&console, caller));
        }
    });
    Ok(())
}

fn answer(console: &Console, mut caller: UnixStream) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(caller.try_clone()?), String::new());
    reader.read_line(&mut line)?;
    match serde_json::from_str(&line)? {
        Call::Stop => console.cut(Trouble::new(Ending::Stopped, "was stopped by `lonca stop`")),
        Call::Attach { rows, columns } => {
            if !console.keyboard.lock().as_ref().is_some_and(|it| it.is_users) {
                console.resize(Winsize { ws_row: rows, ws_col: columns, ..UNSEEN_SIZE });
            }
            caller.set_write_timeout(Some(VIEWER_PATIENCE))?;
            let mut display = console.display.lock();
            caller.write_all(display.screen.screen().state_formatted().as_bytes())?;
            display.viewers.push(caller);
            drop(display);
            console.type_from(reader);
        }
    }
    Ok(())
}

fn call(folder: &RunFolder, call: &Call) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(folder.console_link().read_link()?)?;
    writeln!(stream, "{}", serde_json::json!(call)).map(|()| stream)
}

/// Ends the agent, and waits until its run is over.
pub fn stop(folder: &RunFolder) -> io::Result<()> {
    call(folder, &Call::Stop)?;
    while folder.is_live() {
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Shows the agent's terminal on this one, until the agent ends or the user leaves. Returns whether they left.
pub fn attach(folder: &RunFolder) -> io::Result<bool> {
    let size = tcgetwinsize(io::stdout())?;
    let mut screen = call(folder, &Call::Attach { rows: size.ws_row, columns: size.ws_col })?;
    let (_raw_mode, mut agent) = (RawMode::enter()?, screen.try_clone()?);
    let (leaves, has_left) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4 << 10];
        while let Some(keys) = read_some(&mut io::stdin(), &mut buffer) {
            let typed = keys.split(|key| *key == DETACH_KEY).next().unwrap_or_default();
            if agent.write_all(typed).is_err() || typed.len() < keys.len() {
                break;
            }
        }
        let _ = leaves.send(());
        agent.shutdown(Shutdown::Both)
    });
    let show = |bytes: &[u8]| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
    show(ENTER_SCREEN.as_bytes())?;
    let mut buffer = [0; 16 << 10];
    while let Some(bytes) = read_some(&mut screen, &mut buffer) {
        show(bytes)?;
    }
    show(LEAVE_SCREEN.as_bytes()).map(|()| has_left.try_recv().is_ok())
}
