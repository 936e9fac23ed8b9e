//! The daemon's Unix socket, and who is at the other end of a connection to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};

use super::Principal;
use crate::base::{AtPath, Error, ErrorKind, Home};

/// The users whose connections a daemon takes, beside its own and root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Peers {
    /// No other: the daemon runs as the user.
    Owner,
    /// These: the daemon runs as a user of its own.
    Users(Vec<u32>),
}

pub(crate) fn bind(home: &Home, peers: &Peers) -> Result<UnixListener, Error> {
    let path = home.socket();
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        // The lock is ours, so a socket that answers is another home's.
        if UnixStream::connect(path).is_ok() {
            return Err(ErrorKind::Taken.error(format!(
                "another program listens at {}; set LONCA_SOCKET to a path of its own",
                path.display()
            )));
        }
        fs::remove_file(path).at(path)?;
    }
    let listener = UnixListener::bind(path).at(path)?;
    // With other users, it is their credentials that are checked.
    let mode = if *peers == Peers::Owner { 0o600 } else { 0o666 };
    fs::set_permissions(path, Permissions::from_mode(mode)).at(path)?;
    Ok(listener)
}

/// Whom a connection stands for: the user at its other end, if the daemon serves them.
pub(crate) fn principal_of(stream: &UnixStream, peers: &Peers) -> Option<Principal> {
    match (peer_uid(stream)?, peers) {
        (uid, _) if uid == 0 || uid == rustix::process::geteuid().as_raw() => {
            Some(Principal::Owner)
        }
        (uid, Peers::Users(served)) if served.contains(&uid) => Some(Principal::User),
        _ => None,
    }
}

/// The user at the other end, if the system tells.
pub(crate) fn peer_uid(stream: &UnixStream) -> Option<u32> {
    // Not by rustix, which fails for a peer in another PID namespace.
    #[cfg(not(target_os = "linux"))]
    use nix::sys::socket::sockopt::LocalPeerCred as Credentials;
    #[cfg(target_os = "linux")]
    use nix::sys::socket::sockopt::PeerCredentials as Credentials;
    nix::sys::socket::getsockopt(stream, Credentials).ok().map(|peer| peer.uid())
}
