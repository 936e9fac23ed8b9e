//! The places at which a repository's checks can run: threads of this daemon, and runners. Each
//! takes its orders from a [`Seat`].

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lonca_core::{Name, ObjectId};
use parking_lot::{Condvar, Mutex};

use super::{Outcome, Progress};
use crate::base::Error;
use crate::protocol::{Job, Order, Setting, SlotStatus};

#[derive(Default)]
pub(crate) struct Slots {
    board: Mutex<Board>,
    changed: Condvar,
}

#[derive(Default)]
struct Board {
    slots: BTreeMap<SlotId, Slot>,
    next_id: SlotId,
    /// How many of the daemon's own may be given a job.
    own_max: u8,
    /// Counts the changes, so that a waiter misses none.
    version: u64,
    is_closed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlotId(u64);

/// Where a run was made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) slot: SlotId,
    /// Whether any job had passed there. A machine that lacks a tool fails them all.
    pub(crate) had_passed: bool,
}

/// Which of the free slots a job should get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Warm,
    /// One at which a job has passed.
    Proven,
    /// The same, but never this one.
    ProvenBut(SlotId),
    /// This one, unless it has gone.
    Only(SlotId),
}

/// Who sits in a slot.
#[derive(Clone, strum::Display)]
pub(crate) enum Holder {
    /// The daemon's thread of this number.
    #[strum(to_string = "the daemon's slot {0}")]
    Own(u8),
    #[strum(to_string = "the runner {0}")]
    Runner(Name),
}

struct Slot {
    holder: Holder,
    orders: VecDeque<Order>,
    running: Option<Arc<Running>>,
    /// The job whose files are still in its folder.
    last: Option<Job>,
    is_warm: bool,
    has_passed: bool,
}

/// A job that a slot has been given.
pub(crate) struct Running {
    pub(crate) job: Job,
    pub(crate) progress: Progress,
    ending: Mutex<Option<Ending>>,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Done(Arc<Outcome>),
    /// No other slot would do better.
    Failed(Error),
    /// Its runner has gone, for this cause, and another may take it.
    Lost(String),
}

impl Running {
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.ending.lock().clone()
    }
}

impl Board {
    fn is_usable(&self, slot: &Slot) -> bool {
        !self.is_closed && !matches!(slot.holder, Holder::Own(number) if number >= self.own_max)
    }
}

impl Slots {
    pub(crate) fn join(self: &Arc<Self>, holder: Holder) -> Seat {
        self.update(|board| {
            let (id, orders) = (board.next_id, VecDeque::new());
            board.next_id.0 += 1;
            board.slots.insert(
                id,
                Slot {
                    holder: holder.clone(),
                    orders,
                    running: None,
                    last: None,
                    is_warm: false,
                    has_passed: false,
                },
            );
            Seat { slots: Arc::clone(self), id, holder }
        })
    }

    pub(super) fn limit_own(&self, count: u8) {
        self.board.lock().own_max = count;
    }

    /// Those that can be given a job.
    pub(crate) fn list(&self) -> Vec<SlotStatus> {
        let board = self.board.lock();
        let status = |slot: &Slot| SlotStatus {
            runner: if let Holder::Runner(name) = &slot.holder { Some(name.clone()) } else { None },
            is_busy: slot.running.is_some(),
        };
        board.slots.values().filter(|slot| board.is_usable(slot)).map(status).collect()
    }

    /// Gives `job` to a free slot, if there is one.
    pub(crate) fn start(
        &self,
        job: &Job,
        choice: Choice,
        setting: impl FnOnce() -> Box<Setting>,
    ) -> Option<Arc<Running>> {
        let mut board = self.board.lock();
        let is_there = |id| board.slots.get(&id).is_some_and(|slot| board.is_usable(slot));
        let free = board.slots.iter().filter(|(id, slot)| {
            let fits = match choice {
                Choice::Warm | Choice::Proven => true,
                Choice::ProvenBut(other) => other != **id,
                Choice::Only(only) => only == **id || !is_there(only),
            };
            board.is_usable(slot) && slot.running.is_none() && fits
        });
        let drawbacks = |(_, slot): &(_, &Slot)| {
            let is_second_opinion = matches!(choice, Choice::Proven | Choice::ProvenBut(_));
            let has_had_it = slot.last.as_ref().is_some_and(|last| last.tree == job.tree);
            // A slot whose last tree may yet land goes last, so that it gets to keep those caches.
            let usual = (!slot.is_warm, slot.last.is_some(), slot.has_passed);
            (is_second_opinion && has_had_it, is_second_opinion && !slot.has_passed, usual)
        };
        let id = *free.min_by_key(drawbacks)?.0;
        let slot = board.slots.get_mut(&id)?;
        let (progress, ending) = Default::default();
        slot.orders.push_back(Order::Check { setting: setting(), job: job.clone() });
        slot.last = None;
        self.changed.notify_all();
        Some(Arc::clone(slot.running.insert(Arc::new(Running {
            job: job.clone(),
            progress,
            ending,
        }))))
    }

    /// Has each slot keep its caches whose last job was on one of `trees`.
    pub(crate) fn keep_caches(&self, trees: &[ObjectId], setting: &Setting) {
        self.update(|board| {
            for slot in board.slots.values_mut() {
                if slot.last.take_if(|job| trees.contains(&job.tree)).is_some() {
                    slot.orders.push_back(Order::KeepCaches { setting: setting.clone().into() });
                    slot.is_warm = true;
                }
            }
        });
    }

    /// Sees to it that nothing is kept that was built from today's caches.
    pub(crate) fn distrust_caches(&self) {
        for slot in self.board.lock().slots.values_mut() {
            slot.last.take_if(|job| !job.is_cold);
            slot.running.iter().for_each(|running| running.progress.cancel());
            slot.is_warm = false;
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.board.lock().version
    }

    /// Waits until a slot has come, gone or ended a job since `version`.
    pub(crate) fn wait(&self, version: u64, patience: Duration) {
        self.changed.wait_while_for(&mut self.board.lock(), |it| it.version == version, patience);
    }

    /// Cancels every job, and has every seat end.
    pub(crate) fn close(&self) {
        self.update(|board| {
            board.is_closed = true;
            let running = board.slots.values().filter_map(|slot| slot.running.as_ref());
            running.for_each(|running| running.progress.cancel());
        });
    }

    fn update<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let mut board = self.board.lock();
        board.version += 1;
        self.changed.notify_all();
        change(&mut board)
    }
}

/// One slot, from its holder's side. Dropping it gives up the slot and its job.
pub(crate) struct Seat {
    slots: Arc<Slots>,
    id: SlotId,
    holder: Holder,
}

impl Seat {
    /// The next order, if one comes in time.
    pub(crate) fn next(&self, patience: Duration) -> Option<Order> {
        let mut board = self.slots.board.lock();
        let has_none = |board: &mut Board| {
            !board.is_closed && board.slots.get(&self.id).is_some_and(|it| it.orders.is_empty())
        };
        self.slots.changed.wait_while_for(&mut board, has_none, patience);
        board.slots.get_mut(&self.id)?.orders.pop_front()
    }

    pub(crate) fn is_closed(&self) -> bool {
        let board = self.slots.board.lock();
        board.is_closed || !board.slots.contains_key(&self.id)
    }

    /// The job that it has been given, though it may not have taken that order yet.
    pub(crate) fn running(&self) -> Option<Arc<Running>> {
        self.slots.board.lock().slots.get(&self.id)?.running.clone()
    }

    pub(crate) fn finish(&self, mut ending: Ending) {
        self.slots.update(|board| {
            let slot = board.slots.get_mut(&self.id)?;
            let running = slot.running.take()?;
            if let Ending::Done(outcome) = &mut ending {
                let origin = Origin { slot: self.id, had_passed: slot.has_passed };
                Arc::make_mut(outcome).results.0.iter_mut().for_each(|run| run.origin = origin);
                slot.has_passed |= outcome.results.passed();
                slot.is_warm |= outcome.was_warm;
                slot.last = running.progress.is_wanted().then(|| running.job.clone());
            }
            running.ending.lock().replace(ending)
        });
    }

    /// Gives up the slot, and has its job end so.
    pub(crate) fn leave(&self, ending: Ending) {
        self.slots
            .update(|board| board.slots.remove(&self.id)?.running?.ending.lock().replace(ending));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave(Ending::Lost(format!("{} has died or stopped answering", self.holder)));
    }
}
