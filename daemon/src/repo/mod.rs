//! One open repository: the way to its writer, and the durable state that readers see.

pub(crate) mod admitted;
pub(crate) mod backup;
pub(crate) mod history;
pub(crate) mod lease_renewal;
mod options;
mod purge;
mod queue;
pub(crate) mod registry;
mod repack;
mod ticker;
pub(crate) mod writer;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::{Check, Name, ObjectId, Record, Seq, State, THREAD_STACK_BYTES, fold_record};
use lonca_store::Store;
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard};

pub use self::options::Options;
use self::queue::Queue;
use self::registry::Registry;
pub use self::writer::Submission;
use self::writer::{Message, Writer};
use crate::base::claim::Claim;
use crate::base::clock::Timeline;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind, Faults, Point, unless_panic};
use crate::checks::{Machine, Running, Slots};
use crate::protocol::{QueueStatus, Receipt, Tests};
use crate::sandbox::parsers::ParserPool;
use crate::storage::event_buffer::EventBuffer;
use crate::storage::index::{self, Index};
use crate::storage::keyring::Keyring;
use crate::storage::usage::Usage;
use crate::storage::{anchor, recovery, snapshot};

const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(1);

/// An open repository.
pub struct Repo {
    name: Name,
    /// The store's folder, which no other daemon opens meanwhile.
    claim: Claim,
    parsers: Option<Arc<ParserPool>>,
    alive: PathBuf,
    /// Why a redaction could not be finished when it was opened.
    pub(crate) purge_failure: Option<Error>,
    pub(crate) usage: Usage,
    pub(crate) keyring: Keyring,
    pub(crate) index: Index,
    /// Read-locked while objects come in, so that none does during a purge.
    intake: RwLock<()>,
    pub(crate) timeline: Timeline,
    pub(crate) faults: Faults,
    pub(crate) slots: Arc<Slots>,
    /// The job that the queue waits for.
    shown: Mutex<Option<Arc<Running>>>,
    inbox: Sender<Message>,
    published: Mutex<Published>,
    changed: Condvar,
    /// For those who need not wake at every entry.
    closed: Condvar,
    /// Locked while checks run. The writer never asks for it.
    queue: Mutex<Queue>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Published {
    view: Arc<View>,
    event_buffer: EventBuffer,
    queue: QueueStatus,
    /// How many tests each check reported in the last run on trunk by itself.
    reported: BTreeMap<Check, u64>,
    is_open: bool,
}

/// A state whose log is on the disk.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) state: State,
    /// The log's commit that ends with the state's last entry.
    pub(crate) log: ObjectId,
    /// The commit of the state's policy.
    pub(crate) policy: ObjectId,
}

impl Repo {
    pub(crate) fn open(registry: &Registry, name: &Name) -> Result<Arc<Self>, Error> {
        let Registry { home, options, parsers, .. } = registry;
        let path = home.store(name);
        let claim = File::open(&path).and_then(|it| Claim::take(it, &path, || true)).at(&path)?;
        let claim = claim.ok_or(ErrorKind::Taken.error("another daemon has its store open"))?;
        recovery::clear_ref_locks(&path)?;
        let store = open_store(&path, parsers)?;
        let keyring = Keyring::open(home, name);
        home.alive(name).parent().map(create_private_folder).transpose()?;
        let anchor = anchor::read(&home.anchor(name));
        let index = Index::open(home.index(name))?;
        let saved = snapshot::load(&home.snapshot(name), &keyring.any()?)
            .filter(|saved| index.holds(saved.tally.ledger.state.next_seq(), saved.log));
        if saved.is_none() {
            snapshot::discard(&home.snapshot(name))?;
        }
        let mut recovered = recovery::recover(&store, &index, saved, anchor, &options.faults)?;
        keyring.follow(&recovered.tally.ledger.state)?;
        // A full disk must not keep the repository closed for the sake of a redaction.
        let purged = purge::finish(&store, &mut recovered, &home.checks(name), &options.faults);
        let purge_failure =
            purged.inspect_err(|error| tracing::error!("a redaction in {name}: {error}")).err();
        let recovery::Recovered { tally, event_buffer, log, is_cut, .. } = recovered;
        let (inbox, outbox) = mpsc::channel();
        let view = Arc::new(View {
            state: tally.ledger.state.clone(),
            log,
            policy: tally.ledger.policy_commit,
        });
        let repo = Arc::new(Self {
            name: name.clone(),
            claim,
            parsers: parsers.clone(),
            alive: home.alive(name),
            purge_failure,
            usage: Usage::open(home.usage(name)),
            keyring,
            index,
            intake: RwLock::default(),
            timeline: Timeline::new(Arc::clone(&options.clock), view.state.time_ms()),
            faults: options.faults.clone(),
            slots: Arc::default(),
            shown: Mutex::default(),
            inbox,
            published: Mutex::new(Published {
                view,
                event_buffer,
                queue: QueueStatus::default(),
                reported: BTreeMap::new(),
                is_open: true,
            }),
            changed: Condvar::new(),
            closed: Condvar::new(),
            queue: Mutex::new(Queue::new(Machine {
                home: home.clone(),
                repo: name.clone(),
                program: options.program.clone(),
                checkout: None,
                heeds_waiver: true,
            })),
            threads: Mutex::default(),
        });
        let writer = Writer::new(
            Arc::clone(&repo),
            // Another handle, since a purge replaces the packs.
            repo.store()?,
            tally,
            log,
            is_cut,
            (home.snapshot(name), home.anchor(name)),
        );
        repo.spawn(move || writer.run(&outbox))?;
        // Without its key a repository still opens, so that the key can be replaced.
        if repo.keyring.find(repo.view().state.daemon_key()).is_some() {
            let started = lease_renewal::make_up_for_absence(&repo).and_then(|()| repo.inspect());
            started.inspect_err(|_| repo.close())?;
        }
        if options.runs_queue {
            for work in [ticker::run, repack::run, queue::run] {
                let own = Arc::clone(&repo);
                repo.spawn(move || own.supervise(work))?;
            }
        }
        Ok(repo)
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let thread = thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn(work);
        let thread = thread.inspect_err(|_| self.close()).at(self.path())?;
        self.threads.lock().push(thread);
        Ok(())
    }

    /// Runs `work` until the repository closes, and starts it again after a panic.
    fn supervise(&self, work: fn(&Self)) {
        let run = || {
            work(self);
            Ok(())
        };
        while let Err(error) = unless_panic(run) {
            tracing::error!("a thread of {} starts again: {error}", self.name);
            self.report_queue(|queue| (queue.activity, queue.error) = (None, Some(error.message)));
            if !self.sleep(PAUSE_AFTER_PANIC) {
                return;
            }
        }
    }

    /// Hands a request to the writer, and waits until its entry is durable. No credential is
    /// checked here but a human's signature: that is for whoever accepts the request.
    pub fn submit(&self, submission: Submission) -> Result<Receipt, Error> {
        self.ask_writer(|reply| Message::Submit(Box::new(submission), reply))
    }

    /// Has the writer look whether somebody else has moved a ref, as it does before each write.
    pub fn inspect(&self) -> Result<(), Error> {
        self.ask_writer(Message::Inspect)
    }

    fn ask_writer<T>(
        &self,
        message: impl FnOnce(Sender<Result<T, Error>>) -> Message,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.inbox.send(message(reply)).map_err(|_| closed())?;
        self.faults.announce(Point::Wait);
        answer.recv().map_err(|_| closed())?
    }

    /// Runs the queue until it makes an entry, or has nothing to do.
    pub fn step_queue(&self) -> Result<Option<Receipt>, Error> {
        self.queue().step(self)
    }

    /// The same, but with nothing to land it checks a change that waits for a human.
    pub fn work_once(&self) -> Result<Option<Receipt>, Error> {
        self.step_queue()?.map_or_else(|| self.queue().check_early(self), |entry| Ok(Some(entry)))
    }

    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock()
    }

    pub(crate) fn queue_status(&self) -> QueueStatus {
        let published = self.published();
        let red_trunk = published.queue.red_trunk.filter(|it| *it == published.view.state.trunk());
        QueueStatus { red_trunk, ..published.queue.clone() }
    }

    /// Shows readers what the queue is doing.
    pub(crate) fn report_queue(&self, update: impl FnOnce(&mut QueueStatus)) {
        update(&mut self.published().queue);
        self.changed.notify_all();
    }

    pub(crate) fn show_running(&self, running: Option<Arc<Running>>) {
        *self.shown.lock() = running;
    }

    /// What the check that the queue waits for has printed so far.
    pub(crate) fn running_output(&self) -> String {
        self.shown.lock().as_ref().map(|it| it.progress.text()).unwrap_or_default()
    }

    pub(crate) fn report_tests(&self, reported: BTreeMap<Check, u64>) {
        self.published().reported = reported;
    }

    pub(crate) fn tests(&self) -> Tests {
        let published = self.published();
        let state = &published.view.state;
        let (flaky, quarantine) =
            (state.flaky_tests().iter().cloned().collect(), state.quarantine().clone());
        Tests { flaky, quarantine, reported: published.reported.clone() }
    }

    /// A copy of the durable state.
    pub fn state(&self) -> State {
        self.view().state.clone()
    }

    /// Opens the store. libgit2's handles cannot be shared between threads.
    pub fn store(&self) -> Result<Store, Error> {
        self.require_own_store()?;
        open_store(self.path(), &self.parsers)
    }

    /// Closes if its store has been deleted, or another has been put in that one's place.
    pub(crate) fn require_own_store(&self) -> Result<(), Error> {
        if self.claim.place.holds() {
            return Ok(());
        }
        self.mark_closed();
        Err(ErrorKind::Unavailable
            .error(format!("{} was deleted or replaced", self.path().display())))
    }

    /// Lets objects come in for as long as the guard lives.
    pub(crate) fn open_intake(&self) -> Result<RwLockReadGuard<'_, ()>, Error> {
        Some(self.intake.read()).filter(|_| self.is_open()).ok_or_else(closed)
    }

    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) fn path(&self) -> &Path {
        self.claim.place.path()
    }

    pub(crate) fn view(&self) -> Arc<View> {
        Arc::clone(&self.published().view)
    }

    /// One record of the durable log.
    pub(crate) fn record(&self, seq: Seq) -> Result<Record, Error> {
        let (end, store) = (self.view().state.next_seq(), self.store()?);
        let rows = self.index.rows(seq..seq.next().min(end));
        let record = index::records(&store, rows, |_| true).next().transpose()?;
        record.ok_or_else(|| {
            let last = end.get().saturating_sub(1);
            ErrorKind::NotFound.error(format!("there is no entry {seq}; the last one is {last}"))
        })
    }

    /// Waits until `is_ready` holds, or `patience` is over. Fails if the repository closes.
    pub(crate) fn wait_until(
        &self,
        patience: Duration,
        is_ready: impl Fn(&State, &QueueStatus) -> bool,
    ) -> Result<Arc<View>, Error> {
        let waits = |it: &mut Published| it.is_open && !is_ready(&it.view.state, &it.queue);
        let mut published = self.published();
        self.changed.wait_while_for(&mut published, waits, patience);
        published.is_open.then(|| Arc::clone(&published.view)).ok_or_else(closed)
    }

    /// Waits for `time`, and returns false as soon as the repository closes.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        let mut published = self.published();
        self.closed.wait_while_for(&mut published, |it| it.is_open, time);
        published.is_open
    }

    /// Shows readers what has become durable. The state is copied only if one still holds it.
    pub(crate) fn publish(&self, records: &[Record], log: ObjectId, policy: ObjectId) {
        let Published { view, event_buffer, queue, .. } = &mut *self.published();
        let view = Arc::make_mut(view);
        let policy_before = view.state.policy_seq();
        for record in records {
            event_buffer.observe(&view.state, record.entry());
            view.state = fold_record(std::mem::take(&mut view.state), record);
        }
        (view.log, view.policy) = (log, policy);
        queue.red_trunk.take_if(|_| view.state.policy_seq() != policy_before);
        self.changed.notify_all();
    }

    /// Lends out the events, brought up to this moment.
    pub(crate) fn with_event_buffer<T>(
        &self,
        read: impl FnOnce(&mut EventBuffer, &State) -> T,
    ) -> T {
        let Published { view, event_buffer, .. } = &mut *self.published();
        event_buffer.tick(&view.state, self.timeline.now());
        read(event_buffer, &view.state)
    }

    /// Waits for an event after `id`, but no longer than `patience`.
    pub(crate) fn wait_for_event(&self, id: u64, patience: Duration) -> Result<(), Error> {
        let (mut published, now) = (self.published(), self.timeline.now());
        let Published { view, event_buffer, .. } = &mut *published;
        let patience = patience.min(event_buffer.tick(&view.state, now).since(now).into());
        // Any entry may bring the next turn or expiry closer.
        let log = view.log;
        let waits = |it: &mut Published| {
            it.is_open && it.event_buffer.last_id() <= id && it.view.log == log
        };
        self.changed.wait_while_for(&mut published, waits, patience);
        published.is_open.then_some(()).ok_or_else(closed)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.published().is_open
    }

    pub(crate) fn mark_closed(&self) {
        self.published().is_open = false;
        self.closed.notify_all();
        self.changed.notify_all();
    }

    /// Has the writer answer what it has taken, and nothing more.
    pub(crate) fn stop_writer(&self) {
        // It fails only if the writer has gone already.
        let _ = self.inbox.send(Message::Stop);
    }

    /// Stops the writer, and waits until nothing of this repository's touches the store.
    pub(crate) fn close(&self) {
        self.stop_writer();
        let threads = std::mem::take(&mut *self.threads.lock());
        if threads.into_iter().map(JoinHandle::join).filter(Result::is_err).count() > 0 {
            tracing::error!("a thread of {} panicked", self.name);
        }
        self.slots.close();
        self.queue().own_slots.join();
        drop(self.intake.write());
        lease_renewal::note_alive(self);
        self.claim.release();
    }

    fn published(&self) -> MutexGuard<'_, Published> {
        self.published.lock()
    }
}

fn open_store(path: &Path, parsers: &Option<Arc<ParserPool>>) -> Result<Store, Error> {
    Ok(parsers.iter().fold(Store::open(path)?, |store, pool| store.with_parsers(pool.clone())))
}

fn closed() -> Error {
    ErrorKind::Unavailable.error("the repository's writer has stopped; try again")
}
