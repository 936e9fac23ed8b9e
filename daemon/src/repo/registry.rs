//! The repositories of a home: opening, creating and closing them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use git2::{Reference, Repository, RepositoryInitOptions};
use lonca_core::{DaemonSigner, Format, Genesis, Name, Outcome, Record, THREAD_STACK_BYTES};
use lonca_store::{Ledger, Store};
use parking_lot::Mutex;

use crate::base::files::remove;
use crate::base::home::{create_private_folder, sync};
use crate::base::{AtPath, Error, ErrorKind, Home, KeyFile};
use crate::protocol::{Receipt, ServerStatus};
use crate::repo::admitted::Admitted;
use crate::repo::writer::{Submission, decide_and_sign, place_refs};
use crate::repo::{Options, Repo};
use crate::sandbox::parsers::ParserPool;
use crate::storage::append::append;
use crate::storage::packs;
use crate::transport::quota::Quota;

const REOPEN_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Registry {
    pub(crate) home: Home,
    pub(crate) options: Options,
    pub(crate) parsers: Option<Arc<ParserPool>>,
    pub(crate) quota: Quota,
    pub(crate) admitted: Admitted,
    /// How each repository's runners and replica are doing.
    pub(crate) upkeep: Mutex<BTreeMap<Name, ServerStatus>>,
    /// The format at which a new repository starts.
    pub(crate) first_format: Mutex<Format>,
    slots: Mutex<BTreeMap<Name, Slot>>,
    is_stopped: AtomicBool,
}

/// The repository of one name as it was last opened. Only this is locked during a replay, a purge or a
/// restore, so that none of those stalls another repository.
type Slot = Arc<Mutex<Option<Arc<Repo>>>>;

impl Registry {
    /// Starts to recover every repository. One that is damaged does not stop the others.
    pub(crate) fn open(
        home: Home,
        options: Options,
        parsers: Option<Arc<ParserPool>>,
    ) -> Result<Arc<Self>, Error> {
        let registry = Arc::new(Self {
            home,
            options,
            parsers,
            quota: Quota::default(),
            admitted: Admitted::default(),
            upkeep: Mutex::default(),
            first_format: Mutex::new(Format::LATEST),
            slots: Mutex::default(),
            is_stopped: false.into(),
        });
        for name in registry.names()? {
            let own = Arc::clone(&registry);
            let recover = move || drop(own.get(&name).inspect_err(|it| tracing::error!("{it}")));
            // A test that steps the queue itself wants nothing to happen behind its back.
            if registry.options.runs_queue { registry.spawn(recover)? } else { recover() }
        }
        if registry.options.runs_queue {
            let own = Arc::downgrade(&registry);
            registry.spawn(move || reopen_closed(&own))?;
        }
        Ok(registry)
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let thread = thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn(work);
        thread.map(drop).at(self.home.root())
    }

    pub(crate) fn names(&self) -> Result<Vec<Name>, Error> {
        let stores = self.home.stores();
        let listed = stores.exists().then(|| fs::read_dir(&stores)).transpose().at(&stores)?;
        let files = listed.into_iter().flatten().flatten().map(|file| file.file_name());
        let mut names: Vec<Name> =
            files.filter_map(|file| file.to_str()?.strip_suffix(".git")?.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// The repository, which is loaded from its log again if its writer has given up.
    pub(crate) fn get(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        // Or asking for names that do not exist would make a slot for each.
        let known = self.slots.lock().get(name).cloned();
        let slot = known.map_or_else(|| self.require_store(name).map(|()| self.slot(name)), Ok)?;
        let mut slot = slot.lock();
        self.require_running()?;
        if let Some(repo) = slot.as_ref() {
            if repo.require_own_store().is_ok() && repo.is_open() {
                return Ok(Arc::clone(repo));
            }
            repo.close();
        }
        self.require_store(name).inspect_err(|_| *slot = None)?;
        let repo = Repo::open(self, name).map_err(|error| {
            ErrorKind::Failed.error(format!("cannot open the repository `{name}`: {error}"))
        })?;
        Ok(Arc::clone(slot.insert(repo)))
    }

    /// The repository, if that takes no replay.
    pub(crate) fn get_if_open(&self, name: &Name) -> Option<Arc<Repo>> {
        let slot = self.slots.lock().get(name).cloned()?;
        slot.try_lock()?.clone()
    }

    fn slot(&self, name: &Name) -> Slot {
        Arc::clone(self.slots.lock().entry(name.clone()).or_default())
    }

    fn require_store(&self, name: &Name) -> Result<(), Error> {
        if self.home.store(name).exists() {
            return Ok(());
        }
        let names: Vec<String> = self.names()?.iter().map(ToString::to_string).collect();
        let others = match names.as_slice() {
            [] => String::new(),
            names => format!(", only {}", names.join(", ")),
        };
        let message = format!("there is no repository `{name}`{others}; `lonca init` makes one");
        Err(ErrorKind::NotFound.error(message))
    }

    /// The key for a repository that is about to be created.
    pub(crate) fn new_signer(&self, name: &Name) -> Result<DaemonSigner, Error> {
        let _one_at_a_time = self.slots.lock();
        self.require_running()?;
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

        let scratch = tempfile::tempdir_in(self.home.scratch()?).at(self.home.root())?;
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
        self.while_closed(name, |_| {
            if self.home.store(name).exists() {
                return Err(ErrorKind::Taken.error(format!("`{name}` has just been made")));
            }
            // What was remembered of an earlier repository of this name is not about this one.
            remove(&self.home.anchor(name)).at(&self.home.anchor(name))?;
            self.install(name, &path).map(|()| receipt)
        })
    }

    /// Makes a store that was built elsewhere durable, and renames it into place.
    pub(crate) fn install(&self, name: &Name, built: &Path) -> Result<(), Error> {
        for file in walkdir::WalkDir::new(built).into_iter().flatten() {
            sync(file.path())?;
        }
        let target = self.home.store(name);
        create_private_folder(&self.home.stores())?;
        fs::rename(built, &target).at(&target)?;
        sync(&self.home.stores())
    }

    /// Does `work` while nothing else touches the repository, whose clients try again afterwards. It is
    /// given the repository as it was last open.
    pub(crate) fn while_closed<T>(
        &self,
        name: &Name,
        work: impl FnOnce(Option<&Repo>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let slot = self.slot(name);
        let slot = slot.lock();
        self.require_running()?;
        slot.iter().for_each(|repo| repo.close());
        work(slot.as_deref())
    }

    pub(crate) fn require_running(&self) -> Result<(), Error> {
        if self.is_stopped.load(Ordering::SeqCst) {
            return Err(ErrorKind::Unavailable.error("the daemon is stopping"));
        }
        Ok(())
    }

    /// Lets every writer finish.
    pub(crate) fn close(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let slots: Vec<Slot> = self.slots.lock().values().cloned().collect();
        // The writers go first, or a queue would park a change for the failure of its parser.
        for slot in &slots {
            slot.lock().iter().for_each(|repo| repo.stop_writer());
        }
        self.parsers.iter().for_each(|pool| pool.close());
        for slot in &slots {
            let mut slot = slot.lock();
            slot.take().inspect(|repo| repo.close());
        }
    }
}

/// Opens each repository again whose writer has failed, so that its queue goes on though nobody asks.
fn reopen_closed(registry: &Weak<Registry>) {
    loop {
        thread::sleep(REOPEN_INTERVAL);
        let Some(registry) = registry.upgrade().filter(|it| it.require_running().is_ok()) else {
            return;
        };
        let is_closed =
            |slot: &Slot| slot.try_lock().is_some_and(|it| it.iter().any(|it| !it.is_open()));
        let slots = registry.slots.lock().clone();
        for (name, _) in slots.iter().filter(|(_, slot)| is_closed(slot)) {
            match registry.get(name) {
                Ok(_) => tracing::info!("{name} is open again"),
                Err(error) => tracing::error!("{error}"),
            }
        }
    }
}
