//! The threads that end a worker's agent, each for its own cause.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use lonca_core::{Ending, Name, SessionId, Stage};
use lonca_daemon::protocol::{GetStatus, GetUnchecked};

use crate::actions::context::Context;
use crate::agent::console::Console;
use crate::agent::runs::Trouble;
use crate::client::connection::Connection;
use crate::client::keepalive;
use crate::client::repo::waiting_change;
use crate::workspace::Workspace;

/// An agent may end its own session as the last thing that it does.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) fn for_workers_end(console: &Arc<Console>) {
    let console = Arc::clone(console);
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        console.cut(Trouble::new(Ending::Interrupted, "its worker was stopped"));
    });
}

/// It keeps the session's leases until then.
pub(super) fn for_sessions_end(console: &Arc<Console>, context: &Context, workspace: &Workspace) {
    let (console, call) = (Arc::clone(console), workspace.marker.attendance(true));
    keepalive::start_then(&context.client.connection, call, move || {
        thread::sleep(LAST_WORDS);
        console.cut(Trouble::new(Ending::Stopped, "was stopped, since its session was ended"));
    });
}

pub(super) fn for_silence(
    console: &Arc<Console>,
    context: &Context,
    workspace: &Workspace,
    limit: Duration,
) {
    let (console, mut connection) = (Arc::clone(console), context.client.connection.another());
    let (repo, session) = (workspace.marker.repo.clone(), workspace.marker.session);
    connection.may_start_daemon = false;
    console.break_silence();
    thread::spawn(move || {
        loop {
            match limit.checked_sub(console.silent_for()) {
                Some(left) => thread::sleep(left),
                None if is_kept_waiting(&mut connection, &repo, session) => console.break_silence(),
                None => break,
            }
        }
        let limit = humantime::format_duration(limit);
        console.cut(Trouble::new(
            Ending::Silent,
            format!("was ended, since it printed nothing for {limit}"),
        ));
    });
}

/// An agent that waits for its checks, for the queue or for a lease has good cause to be silent.
fn is_kept_waiting(connection: &mut Connection, repo: &Name, session: SessionId) -> bool {
    // In this order, so that a change which is approved between the two is seen in one of them.
    let unchecked = connection.call(&GetUnchecked { repo: repo.clone() }).unwrap_or_default();
    let Ok(status) = connection.call(&GetStatus { repo: repo.clone(), all: false }) else {
        return false;
    };
    let seq = waiting_change(&status, session);
    let change = seq.and_then(|seq| status.requests.get(&seq));
    seq.is_some_and(|seq| unchecked.contains(&seq))
        || change.is_some_and(|it| it.stage == Stage::Queued && it.held_by.is_none())
        || status.interests.iter().any(|interest| interest.session == session)
}
