//! Many streams over one, for as long as the other end shows signs of life.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::select;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::sleep;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::io::InspectReader;
use yamux::{Config, Connection, Mode};

pub(super) const BEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A cut cable closes nothing, so only silence shows it.
const SILENCE_MAX: Duration = Duration::from_secs(15);
/// More than a daemon takes connections, so that it is the one to refuse.
const STREAMS_MAX: usize = 4096;

pub(super) type Stream = Compat<yamux::Stream>;

/// Runs `work` on this thread.
pub(super) fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

pub(super) fn awaitable(stream: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))
}

/// Carries streams until the other end has gone or `until` is ready. With a listener, it opens one for
/// each client, and otherwise it takes those that the other end opens. The first is for the heartbeat.
pub(super) async fn carry(
    wire: UnixStream,
    listener: Option<&UnixListener>,
    mut serve: impl FnMut(Stream, Option<UnixStream>),
    until: impl Future<Output = ()>,
) -> io::Result<()> {
    let heard = &Cell::new(Instant::now());
    let wire = InspectReader::new(wire, |_| heard.set(Instant::now())).compat();
    let (mut config, mode) = (Config::default(), listener.map_or(Mode::Server, |_| Mode::Client));
    config.set_max_num_streams(STREAMS_MAX);
    let (mut connection, mut client, mut has_beat) =
        (Connection::new(wire, config, mode), None, false);
    let carrying = poll_fn(|context| {
        loop {
            if let (Some(listener), None, true) = (listener, &client, has_beat)
                && let Poll::Ready(accepted) = listener.poll_accept(context)
            {
                client = Some(accepted?.0);
            }
            let opens = listener.is_some() && (client.is_some() || !has_beat);
            let opened = if opens { connection.poll_new_outbound(context) } else { Poll::Pending };
            let stream = match opened {
                Poll::Ready(stream) => Some(stream),
                Poll::Pending => std::task::ready!(connection.poll_next_inbound(context)),
            };
            let Some(Ok(stream)) = stream else { return Poll::Ready(io::Result::Ok(())) };
            match std::mem::replace(&mut has_beat, true) {
                true => serve(stream.compat(), client.take()),
                false => drop(tokio::spawn(beat(stream.compat()))),
            }
        }
    });
    let silence = async {
        while heard.get().elapsed() < SILENCE_MAX {
            sleep(BEAT_INTERVAL).await;
        }
    };
    select(pin!(carrying), select(pin!(silence), pin!(until))).await;
    Ok(())
}

async fn beat(stream: Stream) {
    let (mut heard, mut said) = tokio::io::split(stream);
    tokio::spawn(async move { tokio::io::copy(&mut heard, &mut tokio::io::sink()).await });
    while said.write_all(b".").await.is_ok() {
        sleep(BEAT_INTERVAL).await;
    }
}
