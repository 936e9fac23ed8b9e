//! What adapters share when they put a harness's command line together.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use lonca_core::Grant;
use lonca_daemon::files::Folder;
use lonca_daemon::sandbox;
use serde_json::Value;

use super::{AGENT_INSTRUCTIONS, Harness, Invocation};
use crate::agent::needs::Needs;
use crate::base::failure::{AtPath, Result};
use crate::base::program::{find_program, own_program};
use crate::base::text::{quoted, words};
use crate::workspace::Workspace;

/// Where, and for what, a harness is started.
pub struct Setting<'a> {
    pub invocation: Invocation<'a>,
    pub scratch: &'a Path,
    pub grant: &'a Grant,
    /// What it is given in Lonca's sandbox; `None` if it runs outside.
    pub sandbox: Option<&'a Needs>,
    pub program: &'a Path,
    pub prompt: Option<&'a str>,
}

#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<OsString>,
    pub env: BTreeMap<String, OsString>,
}

impl Setting<'_> {
    /// The words that run a `lonca` command as this workspace's agent, from anywhere.
    pub(super) fn lonca(&self, command: &[&str]) -> Result<(String, Vec<String>)> {
        let program = if self.sandbox.is_some() { sandbox::PROGRAM.into() } else { own_program()? };
        let root = self.invocation.workspace_text();
        let arguments = ["-C", &root].into_iter().chain(command.iter().copied());
        Ok((program.display().to_string(), arguments.map(str::to_owned).collect()))
    }

    /// The hook as a shell command. Before a call, any failure to run it blocks the call.
    pub(super) fn hook(&self, harness: &Harness, event: &str, flags: &[String]) -> Result<String> {
        let (program, arguments) = self.lonca(&["hook", harness.name])?;
        let command = words([&program].into_iter().chain(&arguments).chain(flags));
        Ok(match event == harness.events.before {
            true => format!(
                "{command} || {{ [ $? = 2 ] || echo 'lonca: the hook did not run' >&2; exit 2; }}"
            ),
            false => command,
        })
    }

    pub(super) fn rules(&self) -> String {
        let task = self.grant.task.as_ref().map(|task| format!("\nYour task: {task}\n"));
        format!("{AGENT_INSTRUCTIONS}{}", task.unwrap_or_default())
    }

    /// The settings that must outrank the user's in the sandbox.
    pub(super) fn overrides(&self) -> Value {
        self.sandbox.map(|needs| needs.overrides.clone()).unwrap_or_default()
    }

    /// `arguments`, and then the first prompt unless they end in one of their own.
    pub(super) fn with_prompt_last(&self, mut arguments: Vec<OsString>) -> Vec<OsString> {
        let is_prose =
            |word: &OsString| word.to_str().is_some_and(|it| it.contains(' ') && !it.contains('='));
        let prompt = self.prompt.filter(|_| !arguments.last().is_some_and(is_prose));
        arguments.extend(prompt.into_iter().flat_map(|it| ["--".into(), it.into()]));
        arguments
    }

    /// The user's arguments, and the first prompt in the flag for a terminal or for none, unless
    /// they have such a flag already.
    pub(super) fn with_prompt_flag(&self, interactive: &str, headless: &str) -> Vec<OsString> {
        let has_prompt = self.invocation.has_flag(&["-i", "-p", interactive, headless]);
        let flag = if std::io::stdin().is_terminal() { interactive } else { headless };
        let prompt = self.prompt.filter(|_| !has_prompt).map(|it| format!("{flag}={it}").into());
        self.invocation.arguments.iter().cloned().chain(prompt).collect()
    }

    /// The home that the harness has in a sandbox, as seen from outside.
    pub(super) fn home(&self) -> Folder {
        Folder::new(self.scratch.join("home"))
    }

    /// Writes a file into that home, and returns the path at which the harness finds it.
    pub(super) fn write(&self, place: &str, text: impl ToString) -> Result<PathBuf> {
        let home = self.home();
        home.write(place.as_ref(), text.to_string().as_bytes(), false).at(place.as_ref())?;
        Ok(if self.sandbox.is_some() {
            Path::new(sandbox::HOME).join(place)
        } else {
            home.join(place)
        })
    }
}

/// The hook's flags for a harness that runs a server's name and its tool's together.
pub(super) fn server_flags<'a>(
    servers: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Vec<String> {
    servers.map(|(name, _)| format!("--mcp-server={name}")).collect()
}

/// Writes a script that starts the harness in the workspace, and returns its path.
pub fn write_script(
    harness: &Harness,
    scratch: &Path,
    workspace: &Workspace,
    grant: &Grant,
) -> Result<PathBuf> {
    let program = find_program(harness.name).unwrap_or_else(|_| harness.name.into());
    let checkout = workspace.marker.checkout.as_deref();
    let invocation = Invocation { checkout, workspace: &workspace.root, arguments: &[] };
    let setting =
        Setting { invocation, scratch, grant, sandbox: None, program: &program, prompt: None };
    let Launch { arguments, env } = harness.launch(&setting)?;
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
