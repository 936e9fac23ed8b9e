//! The connection to the daemon. It starts one if none runs, and reconnects if the daemon goes
//! away.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lonca_daemon::client::Client;
use lonca_daemon::protocol::{Enter, Hello, Method};
use lonca_daemon::{ErrorKind, Home};
use semver::Version;

use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::program::own_program;
use crate::client::hardened::own_uid;

const ATTEMPTS: u32 = 4;
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Connection {
    pub home: Home,
    /// The session that every connection enters.
    pub session: Option<Enter>,
    /// False in a sandbox, whose socket is forwarded to the daemon outside.
    pub may_start_daemon: bool,
    /// The user that the daemon must run as, if that is known.
    pub daemon_uid: Option<u32>,
    client: Option<Client>,
}

impl Connection {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            session: None,
            may_start_daemon: true,
            daemon_uid: Some(own_uid()),
            client: None,
        }
    }

    /// The same settings, with a separate socket connection.
    pub fn another(&self) -> Self {
        Self { home: self.home.clone(), session: self.session.clone(), client: None, ..*self }
    }

    /// A new connection.
    pub fn connect(&self) -> Result<Client> {
        let mut attempt = 0;
        loop {
            let mut client = match Client::connect(self.home.socket()) {
                Err(_) if self.may_start_daemon => self.start_daemon()?,
                Err(error) if self.is_hardened() => {
                    return Err(Failure::from(error)
                        .hint("root starts the hardened daemon: `systemctl start lonca`"));
                }
                client => client?,
            };
            self.require_daemon_user(&client)?;
            attempt += 1;
            let greeted = match &self.session {
                Some(session) => client.call(session),
                // Agents accept an older daemon, so that an upgrade does not stop their work.
                None => client
                    .call(&Hello { probe: false })
                    .and_then(|it| self.require_recent(&it.version)),
            };
            match greeted {
                Err(error) if error.kind == ErrorKind::Unavailable && attempt < ATTEMPTS => {
                    std::thread::sleep(20 * attempt * POLL_INTERVAL);
                }
                greeted => return Ok(greeted.map(|()| client)?),
            }
        }
    }

    /// Whether the daemon runs as another user.
    pub fn is_hardened(&self) -> bool {
        self.daemon_uid.is_some_and(|uid| uid != own_uid())
    }

    /// Checks the listener's user, so that no other program is sent a token or a signature.
    fn require_daemon_user(&self, client: &Client) -> Result<()> {
        match self.daemon_uid.zip(client.daemon_uid()) {
            Some((wanted, found)) if wanted != found => Err(Exit::Failed
                .because(format!(
                    "user {found} listens at {}, and the daemon is user {wanted}",
                    self.home.socket().display()
                ))
                .hint("nothing was sent; find out whose program that is")),
            _ => Ok(()),
        }
    }

    fn require_recent(&self, version: &str) -> Result<(), lonca_daemon::Error> {
        let own = env!("CARGO_PKG_VERSION");
        // A version that does not parse counts as older.
        if Version::parse(version).ok() >= Version::parse(own).ok() {
            return Ok(());
        }
        let remedy =
            if self.is_hardened() { "sudo lonca daemon install" } else { "lonca daemon stop" };
        Err(ErrorKind::Outdated.error(format!(
            "the daemon is version {version}, older than this program's {own}; \
             run `{remedy}`, and then this command again"
        )))
    }

    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        self.retrying(|client| client.call(params))
    }

    /// Runs `talk`, and again on a new connection if the daemon goes away or is busy.
    pub fn retrying<T>(
        &mut self,
        mut talk: impl FnMut(&mut Client) -> Result<T, lonca_daemon::Error>,
    ) -> Result<T> {
        for attempt in 1..ATTEMPTS {
            match talk(self.client()?) {
                Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Busy) => {
                    self.client = None;
                    std::thread::sleep(20 * attempt * POLL_INTERVAL);
                }
                result => return Ok(result?),
            }
        }
        Ok(talk(self.client()?)?)
    }

    pub fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    pub fn client(&mut self) -> Result<&mut Client> {
        let client = self.client.take().map_or_else(|| self.connect(), Ok)?;
        Ok(self.client.insert(client))
    }

    /// Many commands may do this at once. One daemon gets the lock, and serves them all.
    fn start_daemon(&self) -> Result<Client> {
        self.home.create()?;
        let log = self.home.root().join("daemon.log");
        let started = Instant::now();
        for attempt in 1..=ATTEMPTS {
            let mut daemon =
                self.spawn_daemon(File::options().create(true).append(true).open(&log).at(&log)?)?;
            while started.elapsed() < START_TIMEOUT {
                let has_ended = daemon.try_wait().at(&log)?.is_some();
                // One that has ended may have lost the lock to a daemon that is about to listen.
                std::thread::sleep(if has_ended { 20 * attempt } else { 1 } * POLL_INTERVAL);
                match Client::connect(self.home.socket()) {
                    Ok(client) => return Ok(client),
                    Err(_) if has_ended => break,
                    Err(_) => {}
                }
            }
        }
        let said = fs::read_to_string(&log).unwrap_or_default();
        let last_line = said.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Err(Exit::Failed
            .because(format!("the daemon does not start: {last_line}"))
            .hint(format!("{} has its full output", log.display())))
    }

    fn spawn_daemon(&self, log: File) -> Result<Child> {
        let program = own_program()?;
        Command::new(&program)
            .arg("daemon")
            .env("LONCA_HOME", self.home.root())
            .env("LONCA_SOCKET", self.home.socket())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            // So that Ctrl-C on this command does not reach it.
            .process_group(0)
            .spawn()
            .at(&program)
    }
}
