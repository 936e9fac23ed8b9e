//! The programs that run agents. An adapter says how to start one with Lonca's hook and tools, and
//! what the calls of its own tools mean. No harness's JSON gets past its adapter.

mod claude;
mod codex;
mod gemini;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use lonca_core::Grant;
use lonca_daemon::files::Folder;
use lonca_daemon::sandbox;
use serde_json::Value;

use crate::enclosure::own_program;
use crate::failure::{AtPath, Exit, Result};
use crate::mcp::RULES_OF_THE_ROAD;
use crate::output::{quoted, words};
use crate::workspace::Workspace;

/// How long a harness waits for the hook, which gives up by itself well before.
pub const HOOK_TIMEOUT_SECONDS: u64 = 30;
const ALL: [&Harness; 3] = [&claude::HARNESS, &codex::HARNESS, &gemini::HARNESS];

pub struct Harness {
    pub name: &'static str,
    /// The variables that carry its sign-in, or choose its model.
    pub variables: &'static [&'static str],
    hosts: &'static [&'static str],
    /// Folders of the user's home in which the agent keeps plans and notes.
    pub notes: &'static [&'static str],
    /// The names of the events at a session's start, before and after a call, and at a turn's end.
    pub events: Events,
    pub deed: lonca::deed::Reader,
    configure: fn(&Setting) -> Result<Launch>,
}

pub struct Events {
    pub before: &'static str,
    pub after: &'static [&'static str],
    pub stop: &'static str,
}

/// Where, and for what, a harness is started.
pub struct Setting<'a> {
    pub scratch: &'a Path,
    pub workspace: &'a Workspace,
    pub grant: &'a Grant,
    pub is_inside: bool,
    pub program: &'a Path,
    /// The user's own arguments.
    pub arguments: &'a [OsString],
    pub prompt: Option<&'a str>,
}

#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<OsString>,
    pub env: BTreeMap<String, OsString>,
    /// The user's files that hold the sign-in, each with its place in the sandbox's home.
    pub sign_in: Vec<(PathBuf, PathBuf)>,
}

pub fn named(name: &str) -> Option<&'static Harness> {
    let name = name.trim_end_matches("-code").trim_end_matches("-cli");
    ALL.into_iter().find(|harness| harness.name == name)
}

impl Harness {
    pub fn launch(&self, setting: &Setting) -> Result<Launch> {
        fs::create_dir_all(setting.scratch.join("home")).at(setting.scratch)?;
        (self.configure)(setting)
    }

    /// Where its model is: the maker's hosts, and any that the user's variables name.
    pub fn model_hosts(&self) -> Vec<(String, u16)> {
        let named =
            self.variables.iter().filter(|name| name.ends_with("_URL")).filter_map(|name| {
                let url: http::Uri = env::var(name).ok()?.parse().ok()?;
                let usual = if url.scheme_str() == Some("http") { 80 } else { 443 };
                Some((url.host()?.to_owned(), url.port_u16().unwrap_or(usual)))
            });
        self.hosts.iter().map(|host| (host.to_string(), 443)).chain(named).collect()
    }

    /// Every event that the hook is registered for.
    fn event_names(&self) -> impl Iterator<Item = &'static str> {
        ["SessionStart", self.events.before, self.events.stop]
            .into_iter()
            .chain(self.events.after.iter().copied())
    }
}

impl Setting<'_> {
    /// The words that run a `lonca` command as this workspace's agent, from anywhere.
    fn lonca(&self, command: &[&str]) -> Result<(String, Vec<String>)> {
        let program = if self.is_inside { sandbox::PROGRAM.into() } else { own_program()? };
        let root = self.workspace.root.display().to_string();
        let arguments = ["-C", &root].into_iter().chain(command.iter().copied());
        Ok((program.display().to_string(), arguments.map(str::to_owned).collect()))
    }

    /// The hook as a shell command. Before a call, any failure to run it blocks the call.
    fn hook(&self, harness: &Harness, event: &str) -> Result<String> {
        let (program, arguments) = self.lonca(&["hook", harness.name])?;
        let command = format!("{} {}", quoted(program), words(arguments));
        Ok(match event == harness.events.before {
            true => format!(
                "{command} || {{ [ $? = 2 ] || echo 'lonca: the hook did not run' >&2; exit 2; }}"
            ),
            false => command,
        })
    }

    fn rules(&self) -> String {
        let task = self.grant.task.as_ref().map(|task| format!("\nYour task: {task}\n"));
        format!("{RULES_OF_THE_ROAD}{}", task.unwrap_or_default())
    }

    /// The user's arguments, and then the first prompt unless they end in one of their own.
    fn arguments_and_prompt(&self) -> Vec<OsString> {
        let is_prose =
            |word: &OsString| word.to_str().is_some_and(|it| it.contains(' ') && !it.contains('='));
        let prompt = self.prompt.filter(|_| !self.arguments.last().is_some_and(is_prose));
        self.arguments
            .iter()
            .cloned()
            .chain(prompt.into_iter().flat_map(|it| ["--".into(), it.into()]))
            .collect()
    }

    /// The home that the harness has in a sandbox, as seen from outside.
    fn home(&self) -> Folder {
        Folder::new(self.scratch.join("home"))
    }

    /// Gives that home copies of the user's files from `folder`, at `place`.
    fn copy_settings(&self, folder: &Path, place: &str, names: &[&str]) -> Result<()> {
        self.home().make_folder(place.as_ref()).at(self.scratch)?;
        for name in names {
            for entry in
                walkdir::WalkDir::new(folder.join(name)).follow_links(true).into_iter().flatten()
            {
                if let (Ok(within), Ok(source)) =
                    (entry.path().strip_prefix(folder), entry.path().canonicalize())
                    && source.is_file()
                {
                    self.home().copy(&source, &Path::new(place).join(within)).at(&source)?;
                }
            }
        }
        Ok(())
    }
}

/// A harness's folder of the user's: where `variable` says, or else under their home.
fn users_folder(variable: &str, usual: &str) -> PathBuf {
    env::var_os(variable)
        .map_or_else(|| env::home_dir().unwrap_or_default().join(usual), PathBuf::from)
}

fn read_json(path: &Path) -> serde_json::Map<String, Value> {
    fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// Where a command is, as a shell would find it.
pub fn find_program(command: &OsStr) -> Result<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let found = match Path::new(command).components().count() {
        1 => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .map(|it| it.join(command))
            .find(is_program),
        _ => Some(PathBuf::from(command)).filter(is_program),
    };
    let found = found.ok_or_else(|| {
        Exit::Usage
            .because(format!("there is no program `{}`", command.display()))
            .hint("install it, or give its path; Lonca's own flags go before the command")
    })?;
    std::path::absolute(&found).at(&found)
}

/// Writes a script that starts the harness in the workspace, and returns its path.
pub fn write_script(
    harness: &Harness,
    scratch: &Path,
    workspace: &Workspace,
    grant: &Grant,
) -> Result<PathBuf> {
    let program = find_program(harness.name.as_ref()).unwrap_or_else(|_| harness.name.into());
    let setting = Setting {
        scratch,
        workspace,
        grant,
        is_inside: false,
        program: &program,
        arguments: &[],
        prompt: None,
    };
    let Launch { arguments, env, .. } = harness.launch(&setting)?;
    let env = env.iter().map(|(name, value)| format!("{name}={}", value.display()));
    let command = words(
        env.chain([program.display().to_string()])
            .chain(arguments.iter().map(|it| it.display().to_string())),
    );
    let script = format!(
        "#!/bin/sh\ncd {} && exec env {command} \"$@\"\n",
        quoted(workspace.root.display())
    );
    Folder::new(scratch).write(harness.name.as_ref(), script.as_bytes(), true).at(scratch)?;
    Ok(scratch.join(harness.name))
}
