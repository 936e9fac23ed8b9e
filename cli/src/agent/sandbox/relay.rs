//! Serves a [`Relay`]: plain HTTP on the sandbox's loopback, and HTTPS from outside the sandbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use lonca_daemon::sandbox::PortForwards;

use crate::agent::needs::Relay;
use crate::base::https;

/// Beside the proxy's port, on the sandbox's own loopback.
const PORT: u16 = 3129;
const TIMEOUT: Duration = Duration::from_secs(30);
const HEAD_BYTES_MAX: u64 = 64 << 10;
const HEADERS_MAX: usize = 64;
/// Any other header could redirect the request, as `Host` would.
const HEADERS_PASSED: [&str; 5] =
    ["accept", "authorization", "copilot-integration-id", "user-agent", "x-github-api-version"];

/// Returns the relay's address inside.
pub fn serve(
    relay: Relay,
    authorities: &[PathBuf],
    forwards: &mut PortForwards,
) -> io::Result<String> {
    let client = https::client(TIMEOUT, authorities);
    forwards.port(PORT, move |mut caller| {
        let (status, body) = fetch(&relay, &client, &caller)?;
        let head = "Content-Type: application/json\r\nConnection: close\r\nContent-Length";
        write!(caller, "HTTP/1.1 {status}\r\n{head}: {}\r\n\r\n", body.len())?;
        caller.write_all(&body)
    })?;
    Ok(format!("http://127.0.0.1:{PORT}"))
}

fn fetch(
    relay: &Relay,
    client: &ureq::Agent,
    caller: &UnixStream,
) -> io::Result<(http::StatusCode, Vec<u8>)> {
    let (mut reader, mut head) = (BufReader::new(caller).take(HEAD_BYTES_MAX), Vec::new());
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}
    let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
    let mut asked = httparse::Request::new(&mut headers);
    asked.parse(&head).map_err(io::Error::other)?;
    let target = asked.path.unwrap_or_default();
    let path = target.split('?').next().unwrap_or_default();
    if asked.method != Some("GET") || !relay.paths.contains(&path) {
        let refusal = br#"{"message":"Lonca relays only the calls that signing in needs"}"#;
        return Ok((http::StatusCode::FORBIDDEN, refusal.to_vec()));
    }
    let is_passed = |name: &str| HEADERS_PASSED.iter().any(|it| it.eq_ignore_ascii_case(name));
    let request = (asked.headers.iter().filter(|header| is_passed(header.name)))
        .fold(client.get(format!("{}{target}", relay.origin)), |it, header| {
            it.header(header.name, header.value)
        });
    let mut response = request.call().map_err(io::Error::other)?;
    Ok((response.status(), response.body_mut().read_to_vec().map_err(io::Error::other)?))
}
