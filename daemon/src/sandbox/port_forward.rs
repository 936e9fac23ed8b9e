//! The connections that may leave or enter a sandbox. Each is a Unix socket that both sides see,
//! and a launcher inside joins it to a port of the sandbox's own loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rustix::net::{AddressFamily, Shutdown, SocketAddrUnix, SocketType, socket};
use tempfile::TempDir;

use super::proxy::{self, Admission};
use super::{HOME, PROGRAM, SandboxSpec, Toolchains, Upstream};
use crate::transport::quota::{Quota, Resource};

const INSIDE: &str = "/lonca/doors";
/// The sandbox has a loopback of its own, so any port that no service uses will do.
const PROXY_PORT: u16 = 3128;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// The port forwards of one sandbox. They close when it is dropped.
pub struct PortForwards {
    folder: TempDir,
    sockets: Vec<PathBuf>,
    forward: Forward,
    has_proxy: bool,
    is_closed: Arc<AtomicBool>,
}

/// What the launcher does inside the sandbox.
#[derive(Debug, Clone, Default)]
pub struct Forward {
    /// Ports to listen at, whose connections go out.
    pub ports: Vec<u16>,
    /// Ports of the sandbox to which connections come in.
    pub published: Vec<u16>,
}

impl PortForwards {
    /// None yet.
    pub fn new() -> io::Result<Self> {
        // Not under the home, whose path may leave no room for a socket's.
        let folder = tempfile::Builder::new().prefix("lonca-").tempdir_in("/tmp")?;
        Ok(Self {
            folder,
            sockets: Vec::new(),
            forward: Forward::default(),
            has_proxy: false,
            is_closed: Arc::default(),
        })
    }

    /// Has `serve` take each connection to the socket `name`. Returns its path inside.
    pub fn socket(
        &mut self,
        name: &str,
        serve: impl Fn(UnixStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        let (listener, is_closed) = (UnixListener::bind(&path)?, Arc::clone(&self.is_closed));
        self.sockets.push(path);
        thread::Builder::new().spawn(move || {
            serve_each(
                listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)),
                serve,
            );
        })?;
        Ok(Path::new(INSIDE).join(name))
    }

    /// Lets the sandbox reach a port of this machine's loopback, under the same number.
    pub fn service(&mut self, port: u16) -> io::Result<()> {
        if self.forward.ports.contains(&port) {
            return Ok(());
        }
        self.port(port, move |inside| splice(inside, connect_to_loopback(port)?))
    }

    /// Has `serve` take each connection to a port of the sandbox's loopback.
    pub fn port(
        &mut self,
        port: u16,
        serve: impl Fn(UnixStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<()> {
        self.forward.ports.push(port);
        self.socket(&port.to_string(), serve).map(drop)
    }

    /// Shows a port of the sandbox on a free one of this machine's loopback, which it returns.
    ///
    /// The launcher dials out and waits to be needed. Dialling in would mean following a path that
    /// the sandbox can write, and so can point anywhere.
    pub fn publish(&mut self, port: u16) -> io::Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let outer = listener.local_addr()?.port();
        self.forward.published.push(port);
        self.socket(&format!("in-{port}"), move |mut inside| {
            let (client, _) = listener.accept()?;
            inside.write_all(b"!")?;
            splice(inside, client)
        })?;
        Ok(outer)
    }

    /// Gives the sandbox an HTTP proxy, which asks `admit` about each host and port.
    pub fn proxy(
        &mut self,
        admit: impl Fn(&str, u16) -> Admission + Send + Sync + 'static,
    ) -> io::Result<()> {
        self.proxy_through(Upstream::default(), admit)
    }

    /// The same, with the user's own proxy behind it and their mirrors on loopback beside it.
    pub fn users_network(
        &mut self,
        toolchains: &Toolchains,
        admit: impl Fn(&str, u16) -> Admission + Send + Sync + 'static,
    ) -> io::Result<()> {
        self.proxy_through(toolchains.upstream.clone(), admit)?;
        toolchains.registries().local_ports().try_for_each(|port| self.service(port))
    }

    /// The same as [`Self::proxy`], with another proxy behind it.
    pub fn proxy_through(
        &mut self,
        upstream: Upstream,
        admit: impl Fn(&str, u16) -> Admission + Send + Sync + 'static,
    ) -> io::Result<()> {
        self.has_proxy = true;
        self.port(PROXY_PORT, move |client| proxy::serve(client, &upstream, &admit))
    }

    /// Whether it forwards nothing.
    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    /// Adds them to `spec`, with the `lonca` at `program` as the launcher.
    pub fn fit(&self, spec: &mut SandboxSpec, program: &Path) {
        spec.readable(self.folder.path(), INSIDE.as_ref());
        spec.readable(program, PROGRAM.as_ref());
        let published = self.forward.published.iter().map(|port| format!("--publish={port}"));
        let ports = self.forward.ports.iter().map(|port| format!("--port={port}")).chain(published);
        let words = [PROGRAM.to_owned(), "inside".to_owned()].into_iter().chain(ports);
        spec.launcher = words.chain(["--".to_owned()]).map(Into::into).collect();
        if self.has_proxy {
            let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
            let settings = [
                ("http_proxy", proxy.as_str()),
                ("https_proxy", &proxy),
                ("no_proxy", "localhost,127.0.0.1,::1"),
            ];
            for (name, value) in settings {
                spec.env
                    .extend([name.to_owned(), name.to_uppercase()].map(|it| (it, value.into())));
            }
            // These heed no usual variable by themselves.
            spec.env.insert("YARN_HTTPS_PROXY".to_owned(), proxy.into());
            spec.env.insert("NODE_USE_ENV_PROXY".to_owned(), "1".into());
            // A JVM takes its home from the system's list of users, and Maven needs a word of its own.
            spec.env.entry("JAVA_TOOL_OPTIONS".to_owned()).or_default().push(format!(
                " -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={PROXY_PORT} \
                 -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={PROXY_PORT} -Duser.home={HOME} \
                 -Daether.connector.http.useSystemProperties=true"
            ));
        }
    }
}

impl Drop for PortForwards {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // A listener notices only when somebody connects. If its backlog is full, somebody has.
        for path in &self.sockets {
            let _ = socket(AddressFamily::UNIX, SocketType::STREAM, None).and_then(|socket| {
                rustix::io::ioctl_fionbio(&socket, true)?;
                rustix::net::connect(socket, &SocketAddrUnix::new(path)?)
            });
        }
    }
}

/// Opens the inner ends of the forwards, for as long as this process lives.
pub fn open_inside(forward: &Forward) -> io::Result<()> {
    for &port in &forward.ports {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        // `localhost` may mean either, and the second may be switched off.
        for listener in [first].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port))) {
            let socket = Path::new(INSIDE).join(port.to_string());
            thread::Builder::new().spawn(move || {
                serve_each(listener.incoming(), move |client| {
                    splice(client, UnixStream::connect(&socket)?)
                });
            })?;
        }
    }
    for &port in &forward.published {
        let needed = move || {
            let mut outside =
                UnixStream::connect(Path::new(INSIDE).join(format!("in-{port}"))).ok()?;
            outside.read_exact(&mut [0]).ok().map(|()| Ok(outside))
        };
        thread::Builder::new().spawn(move || {
            serve_each(std::iter::from_fn(needed), move |outside| {
                splice(outside, connect_to_loopback(port)?)
            });
        })?;
    }
    Ok(())
}

fn connect_to_loopback(port: u16) -> io::Result<TcpStream> {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    TcpStream::connect(&addresses[..])
}

fn serve_each<S: Send + 'static>(
    connections: impl Iterator<Item = io::Result<S>>,
    serve: impl Fn(S) -> io::Result<()> + Send + Sync + 'static,
) {
    let (serve, quota) = (Arc::new(serve), Quota::default());
    for connection in connections {
        let Ok(connection) = connection else {
            // Out of descriptors: others must finish before it can work again.
            thread::sleep(PAUSE_AFTER_ERROR);
            continue;
        };
        // Those past the limit wait in the socket's backlog, where they cost no thread.
        let (serve, permit) = (Arc::clone(&serve), quota.wait_for(Resource::Forward));
        // Whatever fails, the connection closes, and that is all that its client can be told.
        drop(thread::Builder::new().spawn(move || drop((serve(connection), permit))));
    }
}

/// Copies each way until both have ended.
pub fn splice<A, B>(a: A, b: B) -> io::Result<()>
where
    A: AsFd + Sync,
    B: AsFd + Sync,
    for<'a> &'a A: Read + Write,
    for<'a> &'a B: Read + Write,
{
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy_until_closed(&a, &b))?;
        copy_until_closed(&b, &a);
        Ok(())
    })
}

fn copy_until_closed(mut from: impl Read, mut to: impl Write + AsFd) {
    let end = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    // It fails only if that side has gone already.
    let _ = rustix::net::shutdown(&to, end);
}
