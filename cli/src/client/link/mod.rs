//! The way to a server. One process on this machine, the link, keeps one `ssh` open, and offers a
//! socket that behaves as the daemon's does. At the other end the relay joins each stream to the daemon.
//!
//! OpenSSH's own sharing would not do, since `sshd` allows ten sessions on a connection, and each costs
//! a process and a round trip.

mod carrier;
mod dial;
mod near_end;
mod relay;

use lonca_daemon::Error;
use serde::{Deserialize, Serialize};

pub use dial::dial;
pub use near_end::run as run_link;
pub use relay::run as run_relay;

/// The relay's first line starts so. A shell's start-up files may print others before it.
const GREETING_MARK: &str = "lonca-relay ";

/// The rest of that line. Every version must be able to read it.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    /// Why the relay ends at once.
    refusal: Option<Error>,
}
