//! What is done for a repository by the clock.

use std::time::Duration;

use crate::repo::{Repo, lease_renewal};

const INTERVAL: Duration = Duration::from_secs(1);

/// Works until the repository closes.
pub(crate) fn run(repo: &Repo) {
    while repo.sleep(INTERVAL) {
        lease_renewal::note_alive(repo);
        // The writer reports its own failures, and the loop then ends.
        let _ = repo.inspect();
    }
}
