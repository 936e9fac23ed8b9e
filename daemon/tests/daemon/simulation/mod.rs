//! The real daemon with many clients, a clock that jumps, and a mishap at every step of a write.
//!
//! `LONCA_SEEDS=7..8` runs one seed again, and `LONCA_SEEDS=0..10000` many.

mod disk;
mod machine;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lonca_core::{
    Millis, Op, Outcome, Phase, Record, Seq, State, THREAD_STACK_BYTES, Token, fold_record,
};
use lonca_daemon::protocol::{Fate, GetChange, Receipt};
use lonca_daemon::{Clock, ErrorKind, Point};
use lonca_scenarios::World;
use lonca_store::{KEPT_PREFIXES, LOG_REF, OUTPUTS, kept_objects, redacted_with};
use strum::VariantArray;

use self::disk::Disk;
use self::machine::{Machine, Mishap};
use self::requests::{Asker, Request, Theme};
use crate::connect;

const ROUNDS: usize = 8;
const CLIENTS_MAX: usize = 6;
/// A run mostly waits for the disk.
const THREADS: usize = 4;

/// The points at which something can go wrong.
fn points() -> Vec<Point> {
    Point::VARIANTS.iter().copied().filter(|it| !matches!(it, Point::Wait | Point::Take)).collect()
}

#[test]
fn no_mishap_loses_an_answered_entry_or_leaves_an_effect_without_its_record() {
    let seeds = std::env::var("LONCA_SEEDS").unwrap_or("0..300".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let run = |seed: u64| {
        let happened = catch_unwind(|| Simulation::run(seed));
        happened.unwrap_or_else(|_| panic!("LONCA_SEEDS={seed}..{} fails", seed + 1))
    };
    let (mut mishaps, mut reached) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, u32>::new());
    let next = Mutex::new(seeds.clone());
    std::thread::scope(|scope| {
        let share = || Vec::from_iter(std::iter::from_fn(|| next.lock().unwrap().next()).map(run));
        let thread = || std::thread::Builder::new().stack_size(THREAD_STACK_BYTES);
        let threads = [(); THREADS].map(|()| thread().spawn_scoped(scope, share).unwrap());
        for (happened, words) in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
            happened.into_iter().for_each(|mishap| *mishaps.entry(mishap).or_default() += 1);
            words.into_iter().for_each(|word| *reached.entry(word).or_default() += 1);
        }
    });
    println!(
        "{} mishaps: {mishaps:?}\nruns that reached: {reached:#?}",
        mishaps.values().sum::<u32>()
    );
    let count = seeds.count();
    // Few seeds get to a purge, so it takes this many for every mishap to strike there too.
    if count >= 3000 {
        assert_eq!(mishaps.len(), Mishap::VARIANTS.len() * points().len(), "{mishaps:?}");
    }
    if count >= 300 {
        let struck = BTreeSet::from_iter(mishaps.keys().map(|(_, point)| *point));
        assert_eq!(Vec::from_iter(struck), points());
        let wanted = ["format.upgrade", "change.integrate", "approve", "redact", "task.end"];
        for word in wanted.map(|op| format!("{op} allow")) {
            assert!(reached.contains_key(&word), "no run has reached {word}");
        }
    }
}

struct Simulation {
    world: World,
    machine: Arc<Machine>,
    random: Rng,
    unanswered: Vec<Request>,
    answered: Vec<Receipt>,
    /// The requests that were told that they got no entry.
    refused: BTreeSet<Token>,
    theme: Theme,
    /// The proposals that have been answered.
    proposals: Vec<Seq>,
}

impl Simulation {
    /// Returns the mishaps that happened, and what its log came to hold.
    fn run(seed: u64) -> (Vec<(Mishap, Point)>, BTreeSet<String>) {
        let (machine, theme) = (Arc::<Machine>::default(), Theme::of(seed));
        let world = theme.scenario().set_up_with(machine.faults()).unwrap();
        machine.conditions().disk = Disk::of(world.home(), world.name());
        let mut it = Self {
            world,
            machine,
            random: Rng::with_seed(seed),
            unanswered: Vec::new(),
            answered: Vec::new(),
            refused: BTreeSet::new(),
            theme,
            proposals: Vec::new(),
        };
        for _ in 0..ROUNDS {
            it.round();
        }
        it.machine.conditions().planned = None;
        while !it.unanswered.is_empty() {
            it.send(false);
            it.recover();
        }
        // It holds every earlier state's log, so that is audited too.
        it.world.audit().unwrap();
        let (records, state) = it.check(false);
        let ops = records
            .iter()
            .map(Record::entry)
            .map(|it| format!("{} {}", it.op.name(), it.decision.outcome));
        let tasks = state.tasks().values().map(|it| it.phase).filter(|it| *it != Phase::Open);
        let happened = it.machine.conditions().happened.clone();
        (happened, ops.chain(tasks.map(|phase| format!("a task that is {phase}"))).collect())
    }

    fn round(&mut self) {
        let (world, clients) = (&self.world, self.random.usize(1..=CLIENTS_MAX));
        let (client, state, proposals) =
            (connect(world), world.state().unwrap(), self.proposals.clone());
        let mut asker =
            Asker { world, client, state, random: &mut self.random, theme: self.theme, proposals };
        for _ in self.unanswered.len()..clients {
            self.unanswered.push(asker.request());
        }
        // The retries of all rounds together stay within the time for which request ids are kept.
        let clock = self.world.clock();
        clock.advance(Millis::new(self.random.u64(..10_000)));
        match self.random.u8(..4) {
            0 => clock.set_wall(clock.wall() + Millis::new(self.random.u64(..50_000))),
            1 => clock.set_wall(clock.wall().since(Millis::minutes(self.random.u32(..600)))),
            _ => {}
        }
        let redacts = self.unanswered.iter().any(|it| matches!(it.submit.op, Op::Redact { .. }));
        match redacts && self.random.bool() {
            true => self.plan(|point| *point == Point::Purge),
            false => {
                self.plan(|point| !matches!(point, Point::Replay | Point::Repair | Point::Purge))
            }
        }
        let steps_queue = self.random.bool();
        self.send(steps_queue);
        if self.random.u8(..4) == 0 && !self.machine.conditions().is_dead {
            self.world.restart().unwrap();
        }
        if self.random.bool() {
            self.plan(|point| matches!(point, Point::Replay | Point::Repair));
        }
        self.recover();
    }

    fn plan(&mut self, fits: impl Fn(&Point) -> bool) {
        let mishap = *self.random.choice(Mishap::VARIANTS).unwrap();
        let point = self.random.choice(points().into_iter().filter(fits).collect::<Vec<_>>());
        let passes = self.random.choice([0, 0, 0, 1, 2]).unwrap();
        self.machine.conditions().planned = Some((mishap, point.unwrap(), passes));
    }

    /// Sends all that has no answer yet, beside a step of the queue.
    fn send(&mut self, steps_queue: bool) {
        let (world, requests) = (&self.world, std::mem::take(&mut self.unanswered));
        let repo = world.repo().unwrap();
        let client = |request: Option<&Request>| match request {
            Some(request) => request.send(world).map(Some),
            None => repo.work_once(),
        };
        let askers = requests.iter().map(Some).chain(steps_queue.then_some(None));
        let answers = self.machine.together(askers.map(|asker| move || client(asker)).collect());
        self.answered.extend(answers.iter().flatten().flatten().cloned());
        for (request, answer) in requests.into_iter().zip(answers) {
            match answer.map_err(|error| error.kind) {
                Ok(receipt) => self.proposals.extend(
                    receipt.map(|it| it.seq).filter(|_| request.submit.op.proposal().is_some()),
                ),
                Err(ErrorKind::Failed | ErrorKind::Unavailable) => self.unanswered.push(request),
                // It was signed before the daemon's key changed, or another request got in first.
                Err(ErrorKind::NoCredential | ErrorKind::Invalid | ErrorKind::Refused) => {
                    self.refused.insert(request.submit.request);
                }
                Err(other) => panic!("{other:?}"),
            }
        }
    }

    /// Goes on until the repository is open, restarting after each crash.
    fn recover(&mut self) {
        // How many mishaps there had been at the last restart.
        let mut restarted = None;
        for _ in 0..20 {
            if self.machine.conditions().is_dead {
                // An audit must also pass on a store as a crash has left it.
                if self.random.u8(..4) == 0 {
                    self.world.audit().unwrap();
                }
                restarted = Some(self.machine.conditions().happened.len());
                self.restart_after_crash();
            } else if self.world.repo().is_ok() && !self.machine.conditions().is_dead {
                let mishaps = self.machine.conditions().happened.len();
                return drop(restarted.map(|before| self.check(before == mishaps)));
            }
        }
        panic!("the repository stays closed: {:?}", self.world.repo().err());
    }

    /// What was not synced may be lost or torn, and a lock or half an object may be left behind.
    fn restart_after_crash(&mut self) {
        let (name, random, machine) = (self.world.name().clone(), &mut self.random, &self.machine);
        let crash = |home: &lonca_daemon::Home| {
            machine.conditions().disk.crash(random);
            fs::write(home.store(&name).join("objects/tmp_obj_torn"), [0x78, 0, 0]).unwrap();
            let locked = random.choice([LOG_REF, "refs/heads/main", "packed-refs"]).unwrap();
            fs::write(home.store(&name).join(format!("{locked}.lock")), "12ab\0\0").unwrap();
            machine.conditions().is_dead = false;
        };
        self.world.restart_after(crash).unwrap();
    }

    /// With `is_purged`, the last start has met no mishap, and so must have finished every redaction.
    fn check(&self, is_purged: bool) -> (Vec<Record>, State) {
        let (records, state) = (self.world.records().unwrap(), self.world.state().unwrap());
        for receipt in &self.answered {
            let logged = records.get(receipt.seq.get() as usize).map(Receipt::from);
            assert_eq!(logged.as_ref(), Some(receipt), "an answered entry is lost");
        }
        let mut done = BTreeSet::new();
        for entry in records.iter().map(Record::entry) {
            assert!(!matches!(entry.op, Op::RefUnmediated { .. }), "a false alarm: {entry:?}");
            if let Some(request) = &entry.request {
                assert!(done.insert(request), "done twice: {entry:?}");
                assert!(!self.refused.contains(request), "done, but told otherwise: {entry:?}");
            }
        }

        let store = self.world.scratch_store().unwrap();
        assert_eq!(state.head(), records.last().unwrap().hash());
        assert_eq!(store.read_ref("refs/heads/main").unwrap(), Some(state.trunk()));
        let mut refs = store.git().references().unwrap();
        let names = refs.names().map(|name| name.unwrap().to_owned());
        let mut names: BTreeSet<_> =
            names.filter(|name| KEPT_PREFIXES.iter().any(|it| name.starts_with(it))).collect();
        let allowed =
            records.iter().map(Record::entry).filter(|it| it.decision.outcome == Outcome::Allow);
        let redacted = allowed
            .filter_map(|it| if let Op::Redact { entry, .. } = it.op { Some(entry) } else { None });
        let redacted: BTreeSet<Seq> = redacted.collect();
        for entry in records.iter().map(Record::entry) {
            for (name, id) in kept_objects(entry) {
                let is_redacted = redacted_with(entry).iter().any(|it| redacted.contains(it))
                    || (redacted.contains(&entry.seq) && name.starts_with(OUTPUTS));
                let is_there = names.remove(&name);
                assert!(is_redacted || (is_there && store.has(id).unwrap()), "{name} is lost");
                assert!(!(is_redacted && is_purged && is_there), "{name} has not been purged");
            }
        }
        assert_eq!(names, BTreeSet::new(), "these have no record");
        self.check_state(&records, &state);
        (records, state)
    }

    /// The caches that a crash tears must change neither the state nor what became of a change.
    fn check_state(&self, records: &[Record], state: &State) {
        let (mut folded, mut closers) = (State::default(), BTreeMap::new());
        for record in records {
            let waited = Vec::from_iter(folded.requests().keys().copied());
            folded = fold_record(folded, record);
            let closed = waited.into_iter().filter(|it| !folded.requests().contains_key(it));
            closers.extend(closed.map(|change| (change, record)));
        }
        assert!(folded == *state, "the state is not the sum of the log");
        let mut client = connect(&self.world);
        for (change, closer) in closers {
            let call = GetChange {
                repo: self.world.name().clone(),
                change,
                wait: false,
                timeout_ms: None,
            };
            let told = client.call(&call).unwrap();
            assert_eq!(told.history.last(), Some(closer));
            let has_landed = state.recent_change(change).is_some();
            assert_eq!(matches!(told.fate, Fate::Landed { .. }), has_landed, "{:?}", told.fate);
        }
    }
}
