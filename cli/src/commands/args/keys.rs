//! The commands on humans' keys and on the daemon.

use std::path::PathBuf;

use clap::Subcommand;
use lonca_core::Name;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Human {
    /// Make a key to sign with
    Keygen {
        /// Your name in the log
        name: Name,
    },
    /// Sign with an SSH key that you have: in a file, in ssh-agent, or on a security key
    Link {
        /// Your name in the log
        name: Name,
        /// The private or the public key file; for a key in ssh-agent, the .pub file
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Let another human approve and change the policy
    Enroll {
        /// Their name in the log
        name: Name,
        /// Their OpenSSH public key
        #[arg(long, value_name = "FILE.pub")]
        key: PathBuf,
    },
    /// Remove a human
    Revoke {
        /// The name that they were enrolled with
        name: Name,
    },
    /// Replace your key in this repository
    Rotate {
        /// An SSH key to change to [default: a new key]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Set the key with which you can replace a lost or stolen one
    RecoveryKey {
        /// The public key; with --create, the file to write the private key to
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Make a new key
        #[arg(long)]
        create: bool,
    },
    /// Replace a lost or stolen key, signing with your recovery key
    Recover {
        /// The recovery key
        #[arg(long, value_name = "FILE")]
        with: PathBuf,
        /// An SSH key to change to [default: a new key]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Daemon {
    /// Stop the daemon, after it has answered the requests in progress
    Stop,
    /// Replace the key that signs the repository's log
    Rotate,
    /// Replace that key when the old one is lost, as after a restore on another machine
    Recover,
    /// As root, set up hardened mode: a system user, its folders and a systemd unit
    Install {
        /// A user whom the daemon serves; repeat for more [default: the one who ran sudo]
        #[arg(long = "user", value_name = "NAME")]
        users: Vec<String>,
        /// Only print the commands
        #[arg(short = 'n', long)]
        dry_run: bool,
    },
    /// As root, undo `install`, and keep the repositories
    Uninstall {
        /// Only print the commands
        #[arg(short = 'n', long)]
        dry_run: bool,
    },
}
