//! Sandboxes, for checks and for agents.
//!
//! A sandbox starts empty. It gets the system's folders and the user's toolchains to read, and
//! what its maker mounts. Its network is a loopback of its own, and [`PortForwards`] lead out.

mod bubblewrap;
mod cargo;
mod port_forward;
pub(crate) mod process;
mod proxy;
mod spec;
mod toolchains;

pub use bubblewrap::{NoSandbox, probe};
pub use port_forward::{Forward, PortForwards, open_inside, splice};
pub use proxy::{Admission, is_public};
pub use spec::SandboxSpec;
pub use toolchains::Toolchains;

/// Another name for [`PortForwards`], which the first release used.
pub type Doors = PortForwards;
/// Another name for [`SandboxSpec`], which the first release used.
pub type Jail = SandboxSpec;

/// The sandbox's `HOME`. A link planted there would mislead a later mount inside it.
pub const HOME: &str = "/lonca/home";
/// Where a sandbox sees the `lonca` program.
pub const PROGRAM: &str = "/lonca/bin/lonca";
