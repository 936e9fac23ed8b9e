//! How a daemon runs its repositories.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{Clock, Faults, SystemClock};
use crate::transport::Peers;

/// What a daemon that is embedded in a test may do differently.
#[derive(Clone)]
pub struct Options {
    /// The source of time.
    pub clock: Arc<dyn Clock>,
    /// Whether changes land by themselves, or only on [`step_queue`](super::Repo::step_queue).
    pub runs_queue: bool,
    /// The `lonca` program. Without it, no sandbox can be given a network.
    pub program: Option<PathBuf>,
    /// Who may connect.
    pub peers: Peers,
    /// What goes wrong, in a simulation.
    pub faults: Faults,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Arc::new(SystemClock::default()),
            runs_queue: true,
            program: None,
            peers: Peers::Owner,
            faults: Faults::default(),
        }
    }
}
