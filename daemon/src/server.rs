//! The daemon's life: one to a home, listening until it is stopped.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::{Format, Name};

use crate::error::AtPath;
use crate::home::create_private_folder;
use crate::registry::Registry;
use crate::{Clock, Error, ErrorKind, Faults, Home, Repo, SystemClock, connection};

/// What a daemon that is embedded in a test may do differently.
#[derive(Clone)]
pub struct Options {
    /// The source of time.
    pub clock: Arc<dyn Clock>,
    /// Whether changes land by themselves, or only on [`Repo::step_queue`].
    pub runs_queue: bool,
    /// The `lonca` program. Without it, no sandbox can be given a network.
    pub program: Option<PathBuf>,
    /// Who may connect.
    pub peers: Peers,
    /// What goes wrong, in a simulation.
    pub faults: Faults,
}

/// The users whose connections a daemon takes, beside its own and root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Peers {
    /// No other: the daemon runs as the user.
    Owner,
    /// These: the daemon runs as a user of its own.
    Users(Vec<u32>),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Arc::new(SystemClock::default()),
            runs_queue: true,
            program: None,
            peers: Peers::Owner,
            faults: Faults::default(),
        }
    }
}

/// A running daemon. Dropping it stops it.
pub struct Daemon {
    registry: Arc<Registry>,
    listening: Option<JoinHandle<()>>,
    /// Held until every writer has finished. The system frees it if the process dies.
    lock: File,
}

impl Daemon {
    /// Takes the home's lock, recovers its repositories and starts to listen.
    pub fn start(home: Home, options: Options) -> Result<Self, Error> {
        make_libgit2_sync();
        // It would grow with the log, to 256 MiB.
        git2::opts::enable_caching(false);
        home.create()?;
        let lock = lock(&home)?;
        if home.scratch().exists() {
            fs::remove_dir_all(home.scratch()).at(&home.scratch())?;
        }
        create_private_folder(&home.scratch())?;
        create_private_folder(&home.stores())?;

        // Clients that connect now wait in the backlog until recovery is done.
        let listener = bind(&home, &options.peers)?;
        let registry = Arc::new(Registry::open(home, options)?);
        let listening = thread::spawn({
            let registry = Arc::clone(&registry);
            move || listen(&listener, &registry)
        });
        Ok(Self { registry, listening: Some(listening), lock })
    }

    /// One of its repositories.
    pub fn repo(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        self.registry.get(name)
    }

    /// Has new repositories start at `format` and not at the latest, for testing an older one.
    pub fn start_repositories_at(&self, format: Format) {
        *self.registry.first_format.lock().unwrap_or_else(PoisonError::into_inner) = format;
    }

    /// Serves until a client stops it.
    pub fn wait(mut self) {
        self.join();
    }

    fn join(&mut self) {
        if self.listening.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the listener panicked");
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.registry.stop();
        self.join();
        // Closing it would not do: a child that has yet to `exec` shares the descriptor.
        let _ = self.lock.unlock();
    }
}

fn listen(listener: &UnixListener, registry: &Arc<Registry>) {
    for stream in listener.incoming().take_while(|_| !registry.is_stopped()) {
        let registry = Arc::clone(registry);
        let served = stream.and_then(|stream| {
            thread::Builder::new().spawn(move || connection::serve(&stream, &registry))
        });
        if let Err(error) = served {
            tracing::warn!("cannot take a connection: {error}");
            // Out of descriptors or threads: others must finish before it can work again.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn lock(home: &Home) -> Result<File, Error> {
    let path = home.lock();
    let file = File::create(&path).at(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(error).at(&path),
        Err(TryLockError::WouldBlock) => Err(ErrorKind::Taken.error(format!(
            "a daemon is already running for {}; `lonca daemon stop` ends it",
            home.root().display()
        ))),
    }
}

fn bind(home: &Home, peers: &Peers) -> Result<UnixListener, Error> {
    let path = home.socket();
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        // The lock is ours, so a socket that answers is another home's.
        if UnixStream::connect(path).is_ok() {
            return Err(ErrorKind::Taken.error(format!(
                "another program listens at {}; set LONCA_SOCKET to a path of its own",
                path.display()
            )));
        }
        fs::remove_file(path).at(path)?;
    }
    let listener = UnixListener::bind(path).at(path)?;
    // With other users, it is their credentials that are checked.
    let mode = if *peers == Peers::Owner { 0o600 } else { 0o666 };
    fs::set_permissions(path, Permissions::from_mode(mode)).at(path)?;
    Ok(listener)
}

/// libgit2 ignores `core.fsync`. This one option covers its objects, packs and refs.
#[expect(unsafe_code, reason = "git2 has no wrapper for this option")]
fn make_libgit2_sync() {
    libgit2_sys::init();
    // SAFETY: the library is initialised, and this option takes exactly one `int`.
    unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_ENABLE_FSYNC_GITDIR as _, 1) };
}
