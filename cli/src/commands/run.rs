//! `lonca run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use clap::CommandFactory;
use lonca_core::policy::Config;
use lonca_core::{Grant, Line, Millis, Op, Outcome};
use lonca_daemon::event::Happening;
use lonca_daemon::protocol::{Fate, GetEvents};
use lonca_daemon::sandbox::{self, Forward};
use lonca_store::Store;
use serde_json::json;

use super::opening::{Opening, Origin};
use super::{change, check, describe, events, init};
use crate::agent::harness::{self, Harness, Invocation, Launch};
use crate::agent::needs::Needs;
use crate::agent::sandbox::{self as enclosure, Enclosure, provide};
use crate::agent::taint::{self, TaintWatch};
use crate::app::App;
use crate::args::{Arguments, Run};
use crate::failure::{AtPath, Exit, Result};
use crate::output::{listed, quoted};
use crate::preferences::config_folder;
use crate::program::{find_program, own_program};
use crate::workspace::{Local, Workspace};
use crate::{notify, presence, terminal};

/// What is passed into a sandbox so that its terminal works.
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "SHELL"];

/// One agent's run, once it has its session.
struct Stay<'a> {
    workspace: Workspace,
    enclosure: Enclosure,
    grant: Grant,
    config: Config,
    harness: Option<&'a Harness>,
    program: PathBuf,
    arguments: Vec<OsString>,
    prompt: Option<String>,
}

pub fn run(app: &mut App, arguments: Run) -> Result {
    let Run {
        agent,
        harness,
        resume,
        publish,
        without_sandbox,
        harness_sandbox,
        terms,
        mut command,
    } = arguments;
    let origin = Origin::of(app, resume.as_deref())?;
    let program = find_program(command.remove(0))?;
    let name = program.file_name().and_then(|name| init::as_name(&name.to_string_lossy()));
    let adapter = harness.as_ref().or(name.as_ref()).and_then(|name| harness::named(name.as_str()));
    for flag in misplaced_flags(&command, adapter) {
        let warning = format!(
            "`--{flag}` comes after the command, so {} gets it and Lonca does not; \
             Lonca's own flags go before the command",
            program.file_name().unwrap_or_default().display()
        );
        app.output.aside("warning", warning);
    }
    let is_isolated = is_isolated(app, without_sandbox)?;
    let has_sandbox = adapter.is_some_and(|it| it.has_sandbox);
    let (config, has_ttl) = (app.config()?, terms.ttl.is_some());
    let (task, setback) = (terms.task.clone(), setback(app, &origin)?);
    let Opening { op, receipt, grant, workspace } = Opening::ask(app, origin, terms, |grant| {
        let default = name.filter(|_| grant.resumes.is_none());
        grant.agent = agent.or(default).unwrap_or(grant.agent.clone());
        grant.harness = adapter.and_then(|adapter| adapter.name.parse().ok()).or(harness);
        grant.harness_sandbox =
            !is_isolated && has_sandbox && (harness_sandbox || cfg!(target_os = "macos"));
        if !has_ttl {
            grant.ttl_ms = Millis::minutes(config.sessions.ttl_minutes_max);
        }
    })?;
    let Some(workspace) = workspace.filter(|_| receipt.decision.outcome == Outcome::Allow) else {
        return app.report(&op, &receipt, json!({}), "").map(|_| Exit::Denied);
    };
    presence::attend(&app.link, &workspace.marker, true);
    let prompt = [task.or(grant.task.as_ref().map(Line::to_string)), setback]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}\n\n{b}"));
    let enclosure = Enclosure::of(&app.link.home, &workspace)?;
    let mut stay = Stay {
        workspace,
        enclosure,
        grant,
        config,
        harness: adapter,
        program,
        arguments: command,
        prompt,
    };
    let watch = stay.watch_for_taint(app);
    let status = if is_isolated { stay.in_sandbox(app, &publish) } else { stay.in_the_open(app) };
    let ended = stay.end(app, watch.finish());
    let status = status?;
    ended?;
    std::process::exit(status)
}

/// The flags of `lonca run` among the command's own arguments. One that is also typed before the
/// command is meant for both.
fn misplaced_flags(arguments: &[OsString], harness: Option<&Harness>) -> Vec<String> {
    let name =
        |word: OsString| Some(word.to_str()?.strip_prefix("--")?.split('=').next()?.to_owned());
    let typed: Vec<OsString> = env::args_os().collect();
    let own_count = typed.len().saturating_sub(arguments.len());
    let before: Vec<String> = typed.into_iter().take(own_count).filter_map(name).collect();
    let lonca = Arguments::command();
    let run = lonca.find_subcommand("run").into_iter().flat_map(|run| run.get_arguments());
    let flags: Vec<&str> =
        run.chain(lonca.get_arguments()).filter_map(|it| it.get_long()).collect();
    let is_harnesss = |flag: &str| harness.is_some_and(|it| it.own_flags.contains(&flag));
    let after = arguments.iter().take_while(|it| *it != "--").cloned().filter_map(name);
    after
        .filter(|it| flags.contains(&it.as_str()) && !before.contains(it) && !is_harnesss(it))
        .collect()
}

/// The first program in a sandbox. It ends with the command's own status.
pub fn inside(forward: &Forward, command: &[OsString]) -> Result {
    let (program, arguments) = command.split_first().ok_or(Exit::Usage.because("no command"))?;
    sandbox::open_inside(forward).at("a forwarded port".as_ref())?;
    terminal::adopt();
    let mut command = Command::new(program);
    command.args(arguments);
    std::process::exit(terminal::run(command).at(program.as_ref())?)
}

/// Whether there is a sandbox. Going on without one takes the human's word, once.
fn is_isolated(app: &App, is_agreed: bool) -> Result<bool> {
    let Err(cause) = sandbox::probe() else { return Ok(true) };
    let (folder, file) = (config_folder()?, config_folder()?.join("without-sandbox"));
    if !file.exists() {
        let question = format!(
            "Lonca has no sandbox here: {cause}.\nAn agent can then reach all that you can, your key included, \
             but for what its harness keeps from it."
        );
        let is_terminal = std::io::stdin().is_terminal();
        if !(is_agreed
            || is_terminal
                && app
                    .output
                    .confirm(&format!("{question}\nGo on so, now and from now on?"), false)?)
        {
            return Err(Exit::Trouble
                .because(question)
                .hint("`lonca run --without-sandbox` accepts that, once and for all"));
        }
        let text =
            "`lonca run` goes on where it has no sandbox. Delete this file to be asked again.\n";
        fs::create_dir_all(&folder).and_then(|()| fs::write(&file, text)).at(&file)?;
    }
    Ok(false)
}

/// Why a resumed workspace's last change did not land, for the agent.
fn setback(app: &mut App, origin: &Origin) -> Result<Option<String>> {
    let Origin::Earlier(workspace) = origin else { return Ok(None) };
    let last =
        app.status_of_all()?.sessions.get(&workspace.marker.session).and_then(|it| it.proposed);
    let last = last.map(|seq| change::fetch(app, seq, false)).transpose()?;
    Ok(last.filter(|it| matches!(it.fate, Fate::Denied { .. } | Fate::Rejected { .. })).map(|last| {
        let failure = check::describe(change::failed_runs(&last), 5 * check::EXCERPT_LINES);
        let seq = last.proposal.entry().seq;
        format!("The last change from this workspace, {seq}, was {}{failure}Its edits are still here. Mend it, and propose again.", change::fate(app, &last))
    }))
}

impl Stay<'_> {
    fn in_the_open(&mut self, app: &App) -> Result<i32> {
        let level = match (self.harness, self.grant.harness_sandbox) {
            (None, _) => "unobserved",
            (Some(_), false) => "hooks, once they call in",
            (Some(_), true) => "hookssandbox, once they call in",
        };
        self.announce(app, &format!("no sandbox of Lonca's; {level}"));
        let launch = self.launch(None)?;
        let mut command = Command::new(&self.program);
        command.args(launch.arguments).envs(launch.env).current_dir(&self.workspace.root);
        // OpenCode believes this variable rather than the system.
        command.env("PWD", &self.workspace.root);
        terminal::run(command).at(&self.program)
    }

    fn in_sandbox(&mut self, app: &mut App, publish: &[u16]) -> Result<i32> {
        let op = Op::SessionIsolate { session: self.grant.session };
        let receipt = app.submit(&app.human()?, &op)?;
        if receipt.decision.outcome != Outcome::Allow {
            return app.report(&op, &receipt, json!({}), "").map(|_| Exit::Denied as i32);
        }
        self.announce(app, "isolated");
        let needs = self.harness.map(|it| it.needs(&self.invocation())).transpose()?;
        let (needs, marker) = (needs.unwrap_or_default(), &self.workspace.marker);
        let mut doors = enclosure::doors(&self.config)?;
        let socket = provide::open_daemon_door(&mut doors, &app.link, marker).at("/tmp".as_ref())?;
        for &port in publish {
            let outer = doors.publish(port).at("a loopback port".as_ref())?;
            app.output.aside("lonca", format!("port {port} is at http://127.0.0.1:{outer}"));
        }
        let toolchains = enclosure::toolchains(app, &self.workspace, &self.config);
        let mut jail = self.enclosure.jail(app, &self.workspace, &toolchains, socket)?;
        self.enclosure.lend_virtualenv(&mut jail, &self.workspace, &self.config, &self.program)?;
        for (what, remedy) in
            self.enclosure.provide_files(&mut jail, &toolchains, &self.program, &needs)?
        {
            app.output.aside("left out", format!("{what}; {remedy}"));
        }
        let network = self.enclosure.provide_network(
            (&mut jail, &mut doors),
            (&app.link, marker),
            &self.config,
            &needs,
        )?;
        let launch = self.launch(Some(&needs))?;
        let terminal =
            TERMINAL_VARIABLES.iter().filter_map(|it| Some((it.to_string(), env::var_os(it)?)));
        jail.env.extend(terminal.chain(launch.env));
        doors.fit(&mut jail, &own_program()?);
        let words: Vec<OsString> =
            [self.program.clone().into()].into_iter().chain(launch.arguments).collect();
        let status =
            terminal::run_apart(jail.command(&self.workspace.root, &words)).at("bwrap".as_ref());
        let refused = network.refused.lock();
        if !refused.is_empty() {
            app.output.aside(
                "lonca",
                format!("refused {}; `[sandbox] hosts` lets a host through", listed(&*refused)),
            );
        }
        status
    }

    fn watch_for_taint(&self, app: &App) -> TaintWatch {
        let (repo, session) = (self.workspace.marker.repo.clone(), self.grant.session);
        let agent = self.grant.agent.clone();
        TaintWatch::start(&app.link, repo.clone(), session, move |source| {
            let notice = taint::notice(source.as_str());
            terminal::interject(&notice);
            let event = json!({ "event": "tainted", "session": session, "source": source });
            // A command that waits for a click must not hold the run's end up.
            std::thread::spawn(move || {
                notify::run_command(&repo, &event, &format!("{agent}/{session}: {notice}"))
            });
        })
    }

    fn invocation(&self) -> Invocation<'_> {
        let checkout = self.workspace.marker.checkout.as_deref();
        Invocation { checkout, workspace: &self.workspace.root, arguments: &self.arguments }
    }

    fn launch(&self, sandbox: Option<&Needs>) -> Result<Launch> {
        let mut launch = match self.harness {
            Some(harness) => harness.launch(&harness::Setting {
                invocation: self.invocation(),
                scratch: &self.enclosure.scratch,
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

    fn announce(&self, app: &App, protection: &str) {
        let (Grant { agent, session, .. }, root) = (&self.grant, self.workspace.root.display());
        app.output.aside("lonca", format!("{agent}/{session} ({protection}) in {root}"));
    }

    /// Ends the session, and tells the user what it leaves.
    fn end(mut self, app: &mut App, tainted_by: Option<Line>) -> Result<()> {
        self.enclosure.take_back(&mut self.workspace)?;
        let (session, mut status) = (self.grant.session, app.status()?);
        if status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms)) {
            app.submit(&self.workspace.identity(), &Op::SessionEnd { session })?;
            status = app.status()?;
        }
        let (mut lines, mut landed) = (Vec::new(), Vec::new());
        let call = GetEvents {
            repo: app.repo()?,
            after: Some(0),
            wait_ms: Millis::default(),
            follow: false,
        };
        app.link.client()?.stream::<_, lonca_daemon::Error>(&call, |event| {
            if let (Happening::Landed { change, .. }, true) =
                (&event.what, event.session == Some(session))
            {
                landed.push(*change);
                lines.push(events::describe(&event));
            }
            Ok(())
        })?;
        let last = status
            .sessions
            .get(&session)
            .and_then(|it| it.proposed)
            .filter(|it| !landed.contains(it));
        if let Some(seq) = last {
            let last = change::fetch(app, seq, false)?;
            lines.push(format!("change {seq}: {}", change::fate(app, &last)));
        }
        let unproposed = Local::read(app, &self.workspace, &status, Store::open_read_only)?
            .unproposed(&status, session)?;
        if let Some(delta) = &unproposed {
            self.workspace.marker.left_by = Some(session);
            self.workspace.save()?;
            let again = format!(
                "lonca run --resume {session} {}",
                quoted(self.program.file_name().unwrap_or_default().display())
            );
            lines.push(format!(
                "not landed, and kept in {}: {}`{again}` goes on there",
                self.workspace.root.display(),
                describe::delta(delta)
            ));
        }
        if lines.is_empty() {
            lines.push("nothing was changed".to_owned());
        }
        // A full-screen harness has drawn over the first notice by now.
        let is_drawn_over = self.harness.is_some() && std::io::stderr().is_terminal();
        lines.extend(
            tainted_by.iter().filter(|_| is_drawn_over).map(|it| taint::notice(it.as_str())),
        );
        lines.iter().for_each(|line| app.output.aside("lonca", line));
        let waiting = describe::waiting_change(&status, session);
        let value = json!({ "session": session, "workspace": self.workspace.root, "landed": landed, "waiting": waiting, "tainted_by": tainted_by, "unproposed": unproposed.as_ref().map(describe::delta_json) });
        app.output.result(value, "").map(drop)
    }
}
