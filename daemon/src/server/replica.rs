//! Pushes a log to a Git remote as it grows, with all that a standby needs of the store.

use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lonca_store::{KEPT_PREFIXES, LOG_REF, POLICY_REF};

use super::helper::Helper;
use super::upkeep::Duty;
use crate::base::{Error, ErrorKind};
use crate::repo::{Repo, View};

/// The least time from one push to the next.
const INTERVAL: Duration = Duration::from_secs(1);
const PUSH_TIME_MAX: Duration = Duration::from_hours(1);

/// Works until a push fails, or the replica is not wanted any more.
pub(super) fn follow(duty: &Duty, url: &str) -> Result<(), Error> {
    let (registry, mut pushed, mut opened) = (&duty.server.registry, None, Weak::new());
    while !duty.is_over() {
        let (repo, until) = (registry.get(&duty.repo)?, Instant::now() + INTERVAL);
        // A redaction removes its refs when the repository is opened again, and without a new entry.
        if !std::mem::replace(&mut opened, Arc::downgrade(&repo)).ptr_eq(&opened) {
            pushed = None;
        }
        let (command, end) = {
            let view = repo.view();
            (push(&repo, &view, url), view.state.next_seq().get())
        };
        if pushed != Some(end) {
            let mut git = Helper::start(command, &registry.home)?;
            duty.wait_while(|| git.is_running() && until.elapsed() < PUSH_TIME_MAX);
            git.end().map_err(|said| ErrorKind::Failed.error(format!("git says: {said}")))?;
            pushed = Some(end);
            registry.upkeep.lock().entry(duty.repo.clone()).or_default().replicated = pushed;
            duty.report(None);
        }
        duty.wait_while(|| Instant::now() < until);
    }
    Ok(())
}

/// The log and trunk are never forced, and all goes or nothing. So a server that a standby has taken over
/// from can change nothing there.
fn push(repo: &Repo, View { state, log, policy }: &View, url: &str) -> Command {
    let mut command = Command::new("git");
    command.env("GIT_DIR", repo.path()).env("GIT_TERMINAL_PROMPT", "0");
    // Pruning carries redactions over.
    command.args([
        "push",
        "--quiet",
        "--atomic",
        "--prune",
        "--no-verify",
        "--no-follow-tags",
        "--",
        url,
    ]);
    command.args([format!("{log}:{LOG_REF}"), format!("{policy}:{POLICY_REF}")]);
    command.arg(format!("{}:refs/heads/{}", state.trunk(), state.branch()));
    command.args(KEPT_PREFIXES.map(|prefix| format!("+{prefix}*:{prefix}*")));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}
