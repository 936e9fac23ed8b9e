//! What `sshd` runs on the server.

use std::io::{self, Write};
use std::path::PathBuf;

use lonca_daemon::client::Client;
use lonca_daemon::protocol::EnterLink;
use lonca_daemon::{Error, ErrorKind};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::carrier::{self, Stream};
use super::{GREETING_MARK, Greeting};
use crate::base::stdio;

/// Serves a link on the standard streams. It ends with `first`, which the daemon closes when it stops
/// or the key loses its role.
pub fn run(
    first: Result<Client, Error>,
    socket: PathBuf,
    entry: Option<EnterLink>,
) -> io::Result<()> {
    let entered = first.and_then(|mut client| {
        let entry = entry.ok_or_else(|| {
            ErrorKind::Forbidden.error("this key opens no shell; use `lonca clone ssh://HOST/NAME`")
        })?;
        client.call(&entry).map(|()| (client, entry))
    });
    let (version, refusal) =
        (env!("CARGO_PKG_VERSION").to_owned(), entered.as_ref().err().cloned());
    writeln!(io::stdout(), "{GREETING_MARK}{}", json!(Greeting { version, refusal }))?;
    let Ok((first, entry)) = entered else { return Ok(()) };
    carrier::block_on(async {
        let mut first = carrier::awaitable(first.into_stream())?;
        let serve = |stream, _| drop(tokio::spawn(serve(stream, socket.clone(), entry.clone())));
        let until = async { drop(first.read_u8().await) };
        carrier::carry(carrier::awaitable(stdio::as_socket()?)?, None, serve, until).await
    })
}

async fn serve(mut stream: Stream, socket: PathBuf, entry: EnterLink) -> io::Result<()> {
    let enter = move || {
        let mut client = Client::connect(&socket)?;
        client.call(&entry).map(|()| client.into_stream())
    };
    match tokio::task::spawn_blocking(enter).await? {
        Ok(daemon) => tokio::io::copy_bidirectional(&mut stream, &mut carrier::awaitable(daemon)?)
            .await
            .map(drop),
        Err(error) => {
            let reply = json!({ "jsonrpc": "2.0", "id": null, "error": error });
            stream.write_all(format!("{reply}\n").as_bytes()).await?;
            stream.shutdown().await
        }
    }
}
