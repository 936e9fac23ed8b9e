//! A session: what an agent was granted, and what has become of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{
    Action, Hash, Line, Millis, Name, ObjectId, PathSet, RepoPath, Seq, SessionId, SymbolId, Work,
};

/// What a session may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The new session's id.
    pub session: SessionId,
    /// The hash of its token. The token itself is never logged.
    pub token_hash: Hash,
    /// The agent's name, as rules see it.
    pub agent: Name,
    /// What it is there to do.
    pub task: Option<Line>,
    /// How far it may go.
    #[serde(default)]
    pub limits: Limits,
    /// How long it lasts.
    pub ttl_ms: Millis,
    /// The program that runs the agent, whose hooks report on it.
    pub harness: Option<Name>,
    /// Whether that program is made to use its own sandbox.
    #[serde(default)]
    pub harness_sandbox: bool,
    /// The session whose workspace it takes over.
    pub resumes: Option<SessionId>,
}

impl Grant {
    /// A grant without limits.
    pub fn new(session: SessionId, token: &str, agent: Name, ttl_ms: Millis) -> Self {
        Self {
            session,
            token_hash: Hash::of(token.as_bytes()),
            agent,
            task: None,
            limits: Limits::default(),
            ttl_ms,
            harness: None,
            harness_sandbox: false,
            resumes: None,
        }
    }
}

/// The bounds of a session. `None` is no bound.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The files that it may lease and change.
    pub paths: Option<PathSet>,
    /// The symbols that it may lease and change, with all that is inside them.
    pub symbols: Option<BTreeSet<SymbolId>>,
    /// The operations that it may ask for.
    pub ops: Option<BTreeSet<Action>>,
    /// The most files in one change.
    pub files: Option<u32>,
    /// The most lines, added and removed, in one change.
    pub lines: Option<u32>,
    /// The most requests in any minute, its children's included.
    pub rate: Option<u32>,
    /// Whether every change of its waits for a human.
    pub hold: bool,
}

impl Limits {
    /// These, with those of `other` where they have none.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            paths: self.paths.or(other.paths),
            symbols: self.symbols.or(other.symbols),
            ops: self.ops.or(other.ops),
            files: self.files.or(other.files),
            lines: self.lines.or(other.lines),
            rate: self.rate.or(other.rate),
            hold: self.hold || other.hold,
        }
    }
}

/// A part of a grant, as a reason names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Encode, Decode)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "each is a field of `Grant` or `Limits`")]
pub enum Bound {
    Agent,
    Harness,
    Resumes,
    Paths,
    Symbols,
    Ops,
    Files,
    Lines,
    Rate,
    Hold,
    Task,
}

/// One run of one agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Session {
    /// What it may do.
    pub grant: Grant,
    /// The session that it was made from.
    pub parent: Option<SessionId>,
    /// The first session to work in its workspace.
    pub workspace: SessionId,
    /// When it expires, or when it was ended.
    pub until_ms: Millis,
    /// When it last made an entry that was allowed, or else when it started.
    pub active_ms: Millis,
    /// Whether it was ended.
    pub ended: bool,
    /// Whether it was revoked, which ends it too.
    pub revoked: bool,
    /// How much of its work Lonca sees.
    pub observation: Observation,
    /// Whether its workspace may hold the edits of an earlier session that nothing watched.
    pub has_unwatched_past: bool,
    /// For each file that its hooks have reported, the last report of a write that they did not see.
    pub writes: BTreeMap<RepoPath, Option<Seq>>,
    /// The first outside source whose content entered it.
    pub tainted_by: Option<Line>,
    /// The times of the last minute's requests, if it has a rate.
    pub recent: VecDeque<Millis>,
    /// How many of its requests were denied.
    pub denials: u64,
    /// Its workspace's last proposal, whatever became of it.
    pub proposed: Option<Seq>,
    /// Its workspace's last change to land.
    pub landed: Option<Landed>,
}

impl Session {
    /// Whether it may act at `time_ms`.
    pub fn is_live(&self, time_ms: Millis) -> bool {
        !self.ended && time_ms < self.until_ms
    }
}

/// How much of a session's work Lonca sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Observation {
    /// Only what it proposes.
    Unobserved,
    /// Its harness's hooks report its calls.
    Hooks,
    /// The same, and the harness's own sandbox is required.
    HooksSandbox,
    /// It runs in Lonca's sandbox.
    Isolated,
}

/// A change that landed, with what a client needs to tell it from its workspace's later work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Landed {
    /// The proposal's entry.
    pub change: Seq,
    /// The commit that it became.
    pub commit: ObjectId,
    /// What the workspace held when it was proposed.
    pub work: Work,
}
