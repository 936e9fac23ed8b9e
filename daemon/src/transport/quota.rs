//! Counts what clients hold and ask for, so that none can use the daemon up.

use std::collections::BTreeMap;
use std::sync::Arc;

use lonca_core::{Millis, SessionId};
use parking_lot::{Condvar, Mutex};

use crate::base::{Error, ErrorKind, limits};

/// Something of which only so many may be held at once. A family goes by its first session.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Connection,
    /// One that has entered any session. The rest are left for the humans.
    AgentsConnection,
    ConnectionOf(SessionId),
    LargeMessage,
    LargeUploadOf {
        family: SessionId,
    },
    /// A turn to have a change's files in memory.
    Reading,
    ReadingOf {
        family: SessionId,
    },
    /// A turn to replay the log. Agents have one, and humans another.
    Replay {
        is_agents: bool,
    },
    /// A connection through one port of a sandbox.
    Forward,
}

/// Something that a family may ask for only so often in a minute.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Counted {
    Request,
    Explanation,
}

#[derive(Default)]
struct Held {
    counts: Mutex<BTreeMap<Resource, usize>>,
    freed: Condvar,
}

/// What each family has asked for in the present minute.
#[derive(Default)]
struct Asked {
    minute: u64,
    counts: BTreeMap<(SessionId, Counted), u32>,
}

#[derive(Default)]
pub(crate) struct Quota {
    held: Arc<Held>,
    asked: Mutex<Asked>,
}

/// Gives back what it holds when it is dropped.
pub(crate) struct Permit(Arc<Held>, Resource);

impl Resource {
    fn limit(self) -> (usize, &'static str) {
        match self {
            Self::Connection => (limits::CONNECTIONS_MAX, "connections"),
            Self::AgentsConnection => (limits::AGENT_CONNECTIONS_MAX, "connections of sessions"),
            Self::ConnectionOf(_) => (limits::SESSION_CONNECTIONS_MAX, "connections of a session"),
            Self::LargeMessage => (limits::LARGE_MESSAGES_MAX, "large messages at once"),
            Self::LargeUploadOf { .. } => (limits::LARGE_UPLOADS_MAX, "large uploads at once"),
            Self::Reading => (limits::READINGS_MAX, "changes that are read at once"),
            Self::Forward => (limits::FORWARDS_MAX, "connections of a sandbox"),
            Self::ReadingOf { .. } | Self::Replay { .. } => (1, "at a time"),
        }
    }
}

impl Quota {
    /// Takes one, or refuses if all are held.
    pub(crate) fn take(&self, what: Resource) -> Result<Permit, Error> {
        let ((limit, name), mut counts) = (what.limit(), self.held.counts.lock());
        if counts.get(&what) >= Some(&limit) {
            return Err(busy(format!("{limit} {name}")));
        }
        Ok(self.grant(&mut counts, what))
    }

    /// Takes one as soon as it is free. That is not for what one client could hold for ever while
    /// another waits.
    pub(crate) fn wait_for(&self, what: Resource) -> Permit {
        let ((limit, _), mut counts) = (what.limit(), self.held.counts.lock());
        self.held.freed.wait_while(&mut counts, |it| it.get(&what) >= Some(&limit));
        self.grant(&mut counts, what)
    }

    fn grant(&self, counts: &mut BTreeMap<Resource, usize>, what: Resource) -> Permit {
        *counts.entry(what).or_default() += 1;
        Permit(Arc::clone(&self.held), what)
    }

    pub(crate) fn count(&self, what: Counted, family: SessionId, now: Millis) -> Result<(), Error> {
        let (limit, name) = match what {
            Counted::Request => (limits::REQUESTS_A_MINUTE_MAX, "requests"),
            Counted::Explanation => (limits::EXPLANATIONS_A_MINUTE_MAX, "explanations"),
        };
        let Asked { minute, counts } = &mut *self.asked.lock();
        // Each repository has its own time, and one that lags must not start the counts again.
        if *minute < now.get() / 60_000 {
            (*minute, *counts) = (now.get() / 60_000, BTreeMap::new());
        }
        let count = counts.entry((family, what)).or_default();
        if *count >= limit {
            return Err(busy(format!("{limit} {name} of a session in a minute")));
        }
        *count += 1;
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.0.counts.lock();
        counts.entry(self.1).and_modify(|count| *count -= 1);
        counts.retain(|_, count| *count > 0);
        self.0.freed.notify_all();
    }
}

fn busy(limit: String) -> Error {
    ErrorKind::Busy.error(format!("past the limit of {limit}; wait, and try again"))
}
