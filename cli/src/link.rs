//! The way to the daemon, which is started when none runs and sought again when it goes away.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lonca_daemon::client::Client;
use lonca_daemon::protocol::{Enter, Method};
use lonca_daemon::{ErrorKind, Home};

use crate::failure::{AtPath, Exit, Result};

const ATTEMPTS: u32 = 4;
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Link {
    pub home: Home,
    /// The session that every connection enters.
    pub session: Option<Enter>,
    /// False in a sandbox, whose socket is a door to the daemon outside.
    pub may_start_daemon: bool,
    client: Option<Client>,
}

impl Link {
    pub fn new(home: Home) -> Self {
        Self { home, session: None, may_start_daemon: true, client: None }
    }

    /// The same way, for a connection of its own.
    pub fn another(&self) -> Self {
        Self { home: self.home.clone(), session: self.session.clone(), client: None, ..*self }
    }

    /// A new connection.
    pub fn connect(&self) -> Result<Client> {
        let mut attempt = 0;
        loop {
            let mut client = match Client::connect(self.home.socket()) {
                Err(_) if self.may_start_daemon => self.start_daemon()?,
                client => client?,
            };
            attempt += 1;
            match self.session.as_ref().map(|session| client.call(session)) {
                Some(Err(error)) if error.kind == ErrorKind::Unavailable && attempt < ATTEMPTS => {
                    std::thread::sleep(20 * attempt * POLL_INTERVAL);
                }
                Some(Err(error)) => return Err(error.into()),
                _ => return Ok(client),
            }
        }
    }

    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        self.retrying(|client| client.call(params))
    }

    /// Runs `talk`, and again on a new connection if the daemon goes away meanwhile.
    pub fn retrying<T>(
        &mut self,
        mut talk: impl FnMut(&mut Client) -> Result<T, lonca_daemon::Error>,
    ) -> Result<T> {
        for attempt in 1..ATTEMPTS {
            match talk(self.client()?) {
                Err(error) if error.kind == ErrorKind::Unavailable => {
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
        let last_words = said.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Err(Exit::Trouble
            .because(format!("the daemon does not start: {last_words}"))
            .hint(format!("{} has all that it said", log.display())))
    }

    fn spawn_daemon(&self, log: File) -> Result<Child> {
        let program = std::env::current_exe().at("lonca".as_ref())?;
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
