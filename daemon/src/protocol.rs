//! The socket's protocol: JSON-RPC 2.0, one message a line. `docs/protocol.md` describes it.

use std::collections::BTreeMap;

use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Challenge, Check, DaemonKey, Decision, Evidence, Hash, HumanKey, HumanSignature, Lease, Line,
    Millis, Name, ObjectId, Op, Reason, Record, Request, Seq, Session, SessionId, SymbolId, Token,
};
use lonca_store::FileDiff;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The longest line that the daemon reads.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;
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
    "daemon.hello" Hello {} -> (), Greeting;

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
    } -> (), Receipt;

    /// Reports that outside content entered the caller's session.
    "session.taint" Taint {
        /// The repository.
        repo: Name,
        /// The session.
        session: SessionId,
        /// Its token.
        token: String,
        /// Where the content came from.
        source: Line,
    } -> (), Receipt;

    /// Asks for all that is live.
    "status" GetStatus {
        /// The repository.
        repo: Name,
    } -> (), Status;

    /// Asks for the policy in force.
    "policy" GetPolicy {
        /// The repository.
        repo: Name,
    } -> (), PolicyInForce;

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
}

/// An operation that this version does not know is logged and denied, and not an error.
fn known_or_unknown<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Op, D::Error> {
    let op = Value::deserialize(deserializer)?;
    match op.get("op").and_then(Value::as_str) {
        Some(name) if !Op::NAMES.contains(&name) => Ok(Op::Unknown { name: Line::flatten(name) }),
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
}

/// The answer to `daemon.hello`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Greeting {
    /// The daemon's version.
    pub version: String,
    /// Its process id.
    pub pid: u32,
    /// The repositories in its home.
    pub repos: Vec<Name>,
}

/// The answer to `challenge`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Challenged {
    /// What to sign.
    pub challenge: Challenge,
    /// The repository's daemon key, which `repo.init` names.
    pub daemon_key: DaemonKey,
}

/// The entry that a request got. It is durable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Its number.
    pub seq: Seq,
    /// Its hash.
    pub hash: Hash,
    /// Its outcome and reasons.
    #[serde(flatten)]
    pub decision: Decision,
}

impl From<&Record> for Receipt {
    fn from(record: &Record) -> Self {
        let entry = record.entry();
        Self { seq: entry.seq, hash: record.hash(), decision: entry.decision.clone() }
    }
}

/// The answer to `status`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    /// The repository's id.
    pub id: Hash,
    /// How many entries the log has.
    pub entries: u64,
    /// The daemon's time.
    pub time_ms: Millis,
    /// Trunk's name.
    pub branch: String,
    /// Trunk's commit.
    pub trunk: ObjectId,
    /// The commands that a tree must pass to land.
    pub checks: Vec<String>,
    /// The enrolled humans.
    pub humans: BTreeMap<Name, HumanKey>,
    /// The sessions that run, and those that ended lately.
    pub sessions: BTreeMap<SessionId, Session>,
    /// The leases that have not expired.
    pub leases: BTreeMap<SymbolId, Lease>,
    /// What waits for humans or in the queue.
    pub requests: BTreeMap<Seq, Request>,
    /// What the merge queue is doing.
    pub queue: QueueStatus,
}

/// What the merge queue is doing. None of it is in the log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStatus {
    /// The command that is running.
    pub activity: Option<Activity>,
    /// Trunk's commit, if it failed the checks by itself.
    pub red_trunk: Option<ObjectId>,
    /// Why the last trial could not be run.
    pub error: Option<String>,
}

/// A command that is running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// The changes that its tree adds to trunk.
    pub changes: Vec<Seq>,
    /// Which command it is.
    pub check: Check,
    /// Which attempt, from 1.
    pub attempt: u32,
    /// When it started.
    pub since_ms: Millis,
}

/// A run of a check, with what it printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// What is recorded of it.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// Its output.
    pub text: String,
}

impl Run {
    pub(crate) fn new(evidence: Evidence, output: &[u8]) -> Self {
        Self { evidence, text: String::from_utf8_lossy(output).into_owned() }
    }
}

/// The answer to `policy`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PolicyInForce {
    /// The entry that asked for it.
    pub seq: Seq,
    /// Its texts.
    pub files: PolicyFiles,
}

/// The answer to `change`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Where it stands.
    pub fate: Fate,
    /// The proposal.
    pub proposal: Record,
    /// The later entries that concern it.
    pub history: Vec<Record>,
    /// The runs of the last of those that has any.
    pub runs: Vec<Run>,
}

/// Where a proposal stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Fate {
    /// It waits for humans.
    Pending {
        /// Why.
        reasons: Vec<Reason>,
    },
    /// It waits for the queue.
    Queued,
    /// It waits for a fix, since trunk fails the checks without it too.
    Held,
    /// It is on trunk.
    Landed {
        /// As this commit.
        commit: ObjectId,
        /// Whether checks ran and passed. Without any, a change is never called green.
        checked: bool,
    },
    /// It was denied: at once, on its last approval, or in the queue.
    Denied {
        /// Why.
        reasons: Vec<Reason>,
    },
    /// A human said no.
    Rejected {
        /// Why.
        message: Line,
    },
    /// It was taken back.
    Withdrawn,
    /// Its session proposed again.
    Replaced {
        /// The later proposal.
        by: Seq,
    },
}
