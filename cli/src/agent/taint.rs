//! Telling the user that a session has become tainted.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lonca_core::{Line, Name, SessionId};
use lonca_daemon::protocol::GetStatus;

use crate::base::text::quoted;
use crate::client::connection::Connection;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What happened, what follows from it, and how to avoid it next time.
pub fn notice(source: &str) -> String {
    format!(
        "this session is tainted by {source}, so its changes now wait for a human. If that source \
         is safe, `lonca policy trust {}` lets later sessions use it without a taint.",
        quoted(source)
    )
}

/// The source that has tainted a session, if the daemon answers and knows of one.
pub fn source(connection: &mut Connection, repo: &Name, session: SessionId) -> Option<Line> {
    let mut status = connection.call(&GetStatus { repo: repo.clone(), all: false }).ok()?;
    status.sessions.remove(&session)?.tainted_by
}

/// Polls for a session's taint, whether the proxy, the hook or a sub-agent causes it.
pub struct TaintWatch {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Option<Line>>,
}

impl TaintWatch {
    pub fn start(
        connection: &Connection,
        repo: Name,
        session: SessionId,
        tell: impl FnOnce(&Line) + Send + 'static,
    ) -> Self {
        let (mut connection, (stop, stopped)) = (connection.another(), mpsc::channel());
        connection.may_start_daemon = false;
        let thread = thread::spawn(move || {
            loop {
                let is_last = stopped.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout);
                let found = source(&mut connection, &repo, session);
                if is_last || found.is_some() {
                    return found.inspect(tell);
                }
            }
        });
        Self { stop, thread }
    }

    /// Takes a last look, and returns the source if there is one.
    pub fn finish(self) -> Option<Line> {
        drop(self.stop);
        self.thread.join().ok().flatten()
    }
}
