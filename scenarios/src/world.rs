//! A throw-away daemon with one repository, and the people and agents who talk to it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Format, Genesis, Hash, Millis, Name, ObjectId, Op, Reason, Record, Seq, SessionId, State,
};
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::protocol::{GetChallenge, Receipt};
use lonca_daemon::{Daemon, ErrorKind, Faults, Home, ManualClock, Options, Repo};
use lonca_store::{Store, oid};
use tempfile::TempDir;

use crate::keys::key_of;
use crate::{Expected, Failure};

const START_MS: Millis = Millis::new(1_800_000_000_000);

static LACKS_SANDBOX: LazyLock<bool> = LazyLock::new(|| lonca_daemon::sandbox::probe().is_err());

/// The stage on which steps are performed.
pub struct World {
    pub(crate) client: Client,
    /// `None` only while it restarts. It must stop before its folder goes.
    daemon: Option<Daemon>,
    home: Home,
    options: Options,
    pub(crate) name: Name,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) genesis: Genesis,
    /// The names of the sessions that were asked for.
    pub(crate) sessions: Vec<Name>,
    /// The entry that asked for each worker.
    pub(crate) workers: BTreeMap<Name, Seq>,
    /// The entries of the steps that have a name.
    pub(crate) named: BTreeMap<String, Seq>,
    _folder: TempDir,
}

/// What came of a step, with sessions and entries under their names in the scenario.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// The outcome.
    pub outcome: Expected,
    /// The reasons.
    pub reasons: Vec<String>,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.outcome, self.reasons)
    }
}

impl World {
    pub(crate) fn create(
        founder: &Name,
        texts: &BTreeMap<String, String>,
        (files, format): (PolicyFiles, Format),
        faults: Faults,
    ) -> Result<Self, Failure> {
        let folder = tempfile::tempdir().map_err(|error| ErrorKind::Failed.error(error))?;
        let home = Home::new(folder.path().join("home"), None)?;
        let clock = Arc::new(ManualClock::default());
        clock.set_wall(START_MS);
        let options =
            Options { clock: clock.clone(), runs_queue: false, faults, ..Options::default() };
        let (daemon, mut client) = start(&home, &options)?;
        daemon.start_repositories_at(format);

        let source = folder.path().join("source");
        git2::Repository::init_bare(&source)?;
        let source = Store::open_read_only(&source)?;
        let tree =
            source.write_texts(texts.iter().map(|(path, it)| (path.clone(), it.as_str())))?;
        let trunk = source.write_commit(tree, None, founder.as_str(), START_MS, "Start")?;

        let name: Name = "scenario".parse()?;
        // A scenario's commands are its author's own, so they may run on a machine that has no sandbox.
        if *LACKS_SANDBOX {
            let waiver = home.sandbox_waiver(&name);
            let written = std::fs::create_dir_all(home.checks(&name))
                .and_then(|()| std::fs::write(waiver, ""));
            written.map_err(|error| ErrorKind::Failed.error(error))?;
        }
        let genesis = Genesis {
            name: name.clone(),
            branch: "main".parse()?,
            trunk,
            daemon_key: client.call(&GetChallenge { repo: name.clone(), create: true })?.daemon_key,
            human_key: key_of(founder, true).public()?,
            files,
        };
        let request = client.request(&name, &human(founder), Op::RepoInit(genesis.clone()))?;
        client.upload(pack(&source, trunk)?.as_slice())?;
        client.call(&request)?;
        Ok(Self {
            client,
            daemon: Some(daemon),
            home,
            options,
            name,
            clock,
            genesis,
            sessions: Vec::new(),
            workers: BTreeMap::new(),
            named: BTreeMap::new(),
            _folder: folder,
        })
    }

    /// Stops the daemon and starts another.
    pub fn restart(&mut self) -> Result<(), Failure> {
        self.restart_after(|_| ())
    }

    /// Stops the daemon, lets `meddle` at its home, and starts another.
    pub fn restart_after(&mut self, meddle: impl FnOnce(&Home)) -> Result<(), Failure> {
        self.daemon = None;
        meddle(&self.home);
        let (daemon, client) = start(&self.home, &self.options)?;
        (self.daemon, self.client) = (Some(daemon), client);
        Ok(())
    }

    /// The daemon's home.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The repository's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The repository's store.
    pub fn store_path(&self) -> PathBuf {
        self.home.store(&self.name)
    }

    /// The repository's durable state.
    pub fn state(&self) -> Result<State, Failure> {
        Ok(self.repo()?.state())
    }

    /// The session or the worker that goes by this name, and otherwise a human.
    pub fn identity(&self, who: &Name) -> Identity {
        if self.sessions.contains(who) {
            Identity::Agent { session: session_id(who), token: who.to_string() }
        } else if let Some(&worker) = self.workers.get(who) {
            Identity::Worker { worker, token: who.to_string() }
        } else {
            human(who)
        }
    }

    /// The text of a file on trunk.
    pub fn read_trunk(&self, path: &str) -> Result<Option<String>, Failure> {
        let store = self.scratch_store()?;
        read(&store, store.tree_of(self.state()?.trunk())?, path)
    }

    /// Has the auditor replay the log, with both implementations of the rules.
    pub fn audit(&self) -> Result<(), Failure> {
        let report = lonca_audit::verify(
            &self.store_path(),
            lonca_audit::Expectations { cross_check: true, ..Default::default() },
        )?;
        match report.findings.first() {
            Some(finding) => Err(Failure::Unexpected(format!("the audit fails: {finding}"))),
            None => Ok(()),
        }
    }

    /// The log's records.
    pub fn records(&self) -> Result<Vec<Record>, Failure> {
        let store = self.scratch_store()?;
        Ok(store.records_from(store.log_head()?, Seq::default())?.collect::<Result<_, _>>()?)
    }

    /// The daemon's clocks.
    pub fn clock(&self) -> &ManualClock {
        &self.clock
    }

    /// The repository, as the daemon has it open.
    pub fn repo(&self) -> Result<Arc<Repo>, Failure> {
        let daemon = self.daemon.as_ref().ok_or(ErrorKind::Unavailable.error("no daemon"))?;
        Ok(daemon.repo(&self.name)?)
    }

    /// The store's objects. What is written stays in memory, so it reaches the daemon only by upload.
    pub fn scratch_store(&self) -> Result<Store, Failure> {
        Ok(Store::open_read_only(&self.store_path())?)
    }

    pub(crate) fn entry_named(&self, name: &str) -> Result<Seq, Failure> {
        let missing = || Failure::Invalid(format!("no earlier step has `name = {name:?}`"));
        self.named.get(name).copied().ok_or_else(missing)
    }

    pub(crate) fn answer(&self, receipt: &Receipt) -> Answer {
        let spelled = |reason: &Reason| {
            if let Reason::NotWaiting(seq)
            | Reason::NotFailed(seq)
            | Reason::NotQueued(seq)
            | Reason::WrongCommit(seq)
            | Reason::NotRedactable(seq)
            | Reason::StillWaiting(seq)
            | Reason::TakesBack(seq)
            | Reason::OnTrunk(seq) = reason
                && let Some((name, _)) = self.named.iter().find(|(_, named)| *named == seq)
            {
                return format!("{}:{name}", reason.code());
            }
            if let Reason::NoSuchTask(id) | Reason::TaskExists(id) | Reason::TaskWaits(id) = reason
                && let Some(name) = self.name_of_task(*id)
            {
                return format!("{}:{name}", reason.code());
            }
            if let Reason::NoSuchWorker(seq) = reason
                && let Some((name, _)) = self.workers.iter().find(|(_, it)| *it == seq)
            {
                return format!("{}:{name}", reason.code());
            }
            let rename =
                |text: String, it: &Name| text.replace(&session_id(it).to_string(), it.as_str());
            self.sessions.iter().fold(reason.to_string(), rename)
        };
        let reasons = receipt.decision.reasons.iter().map(spelled).collect();
        Answer { outcome: Expected::Decided(receipt.decision.outcome), reasons }
    }
}

fn start(home: &Home, options: &Options) -> Result<(Daemon, Client), Failure> {
    let daemon = Daemon::start(home.clone(), options.clone())?;
    Ok((daemon, Client::connect(home.socket())?))
}

fn human(name: &Name) -> Identity {
    Identity::Human { name: name.clone(), key: key_of(name, true) }
}

pub(crate) fn session_id(name: &Name) -> SessionId {
    SessionId(Hash::of(name.as_str().as_bytes()).0.first_chunk().copied().unwrap_or_default())
}

pub(crate) fn read(store: &Store, tree: ObjectId, path: &str) -> Result<Option<String>, Failure> {
    let file = store.file_at(tree, &path.parse()?)?;
    let bytes = file.map(|file| store.read_blob(file.id)).transpose()?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// A pack of a commit or a tree, with all its files.
pub fn pack(store: &Store, id: ObjectId) -> Result<Vec<u8>, Failure> {
    let (mut builder, mut bytes) = (store.git().packbuilder()?, git2::Buf::new());
    builder.insert_recursive(oid(id), None)?;
    builder.write_buf(&mut bytes)?;
    Ok(bytes.to_vec())
}
