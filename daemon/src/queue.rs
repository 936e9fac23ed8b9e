//! The merge queue: takes the changes that may land, merges each onto trunk, and asks to move it.

use std::time::Duration;

use lonca_core::{Actor, Op, Stage, State};

use crate::protocol::Receipt;
use crate::{Error, ErrorKind, Repo, Submission};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Works until the repository closes.
pub(crate) fn run(repo: &Repo) {
    while repo.wait_until(Duration::MAX, has_work).is_ok() {
        if let Err(error) = step(repo) {
            tracing::warn!("the queue of {} failed: {error}", repo.path().display());
            // Closing cuts the pause short, and the loop then ends.
            let _ = repo.wait_until(PAUSE_AFTER_FAILURE, |_| false);
        }
    }
}

fn has_work(state: &State) -> bool {
    state.requests().values().any(|request| request.stage == Stage::Queued)
}

/// Integrates the change that has been queued longest, unless it is withdrawn meanwhile.
pub(crate) fn step(repo: &Repo) -> Result<Option<Receipt>, Error> {
    let state = &repo.view().state;
    let queued = state.requests().iter().filter(|(_, request)| request.stage == Stage::Queued);
    let Some((&change, _)) = queued.min_by_key(|(_, request)| request.since_ms) else {
        return Ok(None);
    };
    let (integration, facts) = repo.store()?.integrate(state, state.trunk(), [change])?;
    let submission = Submission {
        prepared: facts.into(),
        is_current: Box::new(move |state| state.requests().contains_key(&change)),
        ..Submission::new(Actor::Daemon, Op::ChangeIntegrate(integration))
    };
    match repo.submit(submission) {
        Err(error) if error.kind == ErrorKind::Outdated => Ok(None),
        answer => answer.map(Some),
    }
}
