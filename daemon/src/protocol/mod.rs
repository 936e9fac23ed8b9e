//! The socket's protocol: JSON-RPC 2.0, one message a line. `docs/protocol.md` describes it.

pub mod client;
pub mod event;
mod filter;
mod replies;
mod runner;
mod server;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{
    DaemonKey, Decision, Hash, HumanKey, HumanSignature, Line, Millis, Name, ObjectId, Op, Reason,
    Record, RepoPath, Seq, SessionId, SymbolId, Token, Upgrade,
};
use lonca_store::{ChangedFile, FileDiff};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use self::event::Event;
pub use filter::Filter;
pub(crate) use filter::{leased, subject};
pub use replies::*;
pub use runner::{Job, JobStep, Order, Purpose, SentRun, Setting, SignedOutcome};
pub use server::{ServerStatus, SlotStatus};
pub use tasks::{ListedTask, TaskState, Tasks};

/// How much of a pack goes in one message.
pub const CHUNK_BYTES: usize = 512 << 10;

/// A method's parameters, which name the method and what comes back.
pub trait Method: Serialize + DeserializeOwned {
    /// Its name on the wire.
    const NAME: &str;
    /// What each `item` notification before the reply carries.
    type Item: Serialize + DeserializeOwned;
    /// The reply.
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! methods {
    ($(
        $(#[$doc:meta])*
        $name:literal $type:ident { $($(#[$field_meta:meta])* $field:ident: $field_type:ty,)* }
            -> $item:ty, $reply:ty;
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Serialize, Deserialize)]
        pub struct $type {
            $($(#[$field_meta])* pub $field: $field_type,)*
        }

        impl Method for $type {
            const NAME: &str = $name;
            type Item = $item;
            type Reply = $reply;
        }
    )*};
}

methods! {
    /// Asks who is there.
    "daemon.hello" Hello {
        /// Whether it should also try out its sandbox.
        #[serde(default)]
        probe: bool,
    } -> (), Greeting;

    /// Stops the daemon, once the requests that it has taken are answered.
    "daemon.stop" Stop {} -> (), ();

    /// Asks for what a human must sign along with an operation.
    "challenge" GetChallenge {
        /// The repository.
        repo: Name,
        /// Whether the operation is the `repo.init` that creates it.
        #[serde(default)]
        create: bool,
    } -> (), Challenged;

    /// Adds to the pack that this connection's next `submit` brings along.
    "objects.put" PutObjects {
        /// The next bytes.
        data: Bytes,
    } -> (), ();

    /// Asks for a pack, which comes as items.
    "objects.get" GetObjects {
        /// The repository.
        repo: Name,
        /// Commits or trees to send, with all that they reach.
        want: Vec<ObjectId>,
        /// Commits that the client has.
        have: Vec<ObjectId>,
    } -> Bytes, ();

    /// Asks which of some large files of Git LFS the store does not keep.
    "lfs.missing" GetMissingLfs {
        /// The repository.
        repo: Name,
        /// The size of each, by its SHA-256.
        objects: BTreeMap<Hash, u64>,
    } -> (), BTreeSet<Hash>;

    /// Keeps what `objects.put` has sent as a large file. The reply is its SHA-256.
    "lfs.put" PutLfs {
        /// The repository.
        repo: Name,
    } -> (), Hash;

    /// Asks for a large file, which comes as items.
    "lfs.get" GetLfs {
        /// The repository.
        repo: Name,
        /// Its SHA-256.
        id: Hash,
        /// Its size.
        size: u64,
    } -> Bytes, ();

    /// Asks for an operation.
    "submit" Submit {
        /// The repository.
        repo: Name,
        /// Chosen by the client. A retry under the same id gets the first answer again.
        request: Token,
        /// Who asks.
        credential: Credential,
        /// For what.
        #[serde(deserialize_with = "known_or_unknown")]
        op: Op,
        /// The waiting change that an agent's proposal was made to replace. If that has landed
        /// meanwhile, the proposal is outdated: merging it would not take back what it drops.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaces: Option<Seq>,
    } -> (), Receipt;

    /// Confines this connection, for good, to what one session may see and do.
    "session.enter" Enter {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
        /// With its token, this also counts as a sign of life, which keeps its leases.
        #[serde(default)]
        token: Option<String>,
    } -> (), ();
    /// Keeps a session's leases for as long as this connection stays. It answers when the session
    /// is over.
    "session.attend" Attend {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
        /// Its token.
        token: String,
        /// Whether the session ends if the client hangs up.
        #[serde(default)]
        ends: bool,
    } -> (), ();
    /// Reports that outside content entered the caller's session. A second report makes no entry.
    "session.taint" Taint {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
        /// Its token.
        token: String,
        /// Where the content came from.
        source: Line,
    } -> (), Option<Receipt>;
    /// Reports a call of the harness's hook. One that tells nothing new makes no entry.
    "session.observe" Observe {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
        /// Its token.
        token: String,
        /// Files that a call of the agent's wrote.
        #[serde(default)]
        seen: BTreeSet<RepoPath>,
        /// Files that changed between its calls.
        #[serde(default)]
        unseen: BTreeSet<RepoPath>,
    } -> (), Option<Receipt>;
    /// Asks for events, which come as items. The reply is the id to go on after.
    "events" GetEvents {
        /// The repository.
        repo: Name,
        /// The last event not to send. Left out, it is the last that a session was sent so.
        #[serde(default)]
        after: Option<u64>,
        /// How long to wait if there is none yet.
        #[serde(default)]
        wait_ms: Millis,
        /// Whether to go on sending them as they happen.
        #[serde(default)]
        follow: bool,
    } -> Event, u64;
    /// Asks which of some symbols differ on trunk from how they are in a tree.
    "symbols.changed" GetChanged {
        /// The repository.
        repo: Name,
        /// A commit or a tree that the store has.
        since: ObjectId,
        /// The symbols.
        symbols: BTreeSet<SymbolId>,
    } -> (), BTreeSet<SymbolId>;
    /// Asks how an entry was decided.
    "explain" Explain {
        /// The repository.
        repo: Name,
        /// The entry.
        seq: Seq,
    } -> (), Explained;
    /// Asks for the key that a `daemon.rotate` or `daemon.recover` would name.
    "daemon.next_key" GetNextKey {
        /// The repository.
        repo: Name,
    } -> (), DaemonKey;
    /// Asks for every ref of the store, as of one commit of the log.
    "refs" GetRefs {
        /// The repository.
        repo: Name,
    } -> (), BTreeMap<String, ObjectId>;
    /// Asks for the store as a Git bundle, which comes as items.
    "backup" GetBackup {
        /// The repository.
        repo: Name,
    } -> Bytes, ();
    /// Makes a repository of the bundle that `objects.put` has sent. The reply is its number of entries.
    "restore" Restore {
        /// The repository.
        repo: Name,
    } -> (), Seq;
    /// Asks where else the store has the files of a proposal.
    "change.copies" GetCopies {
        /// The repository.
        repo: Name,
        /// The proposal's entry.
        change: Seq,
    } -> (), BTreeMap<RepoPath, Copies>;
    /// Asks for all that is live.
    "status" GetStatus {
        /// The repository.
        repo: Name,
        /// Whether to include the sessions that have been over for more than a day.
        #[serde(default)]
        all: bool,
    } -> (), Status;
    /// Asks for the status with only one session, and its own leases, places in line and requests.
    "session.status" GetSessionStatus {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
    } -> (), Status;

    /// Answers once the log is longer, or the queue does something else.
    "watch" Watch {
        /// The repository.
        repo: Name,
        /// How many entries the client knows of.
        entries: u64,
        /// The longest to wait.
        wait_ms: Millis,
    } -> (), ();

    /// Asks for the policy in force.
    "policy" GetPolicy {
        /// The repository.
        repo: Name,
    } -> (), PolicyInForce;

    /// Asks for its `[taint]` alone. A hook needs that for each call, and has no time to parse the rest.
    "policy.taint" GetTaintPolicy {
        /// The repository.
        repo: Name,
    } -> (), lonca_core::policy::Taint;

    /// Asks for records, which come as items.
    "log" GetLog {
        /// The repository.
        repo: Name,
        /// The first entry to send.
        #[serde(default)]
        first: Seq,
        /// The last; the log's last if left out.
        #[serde(default)]
        last: Option<Seq>,
        /// Which of those.
        #[serde(default)]
        filter: Filter,
        /// Only the last so many of them.
        #[serde(default)]
        tail: Option<usize>,
    } -> Record, ();

    /// Asks what became of a proposal.
    "change" GetChange {
        /// The repository.
        repo: Name,
        /// The proposal's entry.
        change: Seq,
        /// Whether to answer only once the queue is done with it, with progress as items.
        #[serde(default)]
        wait: bool,
        /// The longest to wait.
        #[serde(default)]
        timeout_ms: Option<Millis>,
    } -> QueueStatus, Change;
    /// Runs the policy's checks on trunk as it is, and logs nothing.
    "trunk.check" CheckTrunk {
        /// The repository.
        repo: Name,
    } -> (), Vec<Run>;

    /// Asks for a proposal's diff, which comes as items.
    "change.diff" GetDiff {
        /// The repository.
        repo: Name,
        /// The proposal's entry.
        change: Seq,
    } -> FileDiff, ();

    /// Asks for a proposal's files as a review shows them, which come as items.
    "change.files" GetFiles {
        /// The repository.
        repo: Name,
        /// The proposal's entry.
        change: Seq,
        /// An earlier proposal, to get only what differs from that one.
        #[serde(default)]
        since: Option<Seq>,
    } -> ChangedFile, ();

    /// Asks for a blob, which comes as items.
    "blob.get" GetBlob {
        /// The repository.
        repo: Name,
        /// Its id.
        id: ObjectId,
    } -> Bytes, ();

    /// Asks which pending changes have yet to be checked.
    "unchecked" GetUnchecked {
        /// The repository.
        repo: Name,
    } -> (), BTreeSet<Seq>;

    /// Asks what the running check has printed so far.
    "check.output" GetOutput {
        /// The repository.
        repo: Name,
    } -> (), String;

    /// Runs the policy's checks on a commit that `objects.put` has sent, and logs nothing.
    "commit.check" CheckCommit {
        /// The repository.
        repo: Name,
        /// The commit.
        commit: ObjectId,
        /// A human's signature of [`CheckCommit::signed_op`], which the holder of a key must show.
        #[serde(default)]
        credential: Option<Credential>,
    } -> (), Vec<Run>;

    /// Asks for the repository's format.
    "format" GetFormat {
        /// The repository.
        repo: Name,
    } -> (), Formats;

    /// Asks which queued changes wait for other sessions. Each has `in_line` reasons that name those.
    "line" GetLine {
        /// The repository.
        repo: Name,
    } -> (), BTreeMap<Seq, Vec<Reason>>;

    /// Asks which of some files are shared text, and need no lease.
    "shared" GetShared {
        /// The repository.
        repo: Name,
        /// The commit whose `.gitattributes` count, or trunk.
        base: Option<ObjectId>,
        /// The files.
        paths: BTreeSet<RepoPath>,
    } -> (), BTreeSet<RepoPath>;

    /// Asks what is known about the repository's tests.
    "tests" GetTests {
        /// The repository.
        repo: Name,
    } -> (), Tests;

    /// Asks for the tasks and the workers.
    "tasks" GetTasks {
        /// The repository.
        repo: Name,
    } -> (), Tasks;

    /// Asks what would be decided if a human asked for an upgrade now. Nothing is logged.
    "upgrade.rehearse" RehearseUpgrade {
        /// The repository.
        repo: Name,
        /// Who would ask.
        human: Name,
        /// For what.
        upgrade: Upgrade,
    } -> (), Decision;

    /// Keeps an upgrade that lacks signatures, for the next human to sign.
    "upgrade.keep" KeepUpgrade {
        /// The repository.
        repo: Name,
        /// It must have a cosignature, and each must count.
        upgrade: Upgrade,
    } -> (), ();

    /// Says that this connection's client is on another machine. With a key, it also confines the
    /// connection, for good, to that key's role in one repository.
    "link.enter" EnterLink {
        /// The repository.
        repo: Name,
        /// The key by which `sshd` has let the client in.
        key: Option<HumanKey>,
    } -> (), ();

    /// Asks for the keys that have a role, and how the slots and the replica are doing.
    "server" GetServer {
        /// The repository.
        repo: Name,
    } -> (), ServerStatus;

    /// Offers a runner as one more slot, for as long as this connection stays.
    "runner.join" JoinAsRunner {
        /// The repository.
        repo: Name,
        /// The key that it signs with.
        key: HumanKey,
    } -> (), ();

    /// Asks for a runner's next order. Without one it answers after a few seconds.
    "runner.next" GetOrder {} -> (), Option<Order>;

    /// Says that a runner is there, and how far its job is. The reply is whether that is still wanted.
    "runner.report" ReportJob {
        /// The command that runs.
        step: Option<JobStep>,
        /// The end of what that has printed.
        output: String,
    } -> (), bool;

    /// Ends a runner's job, with the [`SignedOutcome`] that `objects.put` has sent as JSON.
    "runner.finish" FinishJob {
        /// Why there is no outcome, if there is none.
        failure: Option<String>,
    } -> (), ();
}

/// An operation that this version does not know is logged and denied, and not an error.
fn known_or_unknown<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Op, D::Error> {
    let op = Value::deserialize(deserializer)?;
    match op.get("op").and_then(Value::as_str) {
        Some(name) if !Op::names().any(|known| known == name) => {
            Ok(Op::Unknown { name: Line::flatten(name) })
        }
        _ => Op::deserialize(op).map_err(serde::de::Error::custom),
    }
}

/// Bytes, as base64.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(Self)
    }
}

/// How a client shows who it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Credential {
    /// An agent's.
    Agent {
        /// Its session.
        session: SessionId,
        /// The token whose hash the session was started with.
        token: String,
    },
    /// A human's.
    Human {
        /// Their name.
        name: Name,
        /// Their signature on the operation.
        signature: HumanSignature,
    },
    /// A worker's.
    Worker {
        /// The entry that asked for its enrolment.
        worker: Seq,
        /// The token whose hash it was enrolled with.
        token: String,
    },
}

impl GetLog {
    /// Asks for every entry that matches.
    pub fn matching(repo: Name, filter: Filter) -> Self {
        Self { repo, first: Seq::default(), last: None, filter, tail: None }
    }
}

impl CheckCommit {
    /// What a human signs to have `commit` checked.
    pub fn signed_op(commit: ObjectId) -> Op {
        Op::BridgePush { remote: Line::flatten(&format!("the checks of {commit}")), branch: None }
    }
}
