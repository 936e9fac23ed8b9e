//! The ids of tasks and of workers.

use std::fmt;
use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::Value;

const SEQ_MAX: u64 = (1 << 53) - 1;

/// The order of the fields is that of the ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct TaskId {
    seq: u64,
    /// `None` if the entry has one task.
    place: Option<NonZeroU32>,
}

impl TaskId {
    /// The id of the task at `place`, from 1, among the `count` that the entry `seq` asked for.
    pub fn new(seq: u64, place: u32, count: usize) -> Self {
        Self { seq, place: NonZeroU32::new(place).filter(|_| count > 1) }
    }

    fn parse(text: &str) -> Option<Self> {
        let (seq, place) = text.split_once('.')?;
        let id = Self { seq: seq.parse().ok()?, place: Some(place.parse().ok()?) };
        // Rust also reads a sign and leading zeros.
        (id.to_string() == text).then_some(id)
    }
}

impl TryFrom<Value> for TaskId {
    type Error = String;

    fn try_from(spelling: Value) -> Result<Self, String> {
        let id = match &spelling {
            Value::String(text) => Self::parse(text),
            other => other.as_u64().map(|seq| Self { seq, place: None }),
        };
        id.filter(|id| id.seq <= SEQ_MAX).ok_or_else(|| format!("{spelling} is not a task's id"))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some(place) => write!(formatter, "{}.{place}", self.seq),
            None => write!(formatter, "{}", self.seq),
        }
    }
}

/// The seq of the `worker.enroll` that asked for the worker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct WorkerId(pub u64);

impl fmt::Display for WorkerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.0)
    }
}
