//! Whom a connection stands for. The transport says so before the first call, and a connection for
//! which it cannot is closed. A connection can lower itself, and none rises again.

use lonca_core::{Name, Role, SessionId};

#[derive(Clone)]
pub(crate) enum Principal {
    /// An agent.
    Session { repo: Name, session: SessionId },
    /// The holder of a key that one repository has authorised, or a runner that the daemon started.
    Holder { repo: Name, role: Role },
    /// One of the users whom a hardened daemon serves.
    User,
    /// The daemon's own user, or root.
    Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    Runner,
    Reader,
    Session,
    Member,
    User,
    Owner,
}

impl Rank {
    /// Whether it may do all that `other` may.
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other
            || match self {
                Self::Runner | Self::Reader | Self::Session => false,
                Self::Member => matches!(other, Self::Reader | Self::Session),
                Self::User => Self::Member.covers(other),
                Self::Owner => Self::User.covers(other),
            }
    }
}

impl Principal {
    pub(crate) fn rank(&self) -> Rank {
        match self {
            Self::Session { .. } => Rank::Session,
            Self::Holder { role: Role::Runner, .. } => Rank::Runner,
            Self::Holder { role: Role::Reader, .. } => Rank::Reader,
            Self::Holder { role: Role::Member, .. } => Rank::Member,
            Self::User => Rank::User,
            Self::Owner => Rank::Owner,
        }
    }

    /// The one repository that it sees, unless it sees them all.
    pub(crate) fn repo(&self) -> Option<&Name> {
        match self {
            Self::Session { repo, .. } | Self::Holder { repo, .. } => Some(repo),
            Self::User | Self::Owner => None,
        }
    }
}
