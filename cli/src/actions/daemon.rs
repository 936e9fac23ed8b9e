//! Starting and stopping the daemon.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use lonca_core::{DaemonKey, Op};
use lonca_daemon::client::Client;
use lonca_daemon::files::remove;
use lonca_daemon::protocol::{GetNextKey, Stop};
use lonca_daemon::{Clock, Daemon, Options, Peers, SystemClock};

use super::notify;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::program::own_program;
use crate::client::connection::Connection;
use crate::client::hardened::{Installation, own_uid};
use crate::client::repo::Decided;
use crate::client::server::links_folder;

/// Starts a daemon in this process.
pub fn start(context: &Context, on_notify_failure: fn(Failure)) -> Result<Daemon> {
    if context.client.connection.is_hardened() {
        return Err(Exit::Usage
            .because("your daemon is the hardened one, which runs as another user")
            .hint("root starts it: `systemctl start lonca`"));
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let (home, started_ms) = (context.home(), SystemClock::default().wall());
    let installation = Installation::find()?.filter(|it| it.daemon == own_uid());
    let peers = installation.map_or(Peers::Owner, |it| Peers::Users(it.users));
    let program = own_program()?;
    let options =
        Options { program: Some(program.clone()), peers: peers.clone(), ..Options::default() };
    let daemon = Daemon::start_with_parsers(home.clone(), options, move || parser(&program))?;
    if peers == Peers::Owner {
        let connection = Connection::new(home.clone());
        std::thread::spawn(move || notify::watch(connection, started_ms, on_notify_failure));
    }
    Ok(daemon)
}

/// A parser must be of this very build, also once an upgrade has put another at `program`.
fn parser(program: &Path) -> Command {
    let running = Some(Path::new("/proc/self/exe")).filter(|it| it.exists());
    let mut command = Command::new(running.unwrap_or(program));
    command.arg0(program).arg("parser");
    command
}

/// Returns whether a daemon was running.
pub fn stop(context: &Context) -> Result<bool> {
    context.refuse_in_workspace()?;
    let home = context.home();
    // Each link ends once its socket has gone.
    remove(&links_folder(home)).at(&links_folder(home))?;
    let Ok(mut client) = Client::connect(home.socket()) else {
        return Ok(false);
    };
    client.call(&Stop {})?;
    // So that the next command finds the home free. The wait is bounded because another command
    // may start a new daemon first.
    let lock = File::open(home.lock()).at(&home.lock())?;
    for _ in (0..400).take_while(|_| lock.try_lock().is_err()) {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    Ok(true)
}

/// Has the log signed by a new key. `op` says whether the old one was lost.
pub fn switch_key(context: &mut Context, op: fn(DaemonKey) -> Op) -> Result<(DaemonKey, Decided)> {
    let (human, repo) = (context.human()?, context.client.repo()?);
    let key = context.client.call(&GetNextKey { repo })?;
    Ok((key, context.ask(&human, op(key))?))
}
