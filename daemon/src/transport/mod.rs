//! How calls reach the daemon, from whom, and how many at once.

mod framing;
mod principal;
pub(crate) mod quota;
mod unix;

pub use framing::FAREWELL;
pub(crate) use framing::{Call, Caller, parse, read_message};
pub(crate) use principal::{Principal, Rank};
pub use unix::Peers;
pub(crate) use unix::{bind, peer_uid, principal_of};
