//! Counts what clients hold and ask for, so that none can use the daemon up.

use std::collections::BTreeMap;
use std::sync::Arc;

use lonca_core::{Millis, SessionId};
use parking_lot::Mutex;

use crate::base::{Error, ErrorKind, limits};

/// Something of which only so many may be held at once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Connection,
    ConnectionOf(SessionId),
    LargeMessage,
}

type Counts = Arc<Mutex<BTreeMap<Resource, usize>>>;

#[derive(Default)]
pub(crate) struct Quota {
    held: Counts,
    /// The present minute, and each session's requests in it.
    requests: Mutex<(u64, BTreeMap<SessionId, u32>)>,
}

/// Gives back what it holds when it is dropped.
pub(crate) struct Permit(Counts, Resource);

impl Quota {
    pub(crate) fn take(&self, what: Resource) -> Result<Permit, Error> {
        let (limit, name) = match what {
            Resource::Connection => (limits::CONNECTIONS_MAX, "connections"),
            Resource::ConnectionOf(_) => {
                (limits::SESSION_CONNECTIONS_MAX, "connections of a session")
            }
            Resource::LargeMessage => (limits::LARGE_MESSAGES_MAX, "large messages at once"),
        };
        let mut held = self.held.lock();
        let count = held.entry(what).or_default();
        if *count >= limit {
            return Err(busy(format!("{limit} {name}")));
        }
        *count += 1;
        Ok(Permit(Arc::clone(&self.held), what))
    }

    pub(crate) fn count_request(&self, session: SessionId, now: Millis) -> Result<(), Error> {
        let (minute, counts) = &mut *self.requests.lock();
        if std::mem::replace(minute, now.get() / 60_000) != *minute {
            counts.clear();
        }
        let count = counts.entry(session).or_default();
        if *count >= limits::REQUESTS_A_MINUTE_MAX {
            return Err(busy(format!("{count} requests of a session in a minute")));
        }
        *count += 1;
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut held = self.0.lock();
        held.entry(self.1).and_modify(|count| *count -= 1);
        held.retain(|_, count| *count > 0);
    }
}

fn busy(limit: String) -> Error {
    ErrorKind::Busy.error(format!("past the limit of {limit}; wait, and try again"))
}
