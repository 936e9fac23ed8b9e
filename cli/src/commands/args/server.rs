//! The commands on a team's server and its runners.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lonca_core::{HumanKey, Name, Role};

use crate::client::server::Server as Address;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Server {
    /// On the server's account, have the daemon list the authorised keys for sshd
    Init {
        /// Where sshd looks for them [default: ~/.ssh/authorized_keys]
        #[arg(long, value_name = "FILE")]
        authorized_keys: Option<PathBuf>,
    },
    /// Give a key a role in this repository
    Authorize {
        /// What to call the key
        name: Name,
        /// An OpenSSH public key, or its file
        #[arg(long, value_name = "FILE.pub")]
        key: String,
        /// reader, member or runner
        #[arg(long, default_value = "member", value_parser = role)]
        role: Role,
    },
    /// Take a key's role away, and end its connections
    Revoke {
        /// The key's name, as `lonca server status` shows it
        name: Name,
    },
    /// Show the keys, the slots, the replica, and what is wrong with them
    Status,
    /// Move this repository to a server, with its whole log
    Move {
        /// The server and the repository's name there
        #[arg(value_name = "ssh://HOST/NAME")]
        server: Address,
    },
    /// Work on a server's repository from this checkout, or follow it to a standby
    Use {
        /// The server and the repository's name there
        #[arg(value_name = "ssh://HOST/NAME")]
        server: Address,
    },
    /// What sshd runs for a link
    #[command(hide = true)]
    Relay {
        name: Option<Name>,
        #[arg(long)]
        key: Option<HumanKey>,
    },
    /// Keep the connection to a server that all commands share
    #[command(hide = true)]
    Link { server: Address },
}

#[derive(Args)]
pub struct Runner {
    /// The SSH key that signs its runs [default: runner.key in Lonca's settings, made at first use]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Only print the public key, for `lonca server authorize`
    #[arg(long)]
    pub print_key: bool,
    /// A checkout on this machine from which checks get tags and submodules
    #[arg(long, value_name = "DIR")]
    pub checkout: Option<PathBuf>,
    /// Connect to this server, in place of being started by its daemon
    #[arg(long, value_name = "ssh://HOST/NAME")]
    pub server: Option<Address>,
}

fn role(name: &str) -> Result<Role, &'static str> {
    name.parse().map_err(|_| "the roles are reader, member and runner")
}
