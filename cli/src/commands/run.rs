//! `lonca run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fs};

use lonca_core::policy::{Config, HostPattern, OtherHosts};
use lonca_core::{Grant, Line, Millis, Op, Outcome};
use lonca_daemon::event::Happening;
use lonca_daemon::files::Folder;
use lonca_daemon::protocol::{Enter, Fate, GetEvents, Taint};
use lonca_daemon::sandbox::{self, Admission, Doors, Forward};
use lonca_store::Store;
use serde_json::json;

use super::opening::{Opening, Origin};
use super::{change, check, describe, events, init};
use crate::app::App;
use crate::args::Run;
use crate::enclosure::{self, Enclosure};
use crate::failure::{AtPath, Exit, Result};
use crate::harness::{self, Harness, Launch};
use crate::link::Link;
use crate::output::{listed, quoted};
use crate::preferences::config_folder;
use crate::workspace::{Local, Workspace};
use crate::{presence, terminal};

/// What is passed into a sandbox so that its terminal works.
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "SHELL"];
const REFUSALS_SHOWN_MAX: usize = 20;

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
    let program = harness::find_program(&command.remove(0))?;
    let name = program.file_name().and_then(|name| init::as_name(&name.to_string_lossy()));
    let adapter = harness.as_ref().or(name.as_ref()).and_then(|name| harness::named(name.as_str()));
    let is_isolated = is_isolated(app, without_sandbox)?;
    let (config, has_ttl) = (app.config()?, terms.ttl.is_some());
    let (task, setback) = (terms.task.clone(), setback(app, &origin)?);
    let Opening { op, receipt, grant, workspace } = Opening::ask(app, origin, terms, |grant| {
        let default = name.filter(|_| grant.resumes.is_none());
        grant.agent = agent.or(default).unwrap_or(grant.agent.clone());
        grant.harness = adapter.and_then(|adapter| adapter.name.parse().ok()).or(harness);
        grant.harness_sandbox =
            !is_isolated && adapter.is_some() && (harness_sandbox || cfg!(target_os = "macos"));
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
    let status = if is_isolated { stay.in_sandbox(app, &publish) } else { stay.in_the_open(app) };
    let ended = stay.end(app);
    let status = status?;
    ended?;
    std::process::exit(status)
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
        let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stdin());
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
        let launch = self.launch(false)?;
        let mut command = Command::new(&self.program);
        command.args(launch.arguments).envs(launch.env).current_dir(&self.workspace.root);
        terminal::run(command).at(&self.program)
    }

    fn in_sandbox(&mut self, app: &mut App, publish: &[u16]) -> Result<i32> {
        let op = Op::SessionIsolate { session: self.grant.session };
        let receipt = app.submit(&app.human()?, &op)?;
        if receipt.decision.outcome != Outcome::Allow {
            return app.report(&op, &receipt, json!({}), "").map(|_| Exit::Denied as i32);
        }
        self.announce(app, "isolated");
        let (mut doors, refused) = (enclosure::doors(&self.config)?, Arc::default());
        let socket = self.open_doors(&app.link, &mut doors, &refused).at("/tmp".as_ref())?;
        for &port in publish {
            let outer = doors.publish(port).at("a loopback port".as_ref())?;
            app.output.aside("lonca", format!("port {port} is at http://127.0.0.1:{outer}"));
        }
        let launch = self.launch(true)?;
        let toolchains =
            enclosure::toolchains(app, &self.workspace, &self.config).with_program(&self.program);
        let mut jail = self.enclosure.jail(app, &self.workspace, &toolchains, socket)?;
        self.enclosure.lend_virtualenv(&mut jail, &self.workspace, &self.config, &self.program)?;
        let home = Folder::new(self.enclosure.home());
        for (own, inside) in launch.sign_in.iter().filter(|(own, _)| own.is_file()) {
            // The same file and not a copy, since a token that is refreshed voids the old one.
            home.write(inside, b"", false).at(inside)?;
            jail.writable(own, &Path::new(sandbox::HOME).join(inside));
        }
        let names =
            TERMINAL_VARIABLES.iter().chain(self.harness.into_iter().flat_map(|it| it.variables));
        jail.env.extend(
            names.filter_map(|name| Some((name.to_string(), env::var_os(name)?))).chain(launch.env),
        );
        doors.fit(&mut jail, &enclosure::own_program()?);
        let mut program = self.program.clone();
        if !self.is_on_path() {
            // Such as a script of the user's checkout.
            program = program.canonicalize().at(&program)?;
            jail.readable(&program, &program);
        }
        let words: Vec<OsString> = [program.into()].into_iter().chain(launch.arguments).collect();
        let status =
            terminal::run_apart(jail.command(&self.workspace.root, &words)).at("bwrap".as_ref());
        let refused = refused.lock().unwrap_or_else(PoisonError::into_inner);
        if !refused.is_empty() {
            app.output.aside(
                "lonca",
                format!("refused {}; `[sandbox] hosts` lets a host through", listed(&*refused)),
            );
        }
        status
    }

    fn is_on_path(&self) -> bool {
        env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|folder| self.program.parent() == Some(&folder))
    }

    /// Opens the ways to the daemon and to the network. Returns where the first is, inside.
    fn open_doors(
        &self,
        link: &Link,
        doors: &mut Doors,
        refused: &Arc<Mutex<BTreeSet<String>>>,
    ) -> std::io::Result<PathBuf> {
        let marker = self.workspace.marker.clone();
        let mut confined = link.another();
        confined.session =
            Some(Enter { repo: marker.repo.clone(), session: marker.session, token: None });
        let (confined, mut hosts) = (Arc::new(confined), self.config.sandbox.hosts.clone());
        for (host, port) in self.harness.into_iter().flat_map(Harness::model_hosts) {
            match host.as_str() {
                "localhost" | "127.0.0.1" | "[::1]" => doors.service(port)?,
                _ => hosts.extend(format!("{host}:{port}").parse::<HostPattern>()),
            }
        }
        let (config, refused, daemon) =
            (self.config.clone(), Arc::clone(refused), Arc::clone(&confined));
        doors.proxy(move |host, port| {
            let source = Line::flatten(&format!("web:{host}"));
            let taint = Taint {
                repo: marker.repo.clone(),
                session: marker.session,
                token: marker.token.clone(),
                source,
            };
            // The taint is on the disk before the host's name is even looked up.
            let taints = || {
                daemon
                    .another()
                    .call(&taint)
                    .is_ok_and(|it| it.is_none_or(|it| it.decision.outcome == Outcome::Allow))
            };
            match Admission::by(&hosts, host, port) {
                Some(admission) => admission,
                None if config.taint.trusted.contains(&taint.source) => Admission::Public,
                None if config.sandbox.other_hosts == OtherHosts::Taint && taints() => {
                    Admission::Public
                }
                None => {
                    let mut refused = refused.lock().unwrap_or_else(PoisonError::into_inner);
                    if refused.len() < REFUSALS_SHOWN_MAX {
                        refused.insert(format!("{host}:{port}"));
                    }
                    Admission::Refused(format!("{host}:{port} is not in `[sandbox] hosts`"))
                }
            }
        })?;
        doors.socket("daemon", move |inside| {
            let daemon =
                confined.connect().map_err(|failure| std::io::Error::other(failure.cause))?;
            sandbox::splice(inside, daemon.into_stream())
        })
    }

    fn launch(&self, is_inside: bool) -> Result<Launch> {
        let mut launch = match self.harness {
            Some(harness) => harness.launch(&harness::Setting {
                scratch: &self.enclosure.scratch,
                workspace: &self.workspace,
                grant: &self.grant,
                is_inside,
                program: &self.program,
                arguments: &self.arguments,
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
    fn end(mut self, app: &mut App) -> Result<()> {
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
        lines.iter().for_each(|line| app.output.aside("lonca", line));
        let waiting = describe::waiting_change(&status, session);
        let value = json!({ "session": session, "workspace": self.workspace.root, "landed": landed, "waiting": waiting, "unproposed": unproposed.as_ref().map(describe::delta_json) });
        app.output.result(value, "").map(drop)
    }
}
