//! The slots on the daemon's own machine. Each is a thread, which starts when it is first needed.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::State;
use lonca_store::Store;

use super::checker::{Checker, Machine};
use super::slots::{Ending, Holder, Seat, Slots};
use crate::base::{AtPath, Error, unless_panic};
use crate::protocol::Order;

/// The folder, among a repository's checks, of every slot but the first.
pub(crate) const FURTHER_SLOTS: &str = "slots";

pub(crate) struct OwnSlots {
    machine: Machine,
    threads: Vec<JoinHandle<()>>,
}

impl OwnSlots {
    pub(crate) fn new(machine: Machine) -> Self {
        Self { machine, threads: Vec::new() }
    }

    /// How many the policy asks for. A run of the daemon's is of no use where a runner must sign.
    pub(crate) fn wanted(state: &State) -> u8 {
        let verification = &state.policy().config_v2().verification;
        if verification.require_runner { 0 } else { verification.slots }
    }

    pub(crate) fn follow(&mut self, slots: &Arc<Slots>, state: &State) -> Result<(), Error> {
        let (count, Machine { home, repo, .. }) = (Self::wanted(state), &self.machine);
        slots.limit_own(count);
        for number in (0..count).skip(self.threads.len()) {
            let folder = match number {
                0 => home.checks(repo),
                _ => home.checks(repo).join(FURTHER_SLOTS).join(number.to_string()),
            };
            let (seat, machine) = (slots.join(Holder::Own(number)), self.machine.clone());
            let thread = thread::Builder::new()
                .spawn(move || serve(&seat, &machine, Checker::new(machine.clone(), folder)));
            self.threads.push(thread.at(home.root())?);
        }
        Ok(())
    }

    /// Waits until they have ended, which they do once the slots are closed.
    pub(crate) fn join(&mut self) {
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn serve(seat: &Seat, Machine { home, repo, .. }: &Machine, mut checker: Checker) {
    while let Some(order) = seat.next(Duration::MAX) {
        let done = unless_panic(|| match (&order, seat.running()) {
            (Order::Check { setting, job }, Some(running)) => {
                let store = Store::open(&home.store(repo))?;
                checker.check(&store, setting, job, &running.progress).map(Some)
            }
            (Order::KeepCaches { setting }, _) => {
                checker.keep_caches(setting);
                Ok(None)
            }
            _ => Ok(None),
        });
        match (order, done) {
            (_, Ok(Some(outcome))) => seat.finish(Ending::Done(outcome.into())),
            (Order::Check { .. }, Err(error)) => seat.finish(Ending::Failed(error)),
            _ => {}
        }
    }
}
