//! A connection to the daemon.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use lonca_core::{HumanSignature, Name, Op, Seq, SessionId, Token};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, HumanSigner, random_bytes};
use crate::protocol::{Bytes, CHUNK_BYTES, Credential, GetChallenge, Method, PutObjects, Submit};

/// A connection. The daemon answers its calls one after another.
pub struct Client {
    stream: BufReader<UnixStream>,
    calls: u64,
    /// The calls that were sent ahead and whose replies have yet to be read, oldest first.
    unread: VecDeque<Ahead>,
    /// Those whose replies have been read, until they are asked for.
    answers: Vec<Answer>,
}

struct Answer {
    call: Call,
    items: Vec<Box<RawValue>>,
    reply: Result<Box<RawValue>, Error>,
}

#[derive(PartialEq)]
struct Call {
    method: &'static str,
    params: Value,
}

impl Call {
    fn of<M: Method>(params: &M) -> Self {
        Self { method: M::NAME, params: json!(params) }
    }
}

enum Ahead {
    /// No later call counts unless this one has succeeded.
    Needed,
    /// This call, which somebody may make again.
    Foreseen(Call),
}

/// Somebody who can make a credential.
pub enum Identity {
    /// An agent.
    Agent {
        /// Its session.
        session: SessionId,
        /// The session's token.
        token: String,
    },
    /// A human.
    Human {
        /// Their name.
        name: Name,
        /// Their key.
        key: Box<dyn HumanSigner>,
    },
    /// A worker.
    Worker {
        /// The entry that asked for its enrolment.
        worker: Seq,
        /// Its token.
        token: String,
    },
}

#[derive(Deserialize)]
struct Incoming {
    #[serde(default)]
    result: Box<RawValue>,
    error: Option<Error>,
    params: Option<Notification>,
}

#[derive(Deserialize)]
struct Notification {
    item: Box<RawValue>,
}

impl Client {
    /// Connects to the daemon at `socket`.
    pub fn connect(socket: &Path) -> Result<Self, Error> {
        let stream = UnixStream::connect(socket).map_err(|error| {
            ErrorKind::Unavailable.error(format!("no daemon at {}: {error}", socket.display()))
        })?;
        Ok(Self::over(stream))
    }

    /// Talks over a stream that leads to a daemon.
    pub fn over(stream: UnixStream) -> Self {
        let (unread, answers) = Default::default();
        Self { stream: BufReader::new(stream), calls: 0, unread, answers }
    }

    /// The user that the daemon runs as, where the system tells.
    pub fn daemon_uid(&self) -> Option<u32> {
        // A failure gives nobody's id, so that no caller takes the listener on trust.
        Some(crate::transport::peer_uid(self.stream.get_ref()).unwrap_or(u32::MAX))
    }

    /// The connection itself, for passing on.
    pub fn into_stream(self) -> UnixStream {
        self.stream.into_inner()
    }

    /// Carries the calls of `other` and their replies, until either side hangs up. The replies to this
    /// client's own calls are kept from it.
    pub fn relay(mut self, other: &UnixStream) -> io::Result<()> {
        let own = &self.stream.get_ref().try_clone()?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let _ = io::copy(&mut &*other, &mut &*own);
                own.shutdown(Shutdown::Write)
            })?;
            let _ = match self.catch_up() {
                Ok(()) => io::copy(&mut self.stream, &mut &*other).map(drop),
                Err(error) => {
                    writeln!(&mut &*other, "{}", json!({ "jsonrpc": "2.0", "error": error }))
                }
            };
            other.shutdown(Shutdown::Both)
        })
    }

    /// Sends a call without waiting for its reply. If it fails, so does the next.
    pub fn post<M: Method<Item = (), Reply = ()>>(&mut self, params: &M) {
        // A failure shows when the reply is read.
        let _ = self.send(&Call::of(params));
        self.unread.push_back(Ahead::Needed);
    }

    /// Sends a call now that will probably be made soon, which then costs no round trip. It is
    /// answered as of now, and an earlier answer to that method is forgotten.
    pub fn foresee<M: Method>(&mut self, params: &M) {
        let call = Call::of(params);
        self.answers.retain(|earlier| earlier.call.method != call.method);
        let _ = self.send(&call);
        self.unread.push_back(Ahead::Foreseen(call));
    }

    /// Calls a method, and ignores its items.
    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply, Error> {
        self.stream(params, |_| Ok::<_, Error>(()))
    }

    /// Calls a method, and hands each of its items to `on_item`. If that fails, the connection
    /// is of no further use.
    pub fn stream<M: Method, E: From<Error>>(
        &mut self,
        params: &M,
        mut on_item: impl FnMut(M::Item) -> Result<(), E>,
    ) -> Result<M::Reply, E> {
        let call = Call::of(params);
        let is_unread = |it: &Ahead| matches!(it, Ahead::Foreseen(it) if *it == call);
        let is_foreseen =
            self.unread.iter().any(is_unread) || self.answers.iter().any(|it| it.call == call);
        let sent = if is_foreseen { Ok(()) } else { self.send(&call) };
        self.catch_up()?;
        let reply = match self.answers.iter().position(|it| it.call == call) {
            Some(index) => {
                let Answer { items, reply, .. } = self.answers.remove(index);
                items.iter().try_for_each(|item| on_item(decode(item)?))?;
                reply?
            }
            None => self.read_reply(sent, |item| on_item(decode(&item)?))?,
        };
        Ok(decode(&reply)?)
    }

    fn send(&mut self, Call { method, params }: &Call) -> io::Result<()> {
        self.calls += 1;
        let id = self.calls;
        let line =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        self.stream.get_mut().write_all((line + "\n").as_bytes())
    }

    fn catch_up(&mut self) -> Result<(), Error> {
        while let Some(ahead) = self.unread.pop_front() {
            let mut items = Vec::new();
            let reply = self.read_reply(Ok(()), |item| {
                items.push(item);
                Ok::<_, Error>(())
            });
            match ahead {
                Ahead::Needed => drop(reply.inspect_err(|_| self.hang_up())?),
                Ahead::Foreseen(call) => self.answers.push(Answer { call, items, reply }),
            }
        }
        Ok(())
    }

    /// Makes every later call fail, whatever replies have come already.
    fn hang_up(&mut self) {
        let _ = self.stream.get_ref().shutdown(Shutdown::Both);
        let _ = io::copy(&mut self.stream, &mut io::sink());
    }

    fn read_reply<E: From<Error>>(
        &mut self,
        sent: io::Result<()>,
        mut on_item: impl FnMut(Box<RawValue>) -> Result<(), E>,
    ) -> Result<Box<RawValue>, E> {
        loop {
            let mut line = String::new();
            // Read even if the write failed: a daemon that hangs up says why first.
            if self.stream.read_line(&mut line).is_err() || !line.ends_with('\n') {
                let cause = sent.err().unwrap_or(io::ErrorKind::UnexpectedEof.into());
                let message = format!("the daemon hung up before it answered ({cause})");
                return Err(ErrorKind::Unavailable.error(message).into());
            }
            match serde_json::from_str(&line).map_err(garbled)? {
                Incoming { error: Some(error), .. } => return Err(error.into()),
                Incoming { params: Some(notification), .. } => on_item(notification.item)?,
                Incoming { result, .. } => return Ok(result),
            }
        }
    }

    /// Uploads a pack for the next `submit`.
    pub fn upload(&mut self, mut pack: impl Read) -> Result<(), Error> {
        loop {
            let mut chunk = Vec::new();
            (pack.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)).map_err(|error| {
                ErrorKind::Failed.error(format!("cannot read the pack: {error}"))
            })?;
            if chunk.is_empty() {
                return Ok(());
            }
            self.call(&PutObjects { data: Bytes(chunk) })?;
        }
    }

    /// Makes the request for `op`, with a fresh id and a credential. Sending it twice is safe.
    pub fn request(&mut self, repo: &Name, who: &Identity, op: Op) -> Result<Submit, Error> {
        let credential = match who {
            Identity::Agent { session, token } => {
                Credential::Agent { session: *session, token: token.clone() }
            }
            Identity::Worker { worker, token } => {
                Credential::Worker { worker: *worker, token: token.clone() }
            }
            Identity::Human { name, key } => {
                let create = matches!(op, Op::RepoInit(_));
                let challenge = self.call(&GetChallenge { repo: repo.clone(), create })?.challenge;
                let sig = key.sign(challenge.message(name, &op).as_bytes())?;
                let signature =
                    HumanSignature { nonce: challenge.nonce, time_ms: challenge.time_ms, sig };
                Credential::Human { name: name.clone(), signature }
            }
        };
        Ok(Submit {
            repo: repo.clone(),
            request: Token::from_bytes(random_bytes()?),
            credential,
            op,
            replaces: None,
        })
    }
}

fn decode<T: DeserializeOwned>(text: &RawValue) -> Result<T, Error> {
    serde_json::from_str(text.get()).map_err(garbled)
}

fn garbled(error: serde_json::Error) -> Error {
    ErrorKind::Failed.error(format!(
        "cannot read the daemon's answer ({error}); if it is of another version, \
         run `lonca daemon stop` and try again"
    ))
}
