//! The command that is run as an agent, and how it is confined.

use std::ffi::OsString;
use std::path::PathBuf;

use lonca_core::{Grant, Name};
use serde::{Deserialize, Serialize};

use super::consent;
use crate::actions::context::Context;
use crate::actions::init;
use crate::agent::harness::{self, Harness};
use crate::base::failure::{Exit, Result};
use crate::base::program::find_program;

/// What the user has typed.
pub struct CommandOptions {
    pub agent: Option<Name>,
    pub harness: Option<Name>,
    pub without_sandbox: bool,
    pub harness_sandbox: bool,
    pub words: Vec<OsString>,
    /// The command's flags that are spelt like Lonca's own, and so may be misplaced.
    pub lonca_flags: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentCommand {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The name that the user gave the agent.
    agent: Option<Name>,
    pub harness: Option<Name>,
    pub is_isolated: bool,
    harness_sandbox: bool,
}

impl AgentCommand {
    pub fn find(context: &Context, options: CommandOptions) -> Result<Self> {
        let (first, arguments) =
            options.words.split_first().ok_or(Exit::Usage.because("no command"))?;
        let program = find_program(first)?;
        let name = init::as_name(&file_name(&program));
        let adapter = options.harness.as_ref().or(name.as_ref());
        let adapter = adapter.and_then(|name| harness::named(name.as_str()));
        let is_its_own = |flag: &str| adapter.is_some_and(|it| it.own_flags.contains(&flag));
        for flag in options.lonca_flags.iter().filter(|flag| !is_its_own(flag)) {
            let warning = format!(
                "`--{flag}` comes after the command, so {} gets it and Lonca does not; \
                 Lonca's own flags go before the command",
                file_name(&program)
            );
            context.reporter.notice("warning", warning);
        }
        let is_isolated = consent::has_sandbox(context, options.without_sandbox)?;
        Ok(Self {
            program,
            arguments: arguments.to_vec(),
            agent: options.agent,
            harness: adapter.and_then(|adapter| adapter.name.parse().ok()).or(options.harness),
            is_isolated,
            harness_sandbox: !is_isolated
                && adapter.is_some_and(|it| it.has_sandbox)
                && (options.harness_sandbox || cfg!(target_os = "macos")),
        })
    }

    pub fn adapter(&self) -> Option<&'static Harness> {
        harness::named(self.harness.as_ref()?.as_str())
    }

    pub fn program_name(&self) -> String {
        file_name(&self.program)
    }

    /// Names the agent and its harness in `grant`.
    pub fn name_in(&self, grant: &mut Grant) {
        let default = init::as_name(&self.program_name()).filter(|_| grant.resumes.is_none());
        grant.agent = self.agent.clone().or(default).unwrap_or(grant.agent.clone());
        (grant.harness, grant.harness_sandbox) = (self.harness.clone(), self.harness_sandbox);
    }
}

fn file_name(program: &std::path::Path) -> String {
    program.file_name().unwrap_or_default().display().to_string()
}
