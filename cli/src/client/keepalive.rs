//! Keeps a session's leases for as long as this process lives.

use std::thread;
use std::time::Duration;

use lonca_daemon::ErrorKind;
use lonca_daemon::protocol::{Attend, Enter};

use crate::client::connection::Connection;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const REFUSED_INTERVAL: Duration = Duration::from_mins(1);

/// With `call.ends`, the session also ends with this process, however that ends.
pub fn start(connection: &Connection, call: Attend) {
    start_then(connection, call, || ());
}

/// The same, and `when_over` is called once the session is over.
pub fn start_then(
    connection: &Connection,
    call: Attend,
    when_over: impl FnOnce() + Send + 'static,
) {
    let mut connection = connection.another();
    connection.may_start_daemon = false;
    connection.session =
        Some(Enter { repo: call.repo.clone(), session: call.session, token: None });
    // It starts no daemon, or `lonca daemon stop` could never stop one. The next one gives the
    // leases back the time that they lost.
    thread::spawn(move || {
        let is_cut =
            |it: &lonca_daemon::Error| matches!(it.kind, ErrorKind::Unavailable | ErrorKind::Busy);
        loop {
            match connection.connect().map(|mut client| client.call(&call)) {
                // It has refused this key, and may ban a machine that keeps knocking.
                Err(_) if connection.server().is_some() => thread::sleep(REFUSED_INTERVAL),
                Ok(answer) if !answer.as_ref().is_err_and(is_cut) => break,
                _ => thread::sleep(RETRY_INTERVAL),
            }
        }
        when_over();
    });
}
