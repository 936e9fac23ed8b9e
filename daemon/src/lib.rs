//! The only writer of a Lonca store, and the protocol that clients speak to it.
//!
//! For every request the daemon decides, signs, appends, and only then applies. It holds no rule
//! of its own and reads no workspace.

pub mod client;
pub mod event;
pub mod files;
pub mod protocol;
pub mod sandbox;

mod audience;
mod challenge;
mod clock;
mod connection;
mod error;
mod history;
mod home;
mod journal;
mod keeper;
mod keys;
mod objects;
mod presence;
mod queue;
mod recovery;
mod registry;
mod repo;
mod server;
mod service;
mod snapshot;
mod writer;

pub use clock::{Clock, ManualClock, SystemClock};
pub use error::{Error, ErrorKind};
pub use home::Home;
pub use keys::{KeyFile, random_bytes};
pub use repo::Repo;
pub use server::{Daemon, Options};
pub use writer::Submission;
