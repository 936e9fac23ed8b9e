//! The real daemon with many clients, a clock that jumps, and a mishap at every step of a write.
//!
//! `LONCA_SEEDS=7..8` runs one seed again, and `LONCA_SEEDS=0..10000` many.

mod machine;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::catch_unwind;
use std::sync::Arc;

use fastrand::Rng;
use lonca_core::{Millis, Op, Record, Token};
use lonca_daemon::protocol::Receipt;
use lonca_daemon::{Clock, ErrorKind, Point};
use lonca_scenarios::{Scenario, World};
use lonca_store::{KEPT_PREFIXES, LOG_REF, kept_objects};
use strum::VariantArray;

use machine::{Machine, Mishap};
use requests::{CAST, Request};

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
    let mut counts = BTreeMap::<_, u32>::new();
    std::thread::scope(|scope| {
        let share = |first| seeds.clone().skip(first).step_by(THREADS).flat_map(run);
        let threads: [_; THREADS] =
            std::array::from_fn(|first| scope.spawn(move || share(first).collect::<Vec<_>>()));
        for mishap in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
            *counts.entry(mishap).or_default() += 1;
        }
    });
    println!("{} mishaps: {counts:?}", counts.values().sum::<u32>());
    if seeds.count() >= 300 {
        assert_eq!(counts.len(), Mishap::VARIANTS.len() * points().len(), "{counts:?}");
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
    /// The anchor as it once was. It is never synced, so a crash may bring that back.
    old_anchor: Vec<u8>,
}

impl Simulation {
    /// Returns the mishaps that happened.
    fn run(seed: u64) -> Vec<(Mishap, Point)> {
        let machine = Arc::<Machine>::default();
        let cast: Scenario = toml::from_str(CAST).unwrap();
        let mut it = Self {
            world: cast.set_up_with(machine.faults()).unwrap(),
            machine,
            random: Rng::with_seed(seed),
            unanswered: Vec::new(),
            answered: Vec::new(),
            refused: BTreeSet::new(),
            old_anchor: Vec::new(),
        };
        for _ in 0..ROUNDS {
            it.round();
        }
        it.machine.conditions().planned = None;
        while !it.unanswered.is_empty() {
            it.send(false);
            it.recover();
        }
        it.check();
        it.machine.conditions().happened.clone()
    }

    fn round(&mut self) {
        for _ in self.unanswered.len()..self.random.usize(1..=CLIENTS_MAX) {
            self.unanswered.push(Request::any(&self.world, &mut self.random));
        }
        // The retries of all rounds together stay within the time for which request ids are kept.
        let clock = self.world.clock();
        clock.advance(Millis::new(self.random.u64(..10_000)));
        match self.random.u8(..4) {
            0 => clock.set_wall(clock.wall() + Millis::new(self.random.u64(..50_000))),
            1 => clock.set_wall(clock.wall().since(Millis::minutes(self.random.u32(..600)))),
            _ => {}
        }
        self.plan(|point| !matches!(point, Point::Replay | Point::Repair));
        let steps_queue = self.random.bool();
        self.send(steps_queue);
        if self.random.u8(..4) == 0 && !self.machine.conditions().is_dead {
            self.world.restart().unwrap();
        }
        if self.random.bool() {
            self.plan(|point| matches!(point, Point::Replay | Point::Repair));
        }
        self.recover();
        if self.random.bool() {
            self.old_anchor =
                fs::read(self.world.home().anchor(self.world.name())).unwrap_or_default();
        }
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
            None => repo.step_queue(),
        };
        let askers = requests.iter().map(Some).chain(steps_queue.then_some(None));
        let answers = self.machine.together(askers.map(|asker| move || client(asker)).collect());
        self.answered.extend(answers.iter().flatten().flatten().cloned());
        for (request, answer) in requests.into_iter().zip(answers) {
            match answer.map_err(|error| error.kind) {
                Ok(_) => {}
                Err(ErrorKind::Failed | ErrorKind::Unavailable) => self.unanswered.push(request),
                // It was signed before the daemon's key changed, or names a key that is gone.
                Err(ErrorKind::NoCredential | ErrorKind::Invalid) => {
                    self.refused.insert(request.submit.request);
                }
                Err(other) => panic!("{other:?}"),
            }
        }
    }

    /// Goes on until the repository is open, restarting after each crash.
    fn recover(&mut self) {
        let mut has_restarted = false;
        for _ in 0..20 {
            if self.machine.conditions().is_dead {
                self.world.audit().unwrap();
                self.restart_after_crash();
                has_restarted = true;
            } else if self.world.repo().is_ok() && !self.machine.conditions().is_dead {
                return if has_restarted {
                    self.check()
                };
            }
        }
        panic!("the repository stays closed: {:?}", self.world.repo().err());
    }

    /// What was not synced may be lost, and a lock may be left behind.
    fn restart_after_crash(&mut self) {
        let (name, random, machine) = (self.world.name().clone(), &mut self.random, &self.machine);
        let crash = |home: &lonca_daemon::Home| {
            if random.bool() {
                fs::write(home.anchor(&name), &self.old_anchor).unwrap();
            }
            if random.bool() {
                let index = fs::File::options().write(true).open(home.index(&name)).unwrap();
                index.set_len(random.u64(..=index.metadata().unwrap().len())).unwrap();
            }
            let locked = random.choice([LOG_REF, "refs/heads/main", "packed-refs"]).unwrap();
            fs::write(home.store(&name).join(format!("{locked}.lock")), "").unwrap();
            machine.conditions().is_dead = false;
        };
        self.world.restart_after(crash).unwrap();
    }

    fn check(&self) {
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
        let kept = records.iter().flat_map(|record| kept_objects(record.entry()));
        let mut refs = store.git().references().unwrap();
        let names = refs.names().map(|name| name.unwrap().to_owned());
        assert_eq!(
            names
                .filter(|name| KEPT_PREFIXES.iter().any(|it| name.starts_with(it)))
                .collect::<BTreeSet<_>>(),
            kept.map(|(name, _)| name).collect(),
        );
        self.world.audit().unwrap();
    }
}
