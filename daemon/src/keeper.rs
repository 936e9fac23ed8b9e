//! What is done for a repository by the clock.

use std::path::Path;
use std::time::Duration;

use crate::{Repo, presence};

const INTERVAL: Duration = Duration::from_secs(1);

/// Works until the repository closes.
pub(crate) fn run(repo: &Repo, alive: &Path) {
    while repo.wait_until(INTERVAL, |_, _| false).is_ok() {
        presence::note_alive(repo, alive);
    }
}
