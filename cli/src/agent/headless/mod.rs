//! Running a harness with nobody at its prompts: the flags for that, and what its events say.

pub mod claude;
pub mod codex;
pub mod copilot;
pub mod gemini;
pub mod opencode;

use std::ffi::OsString;

use lonca_core::{Cost, Line, Token};
use serde_json::Value;

use super::harness::Invocation;
use super::settings::{get, string};

pub type EventReader = fn(&Value) -> Vec<Said>;

pub struct Headless {
    /// The user's arguments, with those that make it work alone and print events.
    pub arguments: fn(&Unattended) -> Vec<OsString>,
    pub read_event: EventReader,
    /// What it needs in its environment in order to skip its prompts in a sandbox.
    pub sandbox_env: &'static [(&'static str, &'static str)],
    pub reports_cost: bool,
}

pub struct Unattended<'a> {
    pub invocation: Invocation<'a>,
    /// Only in Lonca's sandbox is it told to allow everything. Outside, it may edit its workspace, and
    /// refuses what it would have asked about.
    pub is_sandboxed: bool,
    /// The conversation to go on with.
    pub conversation: Option<&'a Token>,
}

/// What an event means.
pub enum Said {
    Text(String),
    /// The conversation has something in it, and can be resumed under this id.
    Conversation(Token),
    /// What one step has cost.
    Cost(Cost),
    /// What the whole conversation has, its earlier runs included.
    TotalCost(Cost),
    /// It has given up.
    Error(String),
}

impl Unattended<'_> {
    /// The user's arguments without the `dropped` flags and their values, and then Lonca's. These come
    /// last, so that no word of the user's is taken for the prompt.
    fn arguments(&self, dropped: &[&str], own: impl IntoIterator<Item = String>) -> Vec<OsString> {
        let (_, users) = self.invocation.split_flag(dropped);
        users.into_iter().chain(own.into_iter().map(Into::into)).collect()
    }

    /// `flag`, unless the user has given one of `names`.
    fn unless(&self, names: &[&str], flag: &str) -> Option<String> {
        (!self.invocation.has_flag(names)).then(|| flag.to_owned())
    }

    fn resuming(&self, flag: &str) -> Option<String> {
        self.conversation.map(|id| format!("{flag}={id}"))
    }
}

fn text(event: &Value, path: &[&str]) -> Option<Said> {
    string(event, path).filter(|it| !it.trim().is_empty()).map(|it| Said::Text(it.to_owned()))
}

/// A tool's call, on one line.
fn call(event: &Value, name: &[&str], input: &[&str]) -> Option<Said> {
    let line = Line::flatten(&format!("{} {}", string(event, name)?, get(event, input)));
    Some(Said::Text(format!("> {line}")))
}

fn conversation(event: &Value, path: &[&str]) -> Option<Said> {
    // An agent can print any event, and this goes on a command line.
    let id = string(event, path).filter(|id| !id.starts_with('-'))?;
    id.parse().ok().map(Said::Conversation)
}

fn cost(event: &Value, path: &[&str]) -> Option<Cost> {
    get(event, path).as_f64().map(from_dollars)
}

fn error(event: &Value, path: &[&str]) -> Option<Said> {
    Some(Said::Error(string(event, path).map_or_else(|| event.to_string(), str::to_owned)))
}

pub fn from_dollars(dollars: f64) -> Cost {
    Cost::new((dollars * 1e6).round() as u64)
}
