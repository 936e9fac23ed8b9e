//! The parser's side.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{receive, send};
use crate::base::limits::{PARSER_BYTES_MAX, PARSER_SECONDS_MAX};

/// Confines this process, and answers the daemon at its standard input until that hangs up.
pub fn serve_as_parser() -> io::Result<()> {
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // If the machine runs out of memory, this process is the one to lose.
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    lower(Resource::Data, PARSER_BYTES_MAX, PARSER_BYTES_MAX)?;
    lower(Resource::Cpu, PARSER_SECONDS_MAX, PARSER_SECONDS_MAX + 1)?;
    lower(Resource::Core, 0, 0)?;
    // It is sent all that it needs, so it can open nothing: no key, no store and no socket.
    lower(Resource::Nofile, 0, 0)?;
    while let Ok(question) = receive(&daemon) {
        send(&daemon, &lonca_store::answer(&question).map_err(io::Error::other)?)?;
    }
    Ok(())
}

fn lower(resource: Resource, soft: u64, hard: u64) -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(resource);
    let least = |inherited: Option<u64>, own: u64| Some(inherited.map_or(own, |it| it.min(own)));
    Ok(setrlimit(
        resource,
        Rlimit { current: least(current, soft), maximum: least(maximum, hard) },
    )?)
}
