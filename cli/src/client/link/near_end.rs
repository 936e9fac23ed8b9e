//! The link's own process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::pin::pin;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use lonca_daemon::{Error, ErrorKind, FAREWELL, Home};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;

use super::carrier::{self, BEAT_INTERVAL, Stream};
use super::dial::shared_sign_in;
use super::{GREETING_MARK, Greeting};
use crate::client::server::{Server, require_same_series};

/// The server may first have to start its daemon and replay a log.
const GREETING_PATIENCE: Duration = Duration::from_mins(1);
const IDLE_MAX: Duration = Duration::from_mins(10);
/// What `ssh` says when trying again would not help, though a human at a terminal might.
const KEY_REFUSED: [&str; 2] = ["Permission denied", "Too many authentication failures"];
const HOST_UNTRUSTED: &str = "Host key verification failed";

/// Prints one line, which says whether its socket is ready, and then serves that.
pub fn run(home: &Home, server: &Server) -> io::Result<()> {
    let ((wire, theirs), mut said) = (UnixStream::pair()?, tempfile::tempfile()?);
    let mut options = vec!["BatchMode=yes".to_owned(), "ConnectTimeout=10".to_owned()];
    options.extend(server.link_file(home, "ssh").exists().then(|| shared_sign_in(home, server)));
    let mut ssh = server.ssh(&options);
    ssh.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    let started = ssh.stderr(said.try_clone()?).spawn();
    // It holds the other end of the wire.
    drop(ssh);
    let mut ssh = match started {
        Ok(ssh) => Ssh(ssh),
        Err(error) => {
            return tell(Err(ErrorKind::Failed.error(format!("cannot run ssh: {error}"))));
        }
    };
    wire.set_read_timeout(Some(GREETING_PATIENCE))?;
    let greeted = match read_greeting(&wire) {
        Some(Greeting { version, refusal }) => require_same_series(server.host(), &version)
            .and_then(|()| {
                refusal.map_or(Ok(()), |it| {
                    Err(it.kind.error(format!("{} says: {it}", server.host())))
                })
            }),
        None => Err(ssh.complaint(server, &mut said)),
    };
    if greeted.is_err() {
        return tell(greeted);
    }
    let socket = server.link_file(home, "sock");
    carrier::block_on(async {
        lonca_daemon::files::remove(&socket)?;
        let listener = UnixListener::bind(&socket)?;
        let (inode, clients) = (fs::metadata(&socket)?.ino(), Arc::new(()));
        tell(Ok(()))?;
        let serve = |stream, client: Option<_>| {
            client.map(|client| tokio::spawn(serve(stream, client, Arc::clone(&clients))));
        };
        let until = unneeded(&socket, inode, &clients);
        carrier::carry(carrier::awaitable(wire)?, Some(&listener), serve, until).await
    })
}

fn tell(readiness: Result<(), Error>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::json!(readiness))
}

/// It ends with the link.
struct Ssh(Child);

impl Drop for Ssh {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

impl Ssh {
    /// Why it has brought no greeting.
    fn complaint(&mut self, server: &Server, said: &mut File) -> Error {
        let status = wait_timeout::ChildExt::wait_timeout(&mut self.0, Duration::from_secs(1));
        let (host, mut bytes) = (server.host(), Vec::new());
        drop(said.rewind().and_then(|()| said.read_to_end(&mut bytes)));
        let said = String::from_utf8_lossy(&bytes);
        let said = said.trim();
        match status.ok().flatten().and_then(|status| status.code()) {
            _ if said.contains(HOST_UNTRUSTED) => ErrorKind::NoCredential.error(format!(
                "cannot sign in on {host}: {said}\nRun this command on a terminal, where `ssh` can ask you about the host's key"
            )),
            _ if KEY_REFUSED.iter().any(|it| said.contains(it)) => ErrorKind::NoCredential.error(format!(
                "cannot sign in on {host}: {said}\nA human of `{}` lets your SSH key in with `lonca server authorize`",
                server.repo
            )),
            // Any other status is the remote command's.
            Some(255) | None => ErrorKind::Unavailable.error(format!("cannot reach {host}: {said}")),
            Some(_) => ErrorKind::Outdated.error(format!(
                "{host} has no Lonca on its PATH that serves a team, so install or upgrade it there: {said}"
            )),
        }
    }
}

/// Byte by byte, since what follows is not for this reader.
fn read_greeting(wire: &UnixStream) -> Option<Greeting> {
    let mut lines = BufReader::with_capacity(1, wire).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| {
        serde_json::from_str(String::from_utf8_lossy(&line).split_once(GREETING_MARK)?.1).ok()
    })
}

/// Ready once nobody has used the link for long, or its socket has been removed.
async fn unneeded(socket: &Path, inode: u64, clients: &Arc<()>) {
    let mut used = Instant::now();
    while used.elapsed() < IDLE_MAX && fs::metadata(socket).is_ok_and(|it| it.ino() == inode) {
        tokio::time::sleep(BEAT_INTERVAL / 10).await;
        if Arc::strong_count(clients) > 1 {
            used = Instant::now();
        }
    }
}

async fn serve(stream: Stream, mut client: tokio::net::UnixStream, _counted: Arc<()>) {
    let ((mut replies, mut up), (mut calls, mut down)) = (tokio::io::split(stream), client.split());
    let sending = pin!(async {
        // A client that was killed with a reply unread ends in an error, and has left all the same.
        let _ = tokio::io::copy(&mut calls, &mut up).await;
        up.write_all(&[FAREWELL]).await?;
        up.shutdown().await
    });
    let receiving = pin!(tokio::io::copy(&mut replies, &mut down));
    if let Either::Left((_, receiving)) = select(sending, receiving).await {
        let _ = receiving.await;
    }
}
