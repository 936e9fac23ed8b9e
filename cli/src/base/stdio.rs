//! The standard streams as one socket.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;

/// What is written to it goes to stdout unbuffered, and stdin is read from it.
pub fn as_socket() -> io::Result<UnixStream> {
    let (own, pumped) = UnixStream::pair()?;
    let (mut incoming, mut outgoing) = (pumped.try_clone()?, pumped);
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // By `dyn`, since `io::copy` would otherwise splice, which locks a pipe while it waits.
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin() as &mut dyn Read, &mut incoming);
        incoming.shutdown(Shutdown::Both)
    });
    thread::spawn(move || {
        let _ = io::copy(&mut outgoing as &mut dyn Read, &mut stdout);
        outgoing.shutdown(Shutdown::Both)
    });
    Ok(own)
}
