//! Sandboxes, for checks and for agents.
//!
//! A sandbox starts empty. It gets the system's folders and the user's toolchains to read, and
//! what its maker mounts. Its network is a loopback of its own, and [`PortForwards`] lead out.

mod bubblewrap;
mod cargo;
mod downloads;
pub(crate) mod parsers;
mod port_forward;
pub(crate) mod process;
mod programs;
mod proxy;
mod registries;
mod spec;
mod toolchains;
mod upstream;
mod watch;

pub use bubblewrap::{NoSandbox, has_overlays, probe};
pub use parsers::serve_as_parser;
pub use port_forward::{Forward, PortForwards, open_inside, splice};
pub use proxy::{Admission, is_public};
pub use registries::Registries;
pub use spec::SandboxSpec;
pub use toolchains::Toolchains;
pub use upstream::Upstream;
pub use watch::{Overrun, Watch};

/// Another name for [`PortForwards`], which the first release used.
pub type Doors = PortForwards;
/// Another name for [`SandboxSpec`], which the first release used.
pub type Jail = SandboxSpec;

/// The sandbox's `HOME`. A link planted there would mislead a later mount inside it.
pub const HOME: &str = "/lonca/home";
/// Where a sandbox sees the `lonca` program.
pub const PROGRAM: &str = "/lonca/bin/lonca";
