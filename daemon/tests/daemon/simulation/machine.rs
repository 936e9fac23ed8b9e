//! What happens to the daemon at each point of a write, and the order in which requests reach it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use lonca_daemon::{Error, ErrorKind, Faults, Point};

use super::disk::Disk;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Mishap {
    /// This step does not happen, nor any other until the restart.
    Crash,
    /// This one step fails.
    FailedWrite,
    /// It fails, and so do the next few that write.
    FullDisk,
}

#[derive(Default)]
pub struct Conditions {
    /// What is to happen, where, and how often that point is passed first.
    pub planned: Option<(Mishap, Point, u32)>,
    pub happened: Vec<(Mishap, Point)>,
    pub is_dead: bool,
    pub disk: Disk,
    writes_to_fail: u32,
    /// Whether the writer is kept from its inbox, so that a seed decides what shares a commit.
    is_holding: bool,
    arrivals: usize,
}

#[derive(Default)]
pub struct Machine {
    conditions: Mutex<Conditions>,
    changed: Condvar,
}

impl Machine {
    pub fn faults(self: &Arc<Self>) -> Faults {
        let machine = Arc::clone(self);
        Faults::new(move |point| machine.pass(point))
    }

    pub fn conditions(&self) -> MutexGuard<'_, Conditions> {
        self.conditions.lock().unwrap()
    }

    /// Starts each client when the one before it waits for the writer, and then lets the writer go.
    pub fn together<T: Send>(&self, clients: Vec<impl FnOnce() -> T + Send>) -> Vec<T> {
        self.conditions().is_holding = true;
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for client in clients {
                let before = self.conditions().arrivals;
                threads.push(scope.spawn(|| (client(), self.arrive()).0));
                drop(self.changed.wait_while(self.conditions(), |it| it.arrivals == before));
            }
            self.conditions().is_holding = false;
            self.changed.notify_all();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    fn arrive(&self) {
        self.conditions().arrivals += 1;
        self.changed.notify_all();
    }

    fn pass(&self, point: Point) -> Result<(), Error> {
        match point {
            Point::Wait => self.arrive(),
            Point::Take => drop(self.changed.wait_while(self.conditions(), |it| it.is_holding)),
            _ if self.conditions().fails(point) => {
                return Err(ErrorKind::Failed.error(format!("simulated, at {point:?}")));
            }
            // The index is synced next.
            Point::Snapshot => self.conditions().disk.sync_index(),
            // Between two of these, the daemon writes each file once at most.
            Point::Anchor | Point::Replay => self.conditions().disk.look(),
            _ => {}
        }
        Ok(())
    }
}

impl Conditions {
    fn fails(&mut self, point: Point) -> bool {
        use Point::{Answer, Decide, Merge, Publish, Sign};
        if self.is_dead {
            return true;
        }
        if self.writes_to_fail > 0 && !matches!(point, Decide | Sign | Publish | Answer | Merge) {
            self.writes_to_fail -= 1;
            return true;
        }
        match &mut self.planned {
            Some((mishap, place, 0)) if *place == point => {
                self.is_dead = *mishap == Mishap::Crash;
                self.writes_to_fail = if *mishap == Mishap::FullDisk { 4 } else { 0 };
                self.happened.push((*mishap, point));
                self.planned = None;
                return true;
            }
            Some((_, place, passes)) if *place == point => *passes -= 1,
            _ => {}
        }
        false
    }
}
