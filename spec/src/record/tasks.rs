//! "The values of tasks", and the fields of "The operations of tasks". Each object has exactly its
//! fields, so those that no rule reads are here too, with a leading `_`.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use serde::Deserialize;

use super::{Grant, Limits, fields};
use crate::values::{Hash, TaskId, WorkerId};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    #[serde(deserialize_with = "fields::line")]
    pub title: String,
    #[serde(rename = "text", deserialize_with = "fields::long_text")]
    _text: String,
    #[serde(deserialize_with = "fields::line_or_null")]
    pub key: Option<String>,
    #[serde(deserialize_with = "fields::line_or_null")]
    pub source: Option<String>,
    #[serde(deserialize_with = "fields::name_or_null")]
    pub agent: Option<String>,
    pub limits: Limits,
    #[serde(deserialize_with = "Option::deserialize")]
    pub ttl_ms: Option<u64>,
    #[serde(deserialize_with = "fields::set")]
    pub after: BTreeSet<TaskId>,
    /// Places in the entry's list, from 1.
    #[serde(deserialize_with = "fields::set")]
    pub after_items: BTreeSet<u32>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskAdd {
    pub tasks: Vec<NewTask>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSuggest {
    pub task: NewTask,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskStart {
    pub task: TaskId,
    pub grant: Grant,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskEnd {
    pub task: TaskId,
    pub session: String,
    pub ending: Ending,
    #[serde(rename = "detail", deserialize_with = "fields::line")]
    _detail: String,
    #[serde(rename = "cost", deserialize_with = "Option::deserialize")]
    _cost: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Proposed,
    Clean,
    TurnedAway,
    Crashed,
    TimedOut,
    Silent,
    Unavailable,
    SignedOut,
    Interrupted,
    Stopped,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskRetry {
    pub task: TaskId,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskCancel {
    pub task: TaskId,
    pub skip: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkerEnroll {
    #[serde(rename = "token_hash")]
    _token_hash: Hash,
    #[serde(rename = "program", deserialize_with = "fields::line")]
    _program: String,
    #[serde(deserialize_with = "fields::name_or_null")]
    pub harness: Option<String>,
    pub isolates: bool,
    pub attempts: NonZeroU32,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkerRetire {
    #[serde(deserialize_with = "fields::set")]
    pub workers: BTreeSet<WorkerId>,
    #[serde(rename = "cause", deserialize_with = "fields::line")]
    _cause: String,
}
