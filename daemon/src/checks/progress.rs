//! A job while it runs, as both its slot and whoever waits for it see it.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::protocol::JobStep;
use crate::sandbox::process::RunningOutput;

#[derive(Default)]
pub(crate) struct Progress {
    step: Mutex<Option<JobStep>>,
    pub(super) output: RunningOutput,
    /// What a runner has last sent of its own `output`.
    relayed_output: Mutex<String>,
    is_cancelled: AtomicBool,
}

impl Progress {
    pub(crate) fn step(&self) -> Option<JobStep> {
        *self.step.lock()
    }

    /// What the running command has printed.
    pub(crate) fn text(&self) -> String {
        self.output.text() + &self.relayed_output.lock()
    }

    pub(crate) fn report(&self, step: Option<JobStep>, relayed_output: String) {
        *self.step.lock() = step;
        *self.relayed_output.lock() = relayed_output;
    }

    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_wanted(&self) -> bool {
        !self.is_cancelled.load(Ordering::SeqCst)
    }
}
