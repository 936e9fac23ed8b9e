//! Keeps to what `server.toml` asks for, as that changes: the keys for `sshd`, the runners and the replicas.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lonca_core::Name;

use super::{Server, replica, runners};
use crate::base::{Error, ServerSettings};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const STOP_INTERVAL: Duration = Duration::from_millis(20);
const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_mins(1);
/// A chore that has lasted so long did not fail at its start.
const SETTLED: Duration = Duration::from_secs(3);

/// Something that is kept going for one repository.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    /// Its place in the list, and its command.
    Runner(usize, String),
    Replica(String),
}

/// One chore's thread, from the inside.
pub(super) struct Duty {
    pub(super) server: Arc<Server>,
    pub(super) repo: Name,
    /// What its problem is listed under. The command is not shown, since it may hold a password.
    title: String,
    is_over: AtomicBool,
}

/// Works until the daemon stops.
pub(super) fn run(server: &Arc<Server>) {
    let (registry, mut duties) = (&server.registry, BTreeMap::new());
    while registry.require_running().is_ok() {
        // A file that is half edited stops nothing, and `lonca server status` names its line.
        if let Ok(settings) = ServerSettings::load(&registry.home) {
            let problem = registry.list_keys(&settings).err();
            for repo in settings.authorized_keys.iter().flat_map(|_| registry.names()).flatten() {
                server.report(&repo, "authorized_keys", problem.as_ref());
            }
            follow(server, &mut duties, settings);
        }
        thread::park_timeout(LOOK_INTERVAL);
    }
    follow(server, &mut duties, ServerSettings::default());
}

type Duties = BTreeMap<(Name, Chore), (Arc<Duty>, JoinHandle<()>)>;

fn follow(server: &Arc<Server>, duties: &mut Duties, settings: ServerSettings) {
    let mut wanted = Vec::new();
    for (repo, it) in settings.repos {
        let runners = it.runners.into_iter().zip(1..).map(|(it, place)| Chore::Runner(place, it));
        wanted.extend(runners.chain(it.replica.map(Chore::Replica)).map(|it| (repo.clone(), it)));
    }
    let over: Vec<_> = duties.extract_if(.., |key, _| !wanted.contains(key)).collect();
    over.iter().for_each(|(_, (duty, _))| duty.is_over.store(true, Ordering::SeqCst));
    over.into_iter().for_each(|(_, (_, thread))| drop(thread.join()));
    for key in wanted.into_iter().filter(|key| !duties.contains_key(key)).collect::<Vec<_>>() {
        let (repo, chore) = key.clone();
        let title = match chore {
            Chore::Runner(place, _) => format!("runner {place}"),
            Chore::Replica(_) => "replica".to_owned(),
        };
        let duty =
            Arc::new(Duty { server: Arc::clone(server), repo, title, is_over: false.into() });
        let own = Arc::clone(&duty);
        // Without a thread, it is tried again at the next look.
        let thread = thread::Builder::new().spawn(move || own.keep_going(&chore));
        duties.extend(thread.ok().map(|thread| (key, (duty, thread))));
    }
}

impl Duty {
    /// Starts the chore again whenever it ends, and less often while it keeps failing at once.
    fn keep_going(&self, chore: &Chore) {
        let mut pause = PAUSE_MIN;
        while !self.is_over() {
            let started = Instant::now();
            let ended = match chore {
                Chore::Runner(_, command) => runners::serve(self, command),
                Chore::Replica(url) => replica::follow(self, url),
            };
            self.report(ended.err().as_ref());
            pause = if started.elapsed() > SETTLED { PAUSE_MIN } else { PAUSE_MAX.min(pause * 2) };
            let (until, keys) = (Instant::now() + pause, self.keys());
            // A runner may have failed only because its key was not enrolled yet.
            self.wait_while(|| Instant::now() < until && self.keys() == keys);
        }
        self.report(None);
    }

    fn keys(&self) -> Option<usize> {
        let repo = self.server.registry.get_if_open(&self.repo)?;
        Some(repo.view().state.authorized_keys().len())
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    pub(super) fn report(&self, problem: Option<&Error>) {
        self.server.report(&self.repo, &self.title, problem);
    }

    pub(super) fn wait_while(&self, mut goes_on: impl FnMut() -> bool) {
        while !self.is_over() && goes_on() {
            thread::sleep(STOP_INTERVAL);
        }
    }
}

impl Server {
    fn report(&self, repo: &Name, title: &str, problem: Option<&Error>) {
        let mut upkeep = self.registry.upkeep.lock();
        let problems = &mut upkeep.entry(repo.clone()).or_default().problems;
        let old = problems.remove(title);
        if let Some(Error { message, .. }) = problem {
            if old.as_ref() != Some(message) {
                tracing::warn!("{repo}, {title}: {message}");
            }
            problems.insert(title.to_owned(), message.clone());
        }
    }
}
