//! The only writer of a Lonca store, and the protocol that clients speak to it.
//!
//! For every request the daemon decides, signs, appends, and only then applies. It holds no rule
//! of its own and reads no workspace.

pub mod client;
pub mod event;
pub mod files;
pub mod limits;
pub mod protocol;
pub mod sandbox;

mod append;
mod audience;
mod backup;
mod challenge;
mod clock;
mod connection;
mod error;
mod faults;
mod history;
mod home;
mod index;
mod journal;
mod keeper;
mod keyring;
mod keys;
mod objects;
mod packing;
mod presence;
mod purge;
mod queue;
mod quota;
mod recovery;
mod registry;
mod repo;
mod server;
mod service;
mod snapshot;
mod unpacked;
mod writer;

pub use clock::{Clock, ManualClock, SystemClock};
pub use error::{Error, ErrorKind};
pub use faults::{Faults, Point};
pub use home::Home;
pub use keys::{HumanSigner, KeyFile, random_bytes};
pub use repo::Repo;
pub use server::{Daemon, Options, Peers};
pub use writer::Submission;
