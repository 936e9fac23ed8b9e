//! The daemon's life: one to a home, listening until it is stopped or loses that home.

mod connection;
mod helper;
mod replica;
mod runners;
mod upkeep;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::{Format, Name};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::base::claim::{Claim, Place};
use crate::base::files::remove;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind, Home};
use crate::repo::registry::Registry;
use crate::repo::{Options, Repo};
use crate::sandbox::parsers::ParserPool;
use crate::transport::bind;

/// How often it looks whether its lock and its socket are still there.
const LOOK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// A running daemon. Dropping it stops it.
pub struct Daemon {
    server: Arc<Server>,
    listening: Option<JoinHandle<Result<(), Error>>>,
}

struct Server {
    registry: Arc<Registry>,
    /// A byte written here ends the listener.
    bell: UnixStream,
}

impl Daemon {
    /// Takes the home's lock, starts to listen and recovers its repositories. It parses files in this
    /// process, which suits a daemon that is embedded in a test.
    pub fn start(home: Home, options: Options) -> Result<Self, Error> {
        Self::launch(home, options, None)
    }

    /// The same, but files are parsed in other processes. `parser` gives the command that starts one,
    /// which must call [`serve_as_parser`](crate::sandbox::serve_as_parser) of this very build.
    pub fn start_with_parsers(
        home: Home,
        options: Options,
        parser: impl Fn() -> Command + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::launch(home, options, Some(Arc::new(ParserPool::new(parser))))
    }

    fn launch(
        home: Home,
        options: Options,
        parsers: Option<Arc<ParserPool>>,
    ) -> Result<Self, Error> {
        make_libgit2_sync();
        // It would grow with the log, to 256 MiB.
        git2::opts::enable_caching(false);
        home.create()?;
        let lock = lock(&home)?;
        let scratch = home.scratch()?;
        remove(&scratch).at(&scratch)?;
        create_private_folder(&home.stores())?;

        let listener = bind(&home, &options.peers)?;
        let socket = Place::of(home.socket()).at(home.socket())?;
        let (bell, ear) = UnixStream::pair().at(home.socket())?;
        let server = Arc::new(Server { registry: Registry::open(home, options, parsers)?, bell });
        let listening = thread::spawn({
            let server = Arc::clone(&server);
            move || {
                let upkeep = server.registry.options.runs_queue.then(|| {
                    let server = Arc::clone(&server);
                    thread::spawn(move || upkeep::run(&server))
                });
                let ended = server.listen(&listener, &ear, [&lock.place, &socket]);
                server.registry.close();
                // One that stays behind is no obstacle to the next daemon.
                let _ = socket.holds().then(|| fs::remove_file(socket.path()));
                drop(listener);
                if let Some(upkeep) = upkeep {
                    upkeep.thread().unpark();
                    drop(upkeep.join());
                }
                drop(lock);
                ended
            }
        });
        Ok(Self { server, listening: Some(listening) })
    }

    /// One of its repositories.
    pub fn repo(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        self.server.registry.get(name)
    }

    /// Has new repositories start at `format` and not at the latest, for testing an older one.
    pub fn start_repositories_at(&self, format: Format) {
        *self.server.registry.first_format.lock() = format;
    }

    /// Serves until a client stops it.
    pub fn wait(self) {
        if let Err(error) = self.serve() {
            tracing::error!("{error}");
        }
    }

    /// The same, with the cause if it has had to end by itself.
    pub fn serve(mut self) -> Result<(), Error> {
        self.join()
    }

    fn join(&mut self) -> Result<(), Error> {
        let ended = self.listening.take().map(JoinHandle::join).transpose();
        ended.map_err(|_| ErrorKind::Failed.error("the listener panicked"))?.unwrap_or(Ok(()))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.server.ring();
        drop(self.join());
        self.server.registry.close();
    }
}

impl Server {
    fn ring(&self) {
        // It fails only if the listener has ended.
        let _ = (&self.bell).write_all(b"!");
    }

    /// It ends when one of `own` has gone, and does not make that anew: the user may be removing the
    /// whole home. The next command starts another daemon.
    fn listen(
        self: &Arc<Self>,
        listener: &UnixListener,
        ear: &UnixStream,
        own: [&Place; 2],
    ) -> Result<(), Error> {
        loop {
            let mut sources =
                [PollFd::new(listener, PollFlags::IN), PollFd::new(ear, PollFlags::IN)];
            // After a signal, neither is ready.
            let _ = poll(&mut sources, Some(&LOOK_INTERVAL));
            let [has_client, has_rung] = sources.map(|it| !it.revents().is_empty());
            if has_rung {
                return Ok(());
            }
            if let Some(lost) = own.iter().find(|place| !place.holds()) {
                let path = lost.path().display();
                let message = format!("{path} was deleted or replaced, so this daemon has ended");
                return Err(ErrorKind::Failed.error(message));
            }
            if has_client {
                self.accept(listener);
            }
        }
    }

    fn accept(self: &Arc<Self>, listener: &UnixListener) {
        let server = Arc::clone(self);
        let served = listener.accept().and_then(|(stream, _)| {
            thread::Builder::new().spawn(move || connection::serve(&Arc::new(stream), &server))
        });
        if let Err(error) = served {
            tracing::warn!("cannot take a connection: {error}");
            // Out of descriptors or threads: others must finish before it can work again.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn lock(home: &Home) -> Result<Claim, Error> {
    let (path, is_deaf) = (home.lock(), || UnixStream::connect(home.socket()).is_err());
    File::create(&path).and_then(|file| Claim::take(file, &path, is_deaf)).at(&path)?.ok_or_else(
        || {
            ErrorKind::Taken.error(format!(
                "a daemon is already running for {}; `lonca daemon stop` ends it",
                home.root().display()
            ))
        },
    )
}

/// libgit2 ignores `core.fsync`. This one option covers its objects, packs and refs.
#[expect(unsafe_code, reason = "git2 has no wrapper for this option")]
fn make_libgit2_sync() {
    libgit2_sys::init();
    // SAFETY: the library is initialised, and this option takes exactly one `int`.
    unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_ENABLE_FSYNC_GITDIR as _, 1) };
}
