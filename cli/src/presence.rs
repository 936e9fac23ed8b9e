//! Keeps a session's leases for as long as this process lives.

use std::thread;
use std::time::Duration;

use lonca_daemon::ErrorKind;
use lonca_daemon::client::Client;
use lonca_daemon::protocol::Attend;

use crate::link::Link;
use crate::workspace::Marker;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// With `ends`, the session also ends with this process, however that ends.
pub fn attend(link: &Link, marker: &Marker, ends: bool) {
    let socket = link.home.socket().to_owned();
    let call = Attend {
        repo: marker.repo.clone(),
        session: marker.session,
        token: marker.token.clone(),
        ends,
    };
    // It starts no daemon, or `lonca daemon stop` could never stop one. The next one gives the
    // leases back the time that they lost.
    thread::spawn(move || {
        while let Err(error) = Client::connect(&socket).and_then(|mut client| client.call(&call))
            && error.kind == ErrorKind::Unavailable
        {
            thread::sleep(RETRY_INTERVAL);
        }
    });
}
