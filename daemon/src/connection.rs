//! One client's connection: JSON-RPC framing, and nothing of what the methods mean.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::net::{RecvFlags, recv};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::limits::{self, MESSAGE_BYTES_MAX, SMALL_MESSAGE_BYTES_MAX};
use crate::protocol::{Method, Stop};
use crate::quota::{Held, Permit, Quota};
use crate::registry::Registry;
use crate::service::Service;
use crate::{Error, ErrorKind, Peers};

#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC 2.0 request")]
struct Call {
    #[serde(default)]
    id: Value,
    method: String,
    params: Option<Value>,
}

/// The call that is being answered.
pub(crate) struct Caller<'a> {
    stream: &'a UnixStream,
    id: Value,
}

impl Caller<'_> {
    /// Sends one item ahead of the reply.
    pub(crate) fn send_item(&self, item: impl Serialize) -> Result<(), Error> {
        let params = json!({ "id": self.id, "item": item });
        self.send(&json!({ "jsonrpc": "2.0", "method": "item", "params": params }))
    }

    /// Whether the client is root, or the daemon's own user.
    pub(crate) fn is_owner(&self) -> bool {
        peer_uid(self.stream)
            .is_none_or(|uid| uid == 0 || uid == rustix::process::geteuid().as_raw())
    }

    fn is_among(&self, peers: &Peers) -> bool {
        self.is_owner()
            || matches!(peers, Peers::Users(uids) if peer_uid(self.stream).is_some_and(|it| uids.contains(&it)))
    }

    /// Whether the client has hung up.
    pub(crate) fn has_gone(&self) -> bool {
        match recv(self.stream, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok((count, _)) => count == 0,
            Err(error) => error != rustix::io::Errno::WOULDBLOCK,
        }
    }

    fn reply(&self, result: Result<Value, Error>) -> Result<(), Error> {
        self.send(&match result {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": self.id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": self.id, "error": error }),
        })
    }

    fn send(&self, message: &Value) -> Result<(), Error> {
        let mut stream = self.stream;
        (stream.write_all(format!("{message}\n").as_bytes()))
            .map_err(|error| ErrorKind::Unavailable.error(format!("the client has gone: {error}")))
    }
}

/// Answers calls until the client hangs up.
pub(crate) fn serve(stream: &UnixStream, registry: &Registry) {
    let caller = Caller { stream, id: Value::Null };
    if !caller.is_among(&registry.options.peers) {
        let why =
            "this daemon does not serve your user; root names its users in `lonca daemon install`";
        return drop(caller.reply(Err(ErrorKind::Forbidden.error(why))));
    }
    let _permit = match registry.quota.take(Held::Connection) {
        Ok(permit) => permit,
        Err(error) => return drop(caller.reply(Err(error))),
    };
    let mut service = Service::new(registry);
    let mut reader = BufReader::new(stream);
    loop {
        let mut caller = Caller { stream, id: Value::Null };
        let (line, _permit) = match read_message(&mut reader, &registry.quota) {
            Ok((line, _)) if line.is_empty() => return,
            Ok(message) => message,
            // Where the next message starts is unknown, so the connection ends here either way.
            Err(error) => return drop(caller.reply(Err(error))),
        };
        let mut is_stop = false;
        let result = parse(&line).and_then(|Call { id, method, params }| {
            caller.id = id;
            let answer = service.answer(&method, params.unwrap_or_else(|| json!({})), &caller);
            is_stop = method == Stop::NAME && answer.is_ok();
            answer
        });
        let replied = caller.reply(result);
        if is_stop {
            // Only now, or the process could end before the reply is out.
            registry.stop();
        }
        if replied.is_err() {
            return;
        }
    }
}

/// The user at the other end.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix fails for a peer in another PID namespace, whose pid is 0")]
pub(crate) fn peer_uid(stream: &UnixStream) -> Option<u32> {
    // If the call fails, this stays, and is nobody's.
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let (socket, mut size) =
        (std::os::fd::AsRawFd::as_raw_fd(stream), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the socket is open, and `peer` has the option's type and the size that is given.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    Some(peer.uid)
}

/// Here only the socket's mode guards it.
#[cfg(not(target_os = "linux"))]
pub(crate) fn peer_uid(_: &UnixStream) -> Option<u32> {
    None
}

/// Reads a line, which is empty once the client has hung up. A large one comes with its permit.
fn read_message(
    reader: &mut BufReader<&UnixStream>,
    quota: &Quota,
) -> Result<(Vec<u8>, Option<Permit>), Error> {
    let (mut line, mut permit) = (Vec::new(), None);
    let gone =
        |error| ErrorKind::Unavailable.error(format!("the message did not come whole: {error}"));
    reader.take(SMALL_MESSAGE_BYTES_MAX as u64).read_until(b'\n', &mut line).map_err(gone)?;
    if line.len() == SMALL_MESSAGE_BYTES_MAX && !line.ends_with(b"\n") {
        permit = Some(quota.take(Held::LargeMessage)?);
        let deadline = Instant::now() + limits::LARGE_MESSAGE_PATIENCE;
        while !line.ends_with(b"\n") {
            // A time-out of zero is an error, which ends this too.
            let left = deadline.saturating_duration_since(Instant::now());
            reader.get_ref().set_read_timeout(Some(left)).map_err(gone)?;
            let come = reader.fill_buf().map_err(gone)?.len();
            if reader.take(come as u64).read_until(b'\n', &mut line).map_err(gone)? == 0 {
                break;
            }
            limits::require(line.len(), MESSAGE_BYTES_MAX, "bytes in a message")?;
        }
        reader.get_ref().set_read_timeout(None).map_err(gone)?;
    }
    let values = line.iter().filter(|byte| **byte == b',').count();
    limits::require(values, limits::MESSAGE_VALUES_MAX, "values in a message")?;
    if permit.is_none() && values > limits::SMALL_MESSAGE_VALUES_MAX {
        permit = Some(quota.take(Held::LargeMessage)?);
    }
    Ok((line, permit))
}

fn parse(line: &[u8]) -> Result<Call, Error> {
    serde_json::from_slice(line).map_err(|error| {
        if error.is_data() { ErrorKind::NotARequest } else { ErrorKind::NotJson }.error(error)
    })
}
