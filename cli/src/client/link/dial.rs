//! Connecting through the link, which is started if there is none.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use lonca_daemon::client::Client;
use lonca_daemon::{Error, ErrorKind, Home};

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::client::server::{Server, links_folder};

/// The least time between two tries, however many commands wait.
const REDIAL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Keeps trying until `deadline` while the server is away. With `may_ask`, `ssh` may ask on the
/// terminal for a passphrase or about a new host.
pub fn dial(home: &Home, server: &Server, deadline: Instant, mut may_ask: bool) -> Result<Client> {
    let (socket, lock) = (server.link_file(home, "sock"), server.link_file(home, "lock"));
    let mut away = ErrorKind::Unavailable.error(format!("{} does not answer", server.host()));
    loop {
        if let Ok(client) = Client::connect(&socket) {
            return Ok(client);
        }
        let folder = links_folder(home);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).at(&folder)?;
        let turn = File::create(&lock).at(&lock)?;
        if turn.try_lock().is_ok() && Client::connect(&socket).is_err() {
            match start_link(home, server)? {
                Ok(()) => continue,
                Err(error) if error.kind == ErrorKind::Unavailable => away = error,
                Err(error)
                    if error.kind == ErrorKind::NoCredential
                        && may_ask
                        && sign_in(home, server) =>
                {
                    may_ask = false;
                    continue;
                }
                Err(error) => return Err(error.into()),
            }
            thread::sleep(REDIAL_INTERVAL);
        }
        drop(turn);
        if deadline <= Instant::now() {
            return Err(Exit::Failed
                .because(away)
                .hint("no edit is lost; try again once it is back"));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn start_link(home: &Home, server: &Server) -> Result<Result<(), Error>> {
    let program = own_program()?;
    let mut command = Command::new(&program);
    command.args(["server", "link", &server.to_string()]).current_dir("/");
    command.env("LONCA_HOME", home.root()).env("LONCA_SOCKET", home.socket());
    // In a group of its own, so that Ctrl-C on this command does not reach it.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut link = command.spawn().at(&program)?;
    let line = link.stdout.take().and_then(|it| BufReader::new(it).lines().next()?.ok());
    let Some(readiness) = line.and_then(|line| serde_json::from_str(&line).ok()) else {
        let said = link.wait_with_output().at(&program)?.stderr;
        let said = String::from_utf8_lossy(&said);
        return Err(Exit::Failed.because(said.trim().trim_start_matches("error: ")));
    };
    // A long-lived command would otherwise gather one dead child for each cut.
    thread::spawn(move || link.wait());
    Ok(readiness)
}

/// The link has no terminal, so `ssh` signs in here and leaves its connection for the link to use.
fn sign_in(home: &Home, server: &Server) -> bool {
    let sharing = ["ControlMaster=auto", "ControlPersist=10", "ServerAliveInterval=5"];
    let options = [&sharing.map(String::from)[..], &[shared_sign_in(home, server)]].concat();
    let mut ssh = server.ssh(&options);
    ssh.stdin(Stdio::null()).stdout(Stdio::null());
    io::stderr().is_terminal() && ssh.status().is_ok_and(|status| status.success())
}

/// The option that names that connection.
pub(super) fn shared_sign_in(home: &Home, server: &Server) -> String {
    let path = server.link_file(home, "ssh").display().to_string();
    format!("ControlPath=\"{}\"", path.replace('%', "%%"))
}
