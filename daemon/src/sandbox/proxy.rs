//! An HTTP proxy that connects only where it is told that it may. It never looks into a tunnel.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use http::Uri;
use lonca_core::policy::HostPattern;

use super::port_forward::splice;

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
pub(super) fn serve(client: UnixStream, admit: &dyn Fn(&str, u16) -> Admission) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let refuse = |status: &str, why: &str| {
        let length = why.len() + "lonca: \n".len();
        write!(
            &client,
            "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\nlonca: {why}\n"
        )
    };
    let Some(Request { host, port, head }) = Request::read(&mut reader) else {
        return refuse(
            "400 Bad Request",
            "this is a proxy; it takes CONNECT, or an http:// address",
        );
    };
    // Asked before the name is looked up, since a lookup carries data out too.
    let is_listed = match admit(&host, port) {
        Admission::Refused(why) => return refuse("403 Forbidden", &why),
        admission => admission == Admission::Listed,
    };
    let addresses: Vec<SocketAddr> =
        (host.as_str(), port).to_socket_addrs().into_iter().flatten().collect();
    if !is_listed && addresses.iter().any(|address| !is_public(address.ip())) {
        return refuse(
            "403 Forbidden",
            &format!("{host} is on a private network, and is not listed by name"),
        );
    }
    let Some(mut server) =
        addresses.iter().find_map(|it| TcpStream::connect_timeout(it, CONNECT_TIMEOUT).ok())
    else {
        return refuse("502 Bad Gateway", &format!("{host}:{port} does not answer"));
    };
    match head {
        Some(head) => server.write_all(&head)?,
        None => (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
    }
    server.write_all(reader.buffer())?;
    splice(client, server)
}

struct Request {
    host: String,
    port: u16,
    /// What to send the server, unless it is a tunnel.
    head: Option<Vec<u8>>,
}

impl Request {
    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let (mut reader, mut bytes) = (reader.take(HEAD_BYTES_MAX), Vec::new());
        while !bytes.ends_with(b"\r\n\r\n") {
            reader.read_until(b'\n', &mut bytes).ok().filter(|count| *count > 0)?;
        }
        let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).ok()?;
        let (method, uri) = (request.method?, request.path?.parse::<Uri>().ok()?);
        let host = uri.host()?.trim_matches(['[', ']']).to_ascii_lowercase();
        if method == "CONNECT" {
            return Some(Self { host, port: uri.port_u16()?, head: None });
        }
        let target = uri.path_and_query().filter(|_| uri.scheme_str() == Some("http"))?;
        // One request to a connection, since the next could be for another host.
        let mut head = format!(
            "{method} {target} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n",
            uri.authority()?
        )
        .into_bytes();
        for header in request.headers.iter() {
            let name = header.name.to_ascii_lowercase();
            if !matches!(name.as_str(), "host" | "connection") && !name.starts_with("proxy-") {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        Some(Self { host, port: uri.port_u16().unwrap_or(80), head: Some(head) })
    }
}
