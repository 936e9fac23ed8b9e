//! The programs that run agents. An adapter says what one needs in the sandbox, how to start it
//! with Lonca's hook and tools, and what the calls of its own tools mean. No harness's JSON gets
//! past its adapter.

mod claude;
mod codex;
mod copilot;
mod gemini;
mod launch;
mod opencode;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::headless::Headless;
use super::needs::Needs;
use crate::base::failure::{AtPath, Result};

pub use launch::{Launch, Setting, write_script};

pub const AGENT_INSTRUCTIONS: &str = include_str!("rules-of-the-road.md");
/// How long a harness waits for the hook, which gives up by itself well before.
pub const HOOK_TIMEOUT_SECONDS: u64 = 30;
pub const ALL: [&Harness; 5] =
    [&claude::HARNESS, &codex::HARNESS, &copilot::HARNESS, &gemini::HARNESS, &opencode::HARNESS];

pub struct Harness {
    pub name: &'static str,
    /// The version that `cli/tests/real` drives.
    pub tried_version: &'static str,
    /// Its flags that are spelt like flags of `lonca run`.
    pub own_flags: &'static [&'static str],
    /// Whether Lonca can make it use a sandbox of its own.
    pub has_sandbox: bool,
    /// The user's folder that holds its sign-in and its history.
    pub folder: fn() -> PathBuf,
    /// Folders of the user's home in which the agent keeps plans and notes.
    pub notes: &'static [&'static str],
    pub events: Events,
    pub read_tool_call: lonca::tool_call::Reader,
    pub headless: Headless,
    needs: fn(&Invocation) -> Result<Needs>,
    configure: fn(&Setting) -> Result<Launch>,
}

/// The names of the events before and after a call, and at a turn's end.
pub struct Events {
    pub before: &'static str,
    pub after: &'static [&'static str],
    pub stop: &'static str,
    /// Whether it takes the hook's reasons and news only from fields at the top of its JSON.
    pub wants_flat_json: bool,
}

/// Where a harness is to work, and with which arguments of the user's.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// A project's own settings are read here, since an agent can write those in its workspace.
    pub checkout: Option<&'a Path>,
    pub workspace: &'a Path,
    pub arguments: &'a [OsString],
}

pub fn named(name: &str) -> Option<&'static Harness> {
    let name = name.trim_end_matches("-code").trim_end_matches("-cli");
    ALL.into_iter().find(|harness| harness.name == name)
}

impl Harness {
    pub fn needs(&self, invocation: &Invocation) -> Result<Needs> {
        (self.needs)(invocation).map(Needs::complete)
    }

    pub fn launch(&self, setting: &Setting) -> Result<Launch> {
        fs::create_dir_all(setting.scratch.join("home")).at(setting.scratch)?;
        (self.configure)(setting)
    }

    /// Every event that the hook is registered for.
    fn event_names(&self) -> impl Iterator<Item = &'static str> {
        ["SessionStart", self.events.before, self.events.stop]
            .into_iter()
            .chain(self.events.after.iter().copied())
    }
}

impl Invocation<'_> {
    /// The values that the arguments give a flag with one of these names, and the other arguments.
    pub(super) fn split_flag(&self, names: &[&str]) -> (Vec<String>, Vec<OsString>) {
        let (mut values, mut others, mut words) = (Vec::new(), Vec::new(), self.arguments.iter());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            match text.split_once('=') {
                _ if text == "--" => others.extend([word].into_iter().chain(&mut words).cloned()),
                Some((name, value)) if names.contains(&name) => values.push(value.to_owned()),
                _ if names.contains(&&*text) => {
                    values.extend(words.next().map(|it| it.to_string_lossy().into_owned()));
                }
                _ => others.push(word.clone()),
            }
        }
        (values, others)
    }

    fn flag(&self, names: &[&str]) -> Option<String> {
        self.split_flag(names).0.pop()
    }

    pub(super) fn has_flag(&self, names: &[&str]) -> bool {
        let name_of = |word: &OsString| word.to_string_lossy().split('=').next().map(str::to_owned);
        self.arguments.iter().filter_map(name_of).any(|name| names.contains(&name.as_str()))
    }

    /// A file of the checkout. Without a checkout, one that does not exist.
    fn in_checkout(&self, path: &str) -> PathBuf {
        self.checkout.map(|checkout| checkout.join(path)).unwrap_or_default()
    }

    fn checkout_text(&self) -> String {
        self.checkout.unwrap_or(self.workspace).display().to_string()
    }

    fn workspace_text(&self) -> String {
        self.workspace.display().to_string()
    }
}
