//! One client's connection: JSON-RPC framing, and nothing of what the methods mean.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use rustix::net::{RecvFlags, recv};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::protocol::{MESSAGE_BYTES_MAX, Method, Stop};
use crate::registry::Registry;
use crate::service::Service;
use crate::{Error, ErrorKind};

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
    let mut service = Service::new(registry);
    let mut reader = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        let limit = MESSAGE_BYTES_MAX as u64 + 1;
        if reader.by_ref().take(limit).read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return;
        }
        let mut caller = Caller { stream, id: Value::Null };
        if line.len() > MESSAGE_BYTES_MAX {
            // Where the next message starts is unknown, so the connection ends here either way.
            let _ =
                caller.reply(Err(ErrorKind::Invalid.error("a message may have 16 MiB at most")));
            return;
        }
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

fn parse(line: &[u8]) -> Result<Call, Error> {
    serde_json::from_slice(line).map_err(|error| {
        if error.is_data() { ErrorKind::NotARequest } else { ErrorKind::NotJson }.error(error)
    })
}
