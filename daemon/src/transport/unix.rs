//! The daemon's Unix socket, and who is at the other end of a connection to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};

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

/// The user at the other end.
#[cfg(target_os = "linux")]
pub(crate) fn peer_uid(stream: &UnixStream) -> Option<u32> {
    use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
    // Not by rustix, which fails for a peer in another PID namespace. A failure gives nobody's id.
    Some(getsockopt(stream, PeerCredentials).map_or(u32::MAX, |peer| peer.uid()))
}

/// Here only the socket's mode guards it.
#[cfg(not(target_os = "linux"))]
pub(crate) fn peer_uid(_: &UnixStream) -> Option<u32> {
    None
}
