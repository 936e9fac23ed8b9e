//! Whom a connection stands for. The transport says so before the first call, and a connection for
//! which it cannot is closed.

use lonca_core::{Name, SessionId};

#[derive(Clone)]
pub(crate) enum Principal {
    /// An agent. Any connection can lower itself to one, and none rises again.
    Session { repo: Name, session: SessionId },
    /// One of the users whom a hardened daemon serves.
    User,
    /// The daemon's own user, or root.
    Owner,
}

/// Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Session,
    User,
    Owner,
}

impl Principal {
    pub(crate) fn rank(&self) -> Rank {
        match self {
            Self::Session { .. } => Rank::Session,
            Self::User => Rank::User,
            Self::Owner => Rank::Owner,
        }
    }
}
