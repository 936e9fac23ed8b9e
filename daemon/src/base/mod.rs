//! What every part of the daemon needs: errors, the home, time, keys and limits.

pub(crate) mod claim;
pub(crate) mod clock;
mod error;
mod faults;
pub mod files;
pub(crate) mod home;
mod keys;
pub mod limits;
mod server_settings;

pub use clock::{Clock, ManualClock, SystemClock};
pub(crate) use error::{AtPath, unless_panic};
pub use error::{Error, ErrorKind};
pub use faults::{Faults, Point};
pub use home::Home;
pub use keys::{HumanSigner, KeyFile, random_bytes};
pub use server_settings::ServerSettings;
