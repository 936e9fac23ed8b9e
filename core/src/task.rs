//! Tasks, and the workers that take them.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Cost, Hash, Invalid, Limits, Line, Millis, Name, Seq, SessionId};

/// A text must fit in one variable of an environment, which Linux caps at 128 KiB.
const TEXT_BYTES_MAX: usize = 100_000;

/// The entry that asked for a task and, if that entry has several, the task's place in it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Encode, Decode,
)]
#[serde(into = "SpeltId", try_from = "SpeltId")]
pub struct TaskId {
    entry: Seq,
    place: Option<NonZeroU32>,
}

impl TaskId {
    /// The id of the task at `place`, from 1, among the `count` tasks of `entry`.
    pub fn new(entry: Seq, place: u32, count: usize) -> Self {
        Self { entry, place: NonZeroU32::new(place).filter(|_| count > 1) }
    }

    /// The entry that asked for it.
    pub fn entry(self) -> Seq {
        self.entry
    }

    /// Its index in that entry's list.
    pub fn index(self) -> usize {
        self.place.map_or(0, |place| place.get() as usize - 1)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            None => self.entry.fmt(f),
            Some(place) => f.pad(&format!("{}.{place}", self.entry)),
        }
    }
}

impl FromStr for TaskId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let id = || match text.split_once('.') {
            None => Some(Self { entry: text.parse().ok()?, place: None }),
            Some((entry, place)) => {
                Some(Self { entry: entry.parse().ok()?, place: Some(place.parse().ok()?) })
            }
        };
        id().ok_or_else(|| Invalid::new(text, "a task's id, such as 12 or 12.3"))
    }
}

/// A plain id is a number, so that it equals its entry's `seq` in JSON too.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum SpeltId {
    Number(Seq),
    Text(String),
}

impl From<TaskId> for SpeltId {
    fn from(id: TaskId) -> Self {
        id.place.map_or(Self::Number(id.entry), |_| Self::Text(id.to_string()))
    }
}

impl TryFrom<SpeltId> for TaskId {
    type Error = Invalid;

    fn try_from(spelt: SpeltId) -> Result<Self, Invalid> {
        match spelt {
            SpeltId::Number(entry) => Ok(Self { entry, place: None }),
            SpeltId::Text(text) => text.parse(),
        }
    }
}

checked_text!(
    /// What an agent is told to do. It may be pages long.
    TaskText,
    |text| (1..=TEXT_BYTES_MAX).contains(&text.len()) && !text.contains('\0'),
    "a task's text: 1 to 100,000 bytes, none of them NUL"
);

/// A task as it is asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewTask {
    /// What lists and rules call it.
    pub title: Line,
    /// The agent's prompt.
    pub text: TaskText,
    /// By this an import knows it again.
    pub key: Option<Line>,
    /// Where outside its text came from. That taints its sessions.
    pub source: Option<Line>,
    /// The name that its agent must have.
    pub agent: Option<Name>,
    /// How far its sessions may go.
    #[serde(default)]
    pub limits: Limits,
    /// The longest that one of them may last.
    pub ttl_ms: Option<Millis>,
    /// The earlier tasks that it comes after.
    #[serde(default)]
    pub after: BTreeSet<TaskId>,
    /// The places, from 1, of the tasks of its own entry that it comes after.
    #[serde(default)]
    pub after_items: BTreeSet<u32>,
}

impl NewTask {
    /// One without limits, whose title is its text's first line.
    pub fn new(text: TaskText) -> Self {
        let mut lines = text.as_str().lines().map(|line| line.trim().trim_start_matches("# "));
        Self {
            title: Line::flatten(lines.find(|line| !line.is_empty()).unwrap_or_default()),
            text,
            key: None,
            source: None,
            agent: None,
            limits: Limits::default(),
            ttl_ms: None,
            after: BTreeSet::new(),
            after_items: BTreeSet::new(),
        }
    }
}

/// A task, and what has become of it. Its text stays in its entry, so that the state stays small.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct Task {
    /// What lists and rules call it.
    pub title: Line,
    /// By this an import knows it again.
    pub key: Option<Line>,
    /// Where outside its text came from.
    pub source: Option<Line>,
    /// The name that its agent must have.
    pub agent: Option<Name>,
    /// How far its sessions may go.
    pub limits: Limits,
    /// The longest that one of them may last.
    pub ttl_ms: Option<Millis>,
    /// The tasks that it comes after.
    pub after: BTreeSet<TaskId>,
    /// Whose signature grants its sessions; `None` if an agent suggested it.
    pub signer: Option<Name>,
    /// Where it stands.
    pub phase: Phase,
    /// When it got there.
    pub since_ms: Millis,
    /// Its last run.
    pub run: Option<TaskRun>,
    /// How many attempts it has spent.
    pub attempts: u32,
    /// The proposal that it follows, or that last came back to it.
    pub change: Option<Seq>,
    /// Its last change that is known to have landed.
    pub landed: Option<Seq>,
    /// How long its agents have run in all.
    pub worked_ms: Millis,
    /// What they have cost in all, if their harness has said.
    pub cost: Option<Cost>,
}

/// One session of a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct TaskRun {
    /// The session.
    pub session: SessionId,
    /// The first session to work in its workspace.
    pub workspace: SessionId,
    /// The worker that started it.
    pub worker: Seq,
    /// How many attempts that worker gives a task.
    pub attempts_max: u32,
    /// How it ended, and the worker's words on that.
    pub ending: Option<(Ending, Line)>,
}

/// Where a task stands.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Serialize, Deserialize, Encode, Decode,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// A worker may start it once those before it are done.
    Open,
    /// A worker has started it, and has not said how that ended.
    Running,
    /// Its agent has ended well, and its change waits.
    Proposed,
    /// Its agent has ended well, and all its work has landed.
    Landed,
    /// It goes on only if a human says so.
    Failed,
    /// A human has called it off.
    Cancelled,
    /// The same, and those after it go on without it.
    Skipped,
}

impl Phase {
    /// Whether it can still land without being retried.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Open | Self::Running | Self::Proposed)
    }

    /// Whether those after it may start.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Landed | Self::Skipped)
    }
}

/// How a task's run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    /// The agent ended well, and what has not landed is in the last proposal.
    Proposed,
    /// The agent ended well, and left nothing beside trunk.
    Clean,
    /// The agent ended well, and its work could not be proposed.
    TurnedAway,
    /// The agent failed.
    Crashed,
    /// Its session's time was up.
    TimedOut,
    /// It printed nothing for too long.
    Silent,
    /// A person ended it.
    Stopped,
    /// Its model was rate limited or out of service.
    Unavailable,
    /// Its harness is not signed in.
    SignedOut,
    /// Its worker went away.
    Interrupted,
}

/// A worker's report on a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct TaskEnd {
    /// The task.
    pub task: TaskId,
    /// The run's session.
    pub session: SessionId,
    /// How it ended.
    pub ending: Ending,
    /// The same for people.
    pub detail: Line,
    /// What the harness says that it cost.
    pub cost: Option<Cost>,
}

/// What a human lets a worker do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Enrolment {
    /// The hash of its token. The token itself is never logged.
    pub token_hash: Hash,
    /// The program that it runs. Its arguments are left out, since they may hold a key.
    pub program: Line,
    /// The harness that its sessions name.
    pub harness: Option<Name>,
    /// Whether it runs agents in Lonca's sandbox.
    pub isolates: bool,
    /// How many attempts it gives a task.
    pub attempts: NonZeroU32,
}

/// An enrolled worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct Worker {
    /// Who enrolled it.
    pub human: Name,
    /// What it may do.
    pub enrolment: Enrolment,
}
