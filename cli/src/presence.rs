//! Keeps a session's leases for as long as this process lives.

use std::thread;
use std::time::Duration;

use lonca_daemon::ErrorKind;

use lonca_daemon::protocol::{Attend, Enter};

use crate::link::Link;
use crate::workspace::Marker;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// With `ends`, the session also ends with this process, however that ends.
pub fn attend(link: &Link, marker: &Marker, ends: bool) {
    let mut link = link.another();
    (link.may_start_daemon, link.session) =
        (false, Some(Enter { repo: marker.repo.clone(), session: marker.session, token: None }));
    let call = Attend {
        repo: marker.repo.clone(),
        session: marker.session,
        token: marker.token.clone(),
        ends,
    };
    // It starts no daemon, or `lonca daemon stop` could never stop one. The next one gives the
    // leases back the time that they lost.
    thread::spawn(move || {
        let is_cut = |error: lonca_daemon::Error| error.kind == ErrorKind::Unavailable;
        while link.connect().map_or(true, |mut client| client.call(&call).is_err_and(is_cut)) {
            thread::sleep(RETRY_INTERVAL);
        }
    });
}
