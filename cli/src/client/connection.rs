//! The connection to the daemon, here or on a server. It starts one if none runs, and reconnects if
//! the daemon goes away.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lonca_daemon::client::Client;
use lonca_daemon::protocol::{Enter, Hello, Method};
use lonca_daemon::{Error, ErrorKind, Home};
use semver::Version;

use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::program::own_program;
use crate::client::hardened::own_uid;
use crate::client::link;
use crate::client::server::Server;

const ATTEMPTS: u32 = 4;
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a human's command waits for a server that is away.
const HUMANS_PATIENCE: Duration = Duration::from_secs(10);
/// An agent or a runner has nothing better to do.
const PROGRAMS_PATIENCE: Duration = Duration::from_hours(12);

pub struct Connection {
    pub home: Home,
    /// The session that every connection enters.
    pub session: Option<Enter>,
    /// False in a sandbox, whose socket is forwarded to the daemon outside.
    pub may_start_daemon: bool,
    /// The user that the daemon must run as, if that is known.
    pub daemon_uid: Option<u32>,
    /// Whether a sandbox's socket leads to a server.
    pub is_forwarded_far: bool,
    /// Whether it waits long for a server, as every session's does.
    pub is_patient: bool,
    server: Option<Server>,
    client: Option<Client>,
}

impl Connection {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            session: None,
            may_start_daemon: true,
            daemon_uid: Some(own_uid()),
            is_forwarded_far: false,
            is_patient: false,
            server: None,
            client: None,
        }
    }

    /// The same settings, with a separate socket connection.
    pub fn another(&self) -> Self {
        let (home, session, server) =
            (self.home.clone(), self.session.clone(), self.server.clone());
        Self { home, session, server, client: None, ..*self }
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    /// Has it lead to a server, or to this machine's daemon.
    pub fn use_server(&mut self, server: Option<Server>) {
        if self.server != server {
            (self.server, self.client) = (server, None);
        }
    }

    /// Whether each call crosses a network.
    pub fn is_far(&self) -> bool {
        self.server.is_some() || self.is_forwarded_far
    }

    /// Until when a server that is away from now on is waited for.
    fn deadline(&self) -> Instant {
        let is_program = self.is_patient || self.session.is_some();
        Instant::now() + if is_program { PROGRAMS_PATIENCE } else { HUMANS_PATIENCE }
    }

    fn is_worth_retrying(&self, error: &Error, attempt: u32, deadline: Instant) -> bool {
        matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Busy)
            && (attempt < ATTEMPTS || (self.is_far() && Instant::now() < deadline))
    }

    /// A new connection.
    pub fn connect(&self) -> Result<Client> {
        let (mut attempt, deadline) = (0, self.deadline());
        loop {
            let mut client = self.open()?;
            attempt = ATTEMPTS.min(attempt + 1);
            let greeted = match &self.session {
                // The server ends a connection on which this fails, so nothing need wait for it.
                Some(session) if self.is_far() => {
                    client.post(session);
                    Ok(())
                }
                Some(session) => client.call(session),
                // Agents accept an older daemon, so that an upgrade does not stop their work.
                None => client
                    .call(&Hello { probe: false })
                    .and_then(|it| self.require_recent(&it.version)),
            };
            match greeted {
                Err(error) if self.is_worth_retrying(&error, attempt, deadline) => {
                    std::thread::sleep(20 * attempt * POLL_INTERVAL);
                }
                greeted => return Ok(greeted.map(|()| client)?),
            }
        }
    }

    fn open(&self) -> Result<Client> {
        if let Some(server) = &self.server {
            // A thread in the background starts no daemon, and must not ask on the terminal either.
            let may_ask = self.may_start_daemon && self.session.is_none();
            return link::dial(&self.home, server, self.deadline(), may_ask);
        }
        let client = match Client::connect(self.home.socket()) {
            Err(_) if self.may_start_daemon => self.start_daemon()?,
            Err(error) if self.is_hardened() => {
                return Err(Failure::from(error)
                    .hint("root starts the hardened daemon: `systemctl start lonca`"));
            }
            client => client?,
        };
        self.require_daemon_user(&client).map(|()| client)
    }

    /// Whether this machine's daemon runs as another user.
    pub fn is_hardened(&self) -> bool {
        self.daemon_uid.is_some_and(|uid| uid != own_uid())
    }

    /// Whether the daemon has neither this user's files nor their settings.
    pub fn is_apart(&self) -> bool {
        self.is_hardened() || self.server.is_some()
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

    fn require_recent(&self, version: &str) -> Result<(), Error> {
        let own = env!("CARGO_PKG_VERSION");
        // A version that does not parse counts as older.
        if Version::parse(version).ok() >= Version::parse(own).ok() {
            return Ok(());
        }
        let remedy = match &self.server {
            Some(server) => format!("upgrade Lonca on {}, and run", server.host()),
            None if self.is_hardened() => "run `sudo lonca daemon install`, and then".to_owned(),
            None => "run `lonca daemon stop`, and then".to_owned(),
        };
        Err(ErrorKind::Outdated.error(format!(
            "the daemon is version {version}, older than this program's {own}; \
             {remedy} this command again"
        )))
    }

    /// Sends a call ahead that is about to be made, so that the daemon answers it meanwhile.
    pub fn foresee<M: Method>(&mut self, params: &M) -> Result<()> {
        self.connect_ahead().map(|client| client.foresee(params))
    }

    /// Has the daemon let the session in meanwhile. The next call is sent before that is known, so
    /// it must only read, or carry the session's token itself.
    pub fn connect_ahead(&mut self) -> Result<&mut Client> {
        if let (None, Some(session)) = (&self.client, &self.session) {
            self.client.insert(self.open()?).post(session);
        }
        self.client()
    }

    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        self.retrying(|client| client.call(params))
    }

    /// Runs `talk`, and again on a new connection if the daemon goes away or is busy.
    pub fn retrying<T>(
        &mut self,
        mut talk: impl FnMut(&mut Client) -> Result<T, Error>,
    ) -> Result<T> {
        let (mut attempt, mut deadline) = (1, self.deadline());
        loop {
            let client = self.client()?;
            let started = Instant::now();
            let result = talk(client);
            // A call may have waited for hours before its link was cut.
            deadline += started.elapsed();
            match result {
                Err(error) if self.is_worth_retrying(&error, attempt, deadline) => {
                    self.client = None;
                    std::thread::sleep(20 * attempt * POLL_INTERVAL);
                    attempt = ATTEMPTS.min(attempt + 1);
                }
                result => return Ok(result?),
            }
        }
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
