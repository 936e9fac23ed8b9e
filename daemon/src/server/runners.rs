//! Starts a runner by its command, and serves its standard streams as one more connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use lonca_core::Role;

use super::connection;
use super::helper::Helper;
use super::upkeep::Duty;
use crate::base::{AtPath, Error, ErrorKind};
use crate::runner::Runner;
use crate::transport::Principal;

/// A command that has lasted so long has got past whatever ended it the last time.
const RECOVERED: Duration = Duration::from_secs(3);
const NOISE_BYTES_MAX: u64 = 64 << 10;

/// Works until the runner has gone, or is not wanted any more.
pub(super) fn serve(duty: &Duty, script: &str) -> Result<(), Error> {
    let (registry, shell) = (&duty.server.registry, "/bin/sh".as_ref());
    registry.get(&duty.repo)?;
    let (own, theirs) = UnixStream::pair().at(shell)?;
    let mut command = Command::new(shell);
    command.args(["-c", script]).current_dir(registry.home.root());
    command.stdin(OwnedFd::from(theirs.try_clone().at(shell)?)).stdout(OwnedFd::from(theirs));
    let (helper, own) = (Helper::start(command, &registry.home)?, Arc::new(own));
    let principal = Principal::Holder { repo: duty.repo.clone(), role: Role::Runner };
    thread::scope(|scope| {
        let serving = scope.spawn(|| {
            if greet(&own).is_ok() {
                connection::serve_as(&own, &duty.server, principal);
            }
        });
        let started = Instant::now();
        duty.wait_while(|| !serving.is_finished() && started.elapsed() < RECOVERED);
        if !serving.is_finished() {
            duty.report(None);
        }
        duty.wait_while(|| !serving.is_finished());
        // It fails only if the runner has gone already.
        let _ = own.shutdown(Shutdown::Both);
    });
    let said = helper.end().err().filter(|said| !said.is_empty());
    Err(ErrorKind::Failed.error(said.unwrap_or("it has ended, or stopped answering".to_owned())))
}

/// The runner waits for a first line, since `kubectl run` loses what is printed before it has attached.
/// A shell's start-up files may print other lines before its answer.
fn greet(mut stream: &UnixStream) -> io::Result<()> {
    stream.write_all(b"\n")?;
    // Byte by byte, since what follows is not for this reader.
    let mut lines = BufReader::with_capacity(1, stream.take(NOISE_BYTES_MAX)).split(b'\n');
    let answer = lines
        .find(|line| line.as_ref().map_or(true, |it| it.ends_with(Runner::GREETING.as_bytes())));
    answer.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())).map(drop)
}
