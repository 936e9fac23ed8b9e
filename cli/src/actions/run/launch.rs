//! Starting the agent's program, in a sandbox or without one.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use lonca_core::{Grant, Op, Outcome};
use lonca_daemon::sandbox::{self, Forward};

use super::{AgentRun, Ending};
use crate::actions::context::Context;
use crate::agent;
use crate::agent::harness::{self, Invocation, Launch};
use crate::agent::needs::Needs;
use crate::agent::sandbox::{fallback, provide};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::base::terminal;
use crate::base::text::listed;
use crate::client::repo::Decided;

/// What is passed into a sandbox so that its terminal works.
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "SHELL"];

impl AgentRun<'_> {
    pub(super) fn without_sandbox(&mut self, context: &Context) -> Result<Ending> {
        let level = match (self.harness, self.grant.harness_sandbox) {
            (None, _) => "unobserved",
            (Some(_), false) => "hooks, once they call in",
            (Some(_), true) => "hookssandbox, once they call in",
        };
        self.announce(context, &format!("no sandbox of Lonca's; {level}"));
        let launch = self.launch(None)?;
        let mut command = fallback::command(&self.program, &launch.arguments, &self.folder);
        command.envs(launch.env);
        terminal::run(command).at(&self.program).map(Ending::Exited)
    }

    pub(super) fn in_sandbox(&mut self, context: &mut Context, publish: &[u16]) -> Result<Ending> {
        let op = Op::SessionIsolate { session: self.grant.session };
        let receipt = context.submit(&context.human()?, &op)?;
        if receipt.decision.outcome != Outcome::Allow {
            return Ok(Ending::Refused(Decided { op, receipt }.into()));
        }
        self.announce(context, "isolated");
        let needs = self.harness.map(|it| it.needs(&self.invocation())).transpose()?;
        let (needs, marker) = (needs.unwrap_or_default(), &self.workspace.marker);
        let mut forwards = agent::sandbox::forwards(&self.config)?;
        let socket = provide::open_daemon_door(&mut forwards, &context.client.connection, marker)
            .at("/tmp".as_ref())?;
        for &port in publish {
            let outer = forwards.publish(port).at("a loopback port".as_ref())?;
            context.reporter.notice("lonca", format!("port {port} is at http://127.0.0.1:{outer}"));
        }
        let toolchains = agent::sandbox::toolchains(&context.client, &self.workspace, &self.config);
        let mut spec =
            self.sandbox.spec(&mut context.client, &self.workspace, &toolchains, socket)?;
        self.sandbox.lend_virtualenv(&mut spec, &self.workspace, &self.program)?;
        for (what, remedy) in
            self.sandbox.provide_files(&mut spec, &toolchains, &self.program, &needs)?
        {
            context.reporter.notice("left out", format!("{what}; {remedy}"));
        }
        let network = self.sandbox.provide_network(
            (&mut spec, &mut forwards),
            (&context.client.connection, marker),
            (&self.config, &toolchains),
            &needs,
        )?;
        let launch = self.launch(Some(&needs))?;
        let terminal =
            TERMINAL_VARIABLES.iter().filter_map(|it| Some((it.to_string(), env::var_os(it)?)));
        spec.env.extend(terminal.chain(launch.env));
        forwards.fit(&mut spec, &own_program()?);
        let words: Vec<OsString> =
            [self.program.clone().into()].into_iter().chain(launch.arguments).collect();
        let command = self.sandbox.command(spec, &self.folder, &words)?;
        let watch = self.sandbox.watch(&mut context.client, &self.workspace)?;
        let (status, overrun) =
            terminal::run_on_own_terminal(command, watch).at("bwrap".as_ref())?;
        if let Some(overrun) = overrun {
            context.reporter.notice("lonca", format!("the agent was killed, since {overrun}"));
        }
        let refused = network.refused.lock();
        if !refused.is_empty() {
            context.reporter.notice(
                "lonca",
                format!("refused {}; `[sandbox] hosts` lets a host through", listed(&*refused)),
            );
        }
        Ok(Ending::Exited(status))
    }

    fn invocation(&self) -> Invocation<'_> {
        let checkout = self.workspace.marker.checkout.as_deref();
        Invocation { checkout, workspace: &self.workspace.root, arguments: &self.arguments }
    }

    fn launch(&self, sandbox: Option<&Needs>) -> Result<Launch> {
        let mut launch = match self.harness {
            Some(harness) => harness.launch(&harness::Setting {
                invocation: self.invocation(),
                scratch: &self.sandbox.folders.scratch,
                grant: &self.grant,
                sandbox,
                program: &self.program,
                prompt: self.prompt.as_deref(),
            })?,
            None => Launch { arguments: self.arguments.clone(), ..Launch::default() },
        };
        launch
            .env
            .extend(self.prompt.as_ref().map(|prompt| ("LONCA_TASK".to_owned(), prompt.into())));
        Ok(launch)
    }

    fn announce(&self, context: &Context, protection: &str) {
        let (Grant { agent, session, .. }, root) = (&self.grant, self.workspace.root.display());
        context.reporter.notice("lonca", format!("{agent}/{session} ({protection}) in {root}"));
    }
}

/// The first program in a sandbox. It returns the command's own status.
pub fn inside(forward: &Forward, command: &[OsString]) -> Result<i32> {
    let (program, arguments) = command.split_first().ok_or(Exit::Usage.because("no command"))?;
    sandbox::open_inside(forward).at("a forwarded port".as_ref())?;
    terminal::adopt();
    let mut command = Command::new(program);
    command.args(arguments);
    terminal::run(command).at(program.as_ref())
}
