//! One client's connection, from its first call to its last.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Server;
use crate::base::ErrorKind;
use crate::protocol::{Method, Stop};
use crate::service::Service;
use crate::transport::quota::Resource;
use crate::transport::{Call, Caller, FAREWELL, Principal, parse, principal_of, read_message};

/// Serves a connection to the socket.
pub(super) fn serve(stream: &Arc<UnixStream>, server: &Server) {
    let Some(principal) = principal_of(stream, &server.registry.options.peers) else {
        let why =
            "this daemon does not serve your user; root names its users in `lonca daemon install`";
        return drop(
            Caller { stream, id: Value::Null }.reply(Err(ErrorKind::Forbidden.error(why))),
        );
    };
    serve_as(stream, server, principal);
}

/// Answers calls until the client hangs up.
pub(super) fn serve_as(stream: &Arc<UnixStream>, server: &Server, principal: Principal) {
    let (registry, caller) = (&server.registry, Caller { stream, id: Value::Null });
    let _permit = match registry.quota.take(Resource::Connection) {
        Ok(permit) => permit,
        Err(error) => return drop(caller.reply(Err(error))),
    };
    let mut service = Service::new(registry, principal);
    let mut reader = BufReader::new(&**stream);
    loop {
        let mut caller = Caller { stream, id: Value::Null };
        let (line, _permit) = match read_message(&mut reader, &registry.quota) {
            Ok((line, _)) if line.is_empty() => return,
            Ok((line, _)) if line == [FAREWELL] => return service.confirm_news(),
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
            server.ring();
        }
        if replied.is_err() || service.must_end {
            return;
        }
    }
}
