//! The daemon's life: one to a home, listening until it is stopped.

mod connection;

use std::fs::{self, File, TryLockError};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::{Format, Name};

use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind, Home};
use crate::repo::registry::Registry;
use crate::repo::{Options, Repo};
use crate::transport::bind;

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
        *self.registry.first_format.lock() = format;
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

/// libgit2 ignores `core.fsync`. This one option covers its objects, packs and refs.
#[expect(unsafe_code, reason = "git2 has no wrapper for this option")]
fn make_libgit2_sync() {
    libgit2_sys::init();
    // SAFETY: the library is initialised, and this option takes exactly one `int`.
    unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_ENABLE_FSYNC_GITDIR as _, 1) };
}
