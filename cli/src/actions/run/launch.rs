//! Starting the agent's program, in a sandbox or without one.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use lonca_core::Grant;
use lonca_daemon::sandbox::{self, Forward};

use super::{AgentRun, Attendance, Briefing};
use crate::actions::context::Context;
use crate::agent;
use crate::agent::console::Streams;
use crate::agent::harness::{self, Harness, Invocation, Launch};
use crate::agent::headless::Unattended;
use crate::agent::needs::Needs;
use crate::agent::runs::Trouble;
use crate::agent::sandbox::{fallback, provide};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::base::terminal;
use crate::base::text::listed;

/// What is passed into a sandbox so that its terminal works.
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "SHELL"];
/// These keep Git and its like from waiting for somebody at a pager, an editor or a password.
const UNATTENDED_VARIABLES: [(&str, &str); 4] =
    [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")];

impl AgentRun {
    /// Runs the agent, records how that ended, and returns its status.
    pub fn launch(
        &mut self,
        context: &mut Context,
        briefing: &Briefing,
        publish: &[u16],
    ) -> Result<i32> {
        let (status, trouble) = match self.command.is_isolated {
            true => self.in_sandbox(context, briefing, publish)?,
            false => self.without_sandbox(context, briefing)?,
        };
        // The user has seen the agent fail, but not why Lonca ended it.
        if let Some(trouble) = trouble.as_ref().filter(|_| self.console.was_cut()) {
            context.reporter.notice("lonca", format!("the agent {}", trouble.detail));
        }
        self.console.run.end(trouble).map(|()| status)
    }

    fn without_sandbox(
        &mut self,
        context: &Context,
        briefing: &Briefing,
    ) -> Result<(i32, Option<Trouble>)> {
        let level = match (self.command.adapter(), self.grant.harness_sandbox) {
            (None, _) => "unobserved",
            (Some(_), false) => "hooks, once they call in",
            (Some(_), true) => "hookssandbox, once they call in",
        };
        self.announce(context, &format!("no sandbox of Lonca's; {level}"));
        let (launch, program) = (self.prepare(briefing, None)?, &self.command.program);
        let start = ["inside".into(), "--".into(), program.into()];
        let words: Vec<OsString> = start.into_iter().chain(launch.arguments).collect();
        let mut command = fallback::command(own_program()?, &words, &self.folder);
        command.envs(launch.env);
        self.console.supervise(command, self.streams(briefing), self.deadline, None).at(program)
    }

    fn in_sandbox(
        &mut self,
        context: &mut Context,
        briefing: &Briefing,
        publish: &[u16],
    ) -> Result<(i32, Option<Trouble>)> {
        self.announce(context, "isolated");
        let needs = self.command.adapter().map(|it| it.needs(&self.invocation())).transpose()?;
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
        self.sandbox.lend_virtualenv(&mut spec, &self.workspace, &self.command.program)?;
        for (what, remedy) in
            self.sandbox.provide_files(&mut spec, &toolchains, &self.command.program, &needs)?
        {
            context.reporter.notice("left out", format!("{what}; {remedy}"));
        }
        let network = self.sandbox.provide_network(
            (&mut spec, &mut forwards),
            (&context.client.connection, marker),
            (&self.config, &toolchains),
            &needs,
        )?;
        let launch = self.prepare(briefing, Some(&needs))?;
        let terminal =
            TERMINAL_VARIABLES.iter().filter_map(|it| Some((it.to_string(), env::var_os(it)?)));
        spec.env.extend(terminal.chain(launch.env));
        forwards.fit(&mut spec, &own_program()?);
        let words: Vec<OsString> =
            [self.command.program.clone().into()].into_iter().chain(launch.arguments).collect();
        let command = self.sandbox.command(spec, &self.folder, &words)?;
        let watch = self.sandbox.watch(&mut context.client, &self.workspace)?;
        let ended =
            self.console.supervise(command, self.streams(briefing), self.deadline, Some(watch));
        let refused = network.refused.lock();
        if !refused.is_empty() {
            context.reporter.notice(
                "lonca",
                format!("refused {}; `[sandbox] hosts` lets a host through", listed(&*refused)),
            );
        }
        ended.at("bwrap".as_ref())
    }

    fn invocation(&self) -> Invocation<'_> {
        let checkout = self.workspace.marker.checkout.as_deref();
        Invocation { checkout, workspace: &self.workspace.root, arguments: &self.command.arguments }
    }

    fn streams(&self, briefing: &Briefing) -> Streams {
        match (&briefing.attendance, self.command.adapter()) {
            (Attendance::User, _) => Streams::Users,
            (_, Some(harness)) => Streams::Events(harness.headless.read_event),
            (_, None) => Streams::Unseen,
        }
    }

    fn prepare(&self, briefing: &Briefing, sandbox: Option<&Needs>) -> Result<Launch> {
        let Briefing { task, feedback, attendance } = briefing;
        let both = task.iter().chain(feedback).cloned().reduce(|a, b| format!("{a}\n\n{b}"));
        let (mut arguments, mut env) = (self.command.arguments.clone(), Vec::new());
        let (prompt, task) = match attendance {
            Attendance::User => (&both, &both),
            Attendance::Nobody { conversation } => {
                env.extend(UNATTENDED_VARIABLES);
                if let Some(Harness { headless, .. }) = self.command.adapter() {
                    let (invocation, is_sandboxed) = (self.invocation(), sandbox.is_some());
                    let conversation = conversation.as_ref();
                    arguments = (headless.arguments)(&Unattended {
                        invocation,
                        is_sandboxed,
                        conversation,
                    });
                    env.extend(headless.sandbox_env.iter().filter(|_| is_sandboxed));
                }
                (if conversation.is_some() && feedback.is_some() { feedback } else { &both }, task)
            }
        };
        let mut launch = match self.command.adapter() {
            Some(harness) => harness.launch(&harness::Setting {
                invocation: Invocation { arguments: &arguments, ..self.invocation() },
                scratch: &self.sandbox.folders.scratch,
                grant: &self.grant,
                sandbox,
                program: &self.command.program,
                prompt: prompt.as_deref(),
            })?,
            None => Launch { arguments, ..Launch::default() },
        };
        env.extend(task.as_deref().map(|task| ("LONCA_TASK", task)));
        env.extend(feedback.as_deref().map(|feedback| ("LONCA_FEEDBACK", feedback)));
        launch.env.extend(env.into_iter().map(|(name, value)| (name.to_owned(), value.into())));
        Ok(launch)
    }

    fn announce(&self, context: &Context, protection: &str) {
        let (Grant { agent, session, .. }, root) = (&self.grant, self.workspace.root.display());
        context.reporter.notice("lonca", format!("{agent}/{session} ({protection}) in {root}"));
    }
}

/// The first program of an agent, in a sandbox or not. It returns the command's own status.
pub fn inside(forward: &Forward, command: &[OsString]) -> Result<i32> {
    let (program, arguments) = command.split_first().ok_or(Exit::Usage.because("no command"))?;
    sandbox::open_inside(forward).at("a forwarded port".as_ref())?;
    let mut command = Command::new(program);
    command.args(arguments);
    terminal::lead_session(command).at(program.as_ref())
}
