//! The time that entries are given.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime};

use lonca_core::Millis;
use parking_lot::Mutex;

/// The two clocks of a machine.
pub trait Clock: Send + Sync {
    /// The time since 1970, which may jump either way.
    fn wall(&self) -> Millis;
    /// The time since some start, which never jumps.
    fn monotonic(&self) -> Millis;
}

/// The machine's own clocks.
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn wall(&self) -> Millis {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
    }

    fn monotonic(&self) -> Millis {
        self.0.elapsed().into()
    }
}

/// Clocks that move only when told to.
#[derive(Default)]
pub struct ManualClock {
    wall_ms: AtomicU64,
    monotonic_ms: AtomicU64,
}

impl ManualClock {
    /// Lets time pass.
    pub fn advance(&self, by: Millis) {
        self.set_wall(self.wall() + by);
        self.monotonic_ms.store((self.monotonic() + by).get(), Ordering::SeqCst);
    }

    /// Makes the wall clock jump, while no time passes.
    pub fn set_wall(&self, to: Millis) {
        self.wall_ms.store(to.get(), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn wall(&self) -> Millis {
        Millis::new(self.wall_ms.load(Ordering::SeqCst))
    }

    fn monotonic(&self) -> Millis {
        Millis::new(self.monotonic_ms.load(Ordering::SeqCst))
    }
}

/// One log's time: the later of the wall clock and its last time plus the monotonic time since.
/// It never goes back, and a wall clock that jumps ahead and back does not stop leases expiring.
pub(crate) struct Timeline {
    clock: Arc<dyn Clock>,
    /// A time that was given out, and the monotonic clock at that moment.
    anchor: Mutex<(Millis, Millis)>,
}

impl Timeline {
    pub(crate) fn new(clock: Arc<dyn Clock>, last_entry_ms: Millis) -> Self {
        Self { anchor: Mutex::new((last_entry_ms, clock.monotonic())), clock }
    }

    pub(crate) fn now(&self) -> Millis {
        let mut anchor = self.anchor.lock();
        let monotonic = self.clock.monotonic();
        let now = self.clock.wall().max(anchor.0 + monotonic.since(anchor.1));
        *anchor = (now, monotonic);
        now
    }
}
