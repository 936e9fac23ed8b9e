//! The only writer of a Lonca store, and the protocol that clients speak to it.
//!
//! For every request the daemon decides, signs, appends, and only then applies. It holds no rule
//! of its own and reads no workspace.

mod base;
pub mod checkout;
mod checks;
pub mod protocol;
mod repo;
mod runner;
pub mod sandbox;
mod server;
mod service;
mod storage;
mod transport;

pub use base::{
    Clock, Error, ErrorKind, Faults, Home, HumanSigner, KeyFile, ManualClock, Point,
    ServerSettings, SystemClock, files, limits, random_bytes,
};
pub use protocol::{client, event};
pub use repo::{Options, Repo, Submission};
pub use runner::Runner;
pub use server::Daemon;
pub use transport::{FAREWELL, Peers};
