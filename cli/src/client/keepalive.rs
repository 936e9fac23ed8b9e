//! Keeps a session's leases for as long as this process lives.

use std::thread;
use std::time::Duration;

use lonca_daemon::ErrorKind;
use lonca_daemon::protocol::{Attend, Enter};

use crate::client::connection::Connection;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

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
        let is_cut = |error: lonca_daemon::Error| error.kind == ErrorKind::Unavailable;
        while connection.connect().map_or(true, |mut client| client.call(&call).is_err_and(is_cut))
        {
            thread::sleep(RETRY_INTERVAL);
        }
        when_over();
    });
}
