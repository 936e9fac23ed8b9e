//! An HTTP proxy that connects only where it is told that it may. It never looks into a tunnel.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use http::Uri;
use lonca_core::policy::HostPattern;

use super::port_forward::splice;
use super::upstream::{Hop, Upstream};

const HEAD_BYTES_MAX: u64 = 64 << 10;
const HEADERS_MAX: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Whether the proxy may connect to a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admission {
    /// The policy names this very host, so it may have any address.
    Listed,
    /// Only at a public address.
    Public,
    /// No, and the client is told this.
    Refused(String),
}

impl Admission {
    /// What a list says about a host, if it says anything.
    pub fn by(list: &[HostPattern], host: &str, port: u16) -> Option<Self> {
        let matching = list.iter().filter(|pattern| pattern.matches(host, port));
        let is_named = matching.map(HostPattern::is_exact).max()?;
        Some(if is_named { Self::Listed } else { Self::Public })
    }
}

/// Whether an address is on the internet, and not this machine's or its networks'.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(is_special
                || address.is_loopback()
                || address.is_private()
                || address.is_link_local())
        }
        IpAddr::V6(address) => match (address.segments(), address.octets()) {
            // NAT64 and 6to4 carry an IPv4 address.
            ([0x64, 0xff9b, 0, 0, 0, 0, ..], [.., a, b, c, d])
            | ([0x2002, ..], [_, _, a, b, c, d, ..]) => is_public(Ipv4Addr::new(a, b, c, d).into()),
            ([0x2001, 0, ..], _) => false,
            ([first, ..], _) => (0x2000..0x4000).contains(&first),
        },
    }
}

/// Answers one client.
pub(super) fn serve(
    client: UnixStream,
    upstream: &Upstream,
    admit: &dyn Fn(&str, u16) -> Admission,
) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let refuse = |status: &str, why: &str| {
        let length = why.len() + "lonca: \n".len();
        write!(
            &client,
            "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\nlonca: {why}\n"
        )
    };
    let Some(request) = Request::read(&mut reader) else {
        return refuse(
            "400 Bad Request",
            "this is a proxy; it takes CONNECT, or an http:// address",
        );
    };
    let (host, port) = (request.host.as_str(), request.port);
    // Asked before the name is looked up, since a lookup carries data out too.
    let is_listed = match admit(host, port) {
        Admission::Refused(why) => return refuse("403 Forbidden", &why),
        admission => admission == Admission::Listed,
    };
    let hop = upstream.hop(host, port, request.plain.is_none());
    // Behind a proxy, a name may be known only there.
    let addresses = if hop.is_some() && is_listed { Vec::new() } else { look_up(host, port) };
    if !is_listed && addresses.iter().any(|address| !is_public(address.ip())) {
        return refuse(
            "403 Forbidden",
            &format!("{host} is on a private network, and is not listed by name"),
        );
    }
    let (addresses, name) = match &hop {
        Some(Hop { host, port, .. }) => (look_up(host, *port), format!("your proxy {host}:{port}")),
        None => (addresses, format!("{host}:{port}")),
    };
    let Some(mut server) =
        addresses.iter().find_map(|it| TcpStream::connect_timeout(it, CONNECT_TIMEOUT).ok())
    else {
        return refuse("502 Bad Gateway", &format!("{name} does not answer"));
    };
    match request.head_for(hop.as_ref()) {
        Some(head) => server.write_all(&head)?,
        None => (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
    }
    if hop.is_some() && request.plain.is_some() {
        // A proxy that kept the connection would take a second request, for any host.
        io::copy(&mut reader.take(request.body_bytes), &mut server)?;
        return io::copy(&mut server, &mut &client).map(drop);
    }
    if hop.is_some() && !relay_answer(&server, &client)? {
        return Ok(());
    }
    server.write_all(reader.buffer())?;
    splice(client, server)
}

/// Passes a proxy's answer to a `CONNECT` on, and returns whether it has opened the tunnel.
fn relay_answer(proxy: &TcpStream, mut client: &UnixStream) -> io::Result<bool> {
    // Byte by byte, since what follows the head belongs to the tunnel.
    let head = read_head(BufReader::with_capacity(1, proxy)).unwrap_or_default();
    client.write_all(&head)?;
    Ok(head.split(|byte| *byte == b' ').nth(1).is_some_and(|status| status.starts_with(b"2")))
}

fn read_head(reader: impl BufRead) -> Option<Vec<u8>> {
    let (mut reader, mut bytes) = (reader.take(HEAD_BYTES_MAX), Vec::new());
    while !bytes.ends_with(b"\r\n\r\n") {
        reader.read_until(b'\n', &mut bytes).ok().filter(|count| *count > 0)?;
    }
    Some(bytes)
}

fn look_up(host: &str, port: u16) -> Vec<SocketAddr> {
    (host, port).to_socket_addrs().into_iter().flatten().collect()
}

struct Request {
    host: String,
    port: u16,
    /// The host and the port, as the client wrote them.
    authority: String,
    /// `None` for a tunnel.
    plain: Option<Plain>,
    /// Its `Content-Length`.
    body_bytes: u64,
}

struct Plain {
    method: String,
    target: String,
    /// The headers to pass on, with the empty line after them.
    headers: Vec<u8>,
}

impl Request {
    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let bytes = read_head(reader)?;
        let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).ok()?;
        let (method, uri) = (request.method?, request.path?.parse::<Uri>().ok()?);
        let host = uri.host()?.trim_matches(['[', ']']).to_ascii_lowercase();
        let authority = uri.port().map_or(uri.host()?.to_owned(), |port| {
            format!("{}:{port}", uri.host().unwrap_or_default())
        });
        if method == "CONNECT" {
            return Some(Self {
                host,
                port: uri.port_u16()?,
                authority,
                plain: None,
                body_bytes: 0,
            });
        }
        let target = uri.path_and_query().filter(|_| uri.scheme_str() == Some("http"))?;
        // One request to a connection, since the next could be for another host.
        let mut headers = b"Connection: close\r\n".to_vec();
        for header in request.headers.iter() {
            let name = header.name.to_ascii_lowercase();
            if !matches!(name.as_str(), "host" | "connection") && !name.starts_with("proxy-") {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        headers.extend(b"\r\n");
        let plain = Plain { method: method.to_owned(), target: target.to_string(), headers };
        let length =
            request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
        let length = length.map(|it| String::from_utf8_lossy(it.value).trim().parse());
        let (port, body_bytes) = (uri.port_u16().unwrap_or(80), length.unwrap_or(Ok(0)).ok()?);
        Some(Self { host, port, authority, plain: Some(plain), body_bytes })
    }

    /// What to send the next proxy, or else the server. A tunnel to the server starts with nothing.
    fn head_for(&self, hop: Option<&Hop>) -> Option<Vec<u8>> {
        let authority = &self.authority;
        let (line, rest) = match (&self.plain, hop) {
            (None, None) => return None,
            (None, Some(_)) => (format!("CONNECT {authority}"), &b"\r\n"[..]),
            (Some(it), None) => (format!("{} {}", it.method, it.target), &it.headers[..]),
            (Some(it), Some(_)) => {
                (format!("{} http://{authority}{}", it.method, it.target), &it.headers[..])
            }
        };
        let login = hop.map_or("", |hop| &hop.authorization);
        Some([format!("{line} HTTP/1.1\r\nHost: {authority}\r\n{login}").as_bytes(), rest].concat())
    }
}
