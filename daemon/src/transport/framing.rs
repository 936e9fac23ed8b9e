//! JSON-RPC over a stream, and nothing of what the methods mean.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::quota::{Permit, Quota, Resource};
use crate::base::limits::{self, MESSAGE_BYTES_MAX, SMALL_MESSAGE_BYTES_MAX};
use crate::base::{Error, ErrorKind};

/// What a link sends last for a client that has hung up, so that this can be told from a cut link.
pub const FAREWELL: u8 = 4;

#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC 2.0 request")]
pub(crate) struct Call {
    #[serde(default)]
    pub(crate) id: Value,
    pub(crate) method: String,
    pub(crate) params: Option<Value>,
}

/// The call that is being answered.
pub(crate) struct Caller<'a> {
    pub(crate) stream: &'a Arc<UnixStream>,
    pub(crate) id: Value,
}

impl Caller<'_> {
    /// Sends one item ahead of the reply.
    pub(crate) fn send_item(&self, item: impl Serialize) -> Result<(), Error> {
        let params = json!({ "id": self.id, "item": item });
        self.send(json!({ "jsonrpc": "2.0", "method": "item", "params": params }))
    }

    /// Whether the connection has ended.
    pub(crate) fn has_gone(&self) -> bool {
        match self.peek() {
            Ok(next) => next.is_none_or(|byte| byte == FAREWELL),
            Err(error) => error != Errno::WOULDBLOCK,
        }
    }

    /// Whether a client on another machine has ended it, and not the network.
    pub(crate) fn has_said_farewell(&self) -> bool {
        self.peek() == Ok(Some(FAREWELL))
    }

    fn peek(&self) -> Result<Option<u8>, Errno> {
        let mut next = [0];
        let (count, _) = recv(self.stream, &mut next, RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
        Ok(next.into_iter().find(|_| count > 0))
    }

    pub(crate) fn reply(&self, result: Result<Box<RawValue>, Error>) -> Result<(), Error> {
        let id = &self.id;
        match result {
            Ok(result) => {
                self.send(format_args!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#))
            }
            Err(error) => self.send(json!({ "jsonrpc": "2.0", "id": id, "error": error })),
        }
    }

    fn send(&self, message: impl Display) -> Result<(), Error> {
        let mut stream = &**self.stream;
        (stream.write_all(format!("{message}\n").as_bytes()))
            .map_err(|error| ErrorKind::Unavailable.error(format!("the client has gone: {error}")))
    }
}

/// Reads a line, which is empty once the client has hung up. A large one comes with its permit.
pub(crate) fn read_message(
    reader: &mut BufReader<&UnixStream>,
    quota: &Quota,
) -> Result<(Vec<u8>, Option<Permit>), Error> {
    let (mut line, mut permit) = (Vec::new(), None);
    let gone =
        |error| ErrorKind::Unavailable.error(format!("the message did not come whole: {error}"));
    reader.take(SMALL_MESSAGE_BYTES_MAX as u64).read_until(b'\n', &mut line).map_err(gone)?;
    if line.len() == SMALL_MESSAGE_BYTES_MAX && !line.ends_with(b"\n") {
        permit = Some(quota.take(Resource::LargeMessage)?);
        let usual = reader.get_ref().read_timeout().map_err(gone)?;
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
        reader.get_ref().set_read_timeout(usual).map_err(gone)?;
    }
    let values = line.iter().filter(|byte| **byte == b',').count();
    limits::require(values, limits::MESSAGE_VALUES_MAX, "values in a message")?;
    if permit.is_none() && values > limits::SMALL_MESSAGE_VALUES_MAX {
        permit = Some(quota.take(Resource::LargeMessage)?);
    }
    Ok((line, permit))
}

pub(crate) fn parse(line: &[u8]) -> Result<Call, Error> {
    serde_json::from_slice(line).map_err(|error| {
        if error.is_data() { ErrorKind::NotARequest } else { ErrorKind::NotJson }.error(error)
    })
}
