//! The repositories of a home: opening, creating and closing them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use git2::{Reference, Repository, RepositoryInitOptions};
use lonca_core::{DaemonSigner, Format, Genesis, Name, Outcome, Record};
use lonca_store::{Ledger, Store};
use parking_lot::{Mutex, MutexGuard};

use crate::base::files::remove;
use crate::base::home::sync;
use crate::base::{AtPath, Error, ErrorKind, Home, KeyFile};
use crate::protocol::Receipt;
use crate::repo::writer::{Submission, decide_and_sign, place_refs};
use crate::repo::{Options, Repo};
use crate::storage::append::append;
use crate::storage::{packs, recovery};
use crate::transport::quota::Quota;

pub(crate) struct Registry {
    pub(crate) home: Home,
    pub(crate) options: Options,
    pub(crate) quota: Quota,
    /// The format at which a new repository starts.
    pub(crate) first_format: Mutex<Format>,
    repos: Mutex<BTreeMap<Name, Arc<Repo>>>,
    is_stopped: AtomicBool,
}

impl Registry {
    /// Recovers every repository. One that is damaged does not stop the others.
    pub(crate) fn open(home: Home, options: Options) -> Result<Self, Error> {
        let registry = Self {
            home,
            options,
            quota: Quota::default(),
            first_format: Mutex::new(Format::LATEST),
            repos: Mutex::default(),
            is_stopped: false.into(),
        };
        for name in registry.names()? {
            let opened = recovery::clear_ref_locks(&registry.home.store(&name));
            if let Err(error) = opened.and_then(|()| registry.get(&name)) {
                tracing::error!("{error}");
            }
        }
        Ok(registry)
    }

    pub(crate) fn names(&self) -> Result<Vec<Name>, Error> {
        let stores = self.home.stores();
        let files = fs::read_dir(&stores).at(&stores)?.flatten().map(|file| file.file_name());
        let mut names: Vec<Name> =
            files.filter_map(|file| file.to_str()?.strip_suffix(".git")?.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// The repository, which is loaded from its log again if its writer has given up.
    pub(crate) fn get(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        let mut repos = self.repos()?;
        if let Some(repo) = repos.get(name).filter(|repo| repo.is_open()) {
            return Ok(Arc::clone(repo));
        }
        if let Some(failed) = repos.remove(name) {
            failed.close();
        }
        if !self.home.store(name).exists() {
            let names: Vec<String> = self.names()?.iter().map(ToString::to_string).collect();
            let others = match names.as_slice() {
                [] => String::new(),
                names => format!(", only {}", names.join(", ")),
            };
            let message =
                format!("there is no repository `{name}`{others}; `lonca init` makes one");
            return Err(ErrorKind::NotFound.error(message));
        }
        let repo = Repo::open(&self.home, name, &self.options).map_err(|error| {
            ErrorKind::Failed.error(format!("cannot open the repository `{name}`: {error}"))
        })?;
        repos.insert(name.clone(), Arc::clone(&repo));
        Ok(repo)
    }

    /// The key for a repository that is about to be created.
    pub(crate) fn new_signer(&self, name: &Name) -> Result<DaemonSigner, Error> {
        let _one_at_a_time = self.repos()?;
        let path = self.home.key(name);
        let key = if path.exists() { KeyFile::read(&path) } else { KeyFile::create(&path) };
        Ok(key?.daemon_signer())
    }

    /// Builds a store beside the others and renames it into place, so that it is whole or absent.
    pub(crate) fn create(
        &self,
        name: &Name,
        genesis: &Genesis,
        submission: Submission,
        pack: Option<File>,
    ) -> Result<Receipt, Error> {
        let signer = self.new_signer(name)?;
        let branch = format!("refs/heads/{}", genesis.branch);
        if genesis.name != *name || genesis.daemon_key != signer.public() {
            let message = "repo.init must name this repository, and the key that `challenge` gave";
            return Err(ErrorKind::Invalid.error(message));
        }
        if !Reference::is_valid_name(&branch) {
            return Err(ErrorKind::Invalid.error(format!("`{branch}` is not a branch's name")));
        }

        let scratch = tempfile::tempdir_in(self.home.scratch()).at(&self.home.scratch())?;
        let path = scratch.path().join("store");
        let mut settings = RepositoryInitOptions::new();
        Repository::init_opts(
            &path,
            settings.bare(true).external_template(false).initial_head(&branch),
        )?;
        let store = Store::open(&path)?;

        let mut ledger = Ledger::default();
        let signed_ms = submission.human.as_ref().map(|it| it.time_ms).unwrap_or_default();
        let time_ms = self.options.clock.wall().max(signed_ms);
        let faults = &self.options.faults;
        let format = *self.first_format.lock();
        let record: Record =
            decide_and_sign(&store, (&ledger.state, format), submission, time_ms, &signer, faults)?;
        let receipt = Receipt::from(&record);
        if receipt.decision.outcome != Outcome::Allow {
            return Err(ErrorKind::Invalid.error(format!("repo.init: {}", receipt.decision)));
        }

        packs::import(&path, pack, genesis.trunk)?;
        ledger.advance(&store, &record)?;
        append(&store, None, None, &[record], faults)?;
        place_refs(&store, &ledger, faults)?;
        // What was remembered of an earlier repository of this name is not about this one.
        remove(&self.home.anchor(name)).at(&self.home.anchor(name))?;
        self.install(name, &path).map(|()| receipt)
    }

    /// Makes a store that was built elsewhere durable, and renames it into place.
    pub(crate) fn install(&self, name: &Name, built: &Path) -> Result<(), Error> {
        for file in walkdir::WalkDir::new(built).into_iter().flatten() {
            sync(file.path())?;
        }
        let target = self.home.store(name);
        fs::rename(built, &target).at(&target)?;
        sync(&self.home.stores())
    }

    /// Does `work` while nothing else touches the repository. Its clients try again afterwards.
    pub(crate) fn while_closed<T>(
        &self,
        name: &Name,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut repos = self.repos()?;
        let closed = repos.remove(name);
        let _no_intake = closed.as_ref().map(|repo| {
            repo.close();
            repo.intake.write()
        });
        work()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// Lets every writer finish.
    pub(crate) fn close(&self) {
        let mut repos = self.repos.lock();
        self.is_stopped.store(true, Ordering::SeqCst);
        std::mem::take(&mut *repos).values().for_each(|repo| repo.close());
    }

    /// Closes, wakes the listener so that it sees that, and removes the socket.
    pub(crate) fn stop(&self) {
        self.close();
        if UnixStream::connect(self.home.socket()).is_ok() {
            // A socket that stays behind is no obstacle to the next daemon.
            let _ = fs::remove_file(self.home.socket());
        }
    }

    fn repos(&self) -> Result<MutexGuard<'_, BTreeMap<Name, Arc<Repo>>>, Error> {
        let repos = self.repos.lock();
        if self.is_stopped() {
            return Err(ErrorKind::Unavailable.error("the daemon is stopping"));
        }
        Ok(repos)
    }
}
