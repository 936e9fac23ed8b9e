//! One function for each command.

mod advise;
mod approvals;
pub mod backup;
mod blame;
pub mod change;
pub mod check;
pub mod clean;
mod daemon;
pub mod describe;
mod doctor;
pub mod events;
mod explain;
mod files;
mod human;
mod incident;
mod init;
mod install;
pub mod lease;
pub mod log;
mod negotiate;
mod opening;
pub mod policy;
mod policy_check;
mod policy_test;
pub mod propose;
mod review;
mod run;
mod session;
mod session_show;
pub mod status;
mod try_out;
mod undo;

use clap::CommandFactory;
use lonca_daemon::sandbox::Forward;

use crate::app::App;
use crate::args::{Arguments, Cap, Command, Global, Lease, Policy, Session};
use crate::failure::{AtPath, Result};
use crate::output::Output;
use crate::{agent, bridge, notify, ui};

pub fn run(command: Command, global: Global, output: &Output) -> Result {
    if let Some(folder) = &global.folder {
        std::env::set_current_dir(folder).at(folder)?;
    }
    // These need neither a home nor a daemon.
    match command {
        Command::Symbols { file } => files::symbols(output, &file),
        Command::MergeFile(arguments) => files::merge(output, &arguments),
        Command::Policy(Policy::Schema) => policy::schema(output),
        Command::Policy(Policy::Test { scenarios, paths }) => {
            policy_test::run(output, &scenarios, &paths)
        }
        Command::Inside { port, publish, command } => {
            run::inside(&Forward { ports: port, published: publish }, &command)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lonca", &mut script);
            output.bytes(&script)
        }
        Command::Helper { socket } => agent::sandbox::helpers::call(&socket),
        Command::RenewSignIn => agent::sign_in::renew_from_stdin(),
        Command::Hook { harness, mcp_server } => {
            crate::hook::run(&harness, mcp_server, global, output)
        }
        command => run_in(&mut App::new(global, output.clone())?, command),
    }
}

/// Runs a command, and then tells an agent what has happened to its session meanwhile.
pub fn run_in(app: &mut App, command: Command) -> Result {
    let exit = dispatch(app, command);
    if app.workspace.is_some() && app.link.is_connected() {
        for news in events::news(app) {
            app.output.aside("news", news);
        }
    }
    exit
}

fn dispatch(app: &mut App, command: Command) -> Result {
    match command {
        Command::Init(arguments) => init::run(app, arguments),
        Command::Run(arguments) => run::run(app, *arguments),
        Command::Status => status::run(app),
        Command::Session(Session::Start(arguments)) => session::start(app, *arguments),
        Command::Session(Session::List) => session::list(app),
        Command::Session(Session::Show { session }) => session_show::run(app, session),
        Command::Session(Session::End { session }) => session::end(app, session),
        Command::Cap(Cap::Attenuate(terms)) => session::attenuate(app, *terms),
        Command::Cap(Cap::Revoke { session }) => session::revoke(app, session),
        Command::Clean { dry_run } => clean::run(app, dry_run),
        Command::Lease(Lease::Acquire { wanted, wait }) => lease::acquire(app, &wanted, wait),
        Command::Lease(Lease::Interest(wanted)) => lease::interest(app, &wanted),
        Command::Lease(Lease::Renew) => lease::renew(app),
        Command::Lease(Lease::Release { symbols }) => lease::release(app, &symbols),
        Command::Lease(Lease::List) => lease::list(app),
        Command::Negotiate(what) => negotiate::run(app, what),
        Command::Events { follow, after } => events::run(app, after, follow),
        Command::Mcp => crate::mcp::serve(app),
        Command::Diff { patch } => propose::diff(app, patch),
        Command::Propose(arguments) => propose::run(app, &arguments),
        Command::Withdraw { change } => change::withdraw(app, change),
        Command::Sync { keep } => propose::sync(app, &keep),
        Command::Change { id, wait } => change::show(app, id, wait),
        Command::Pending => approvals::pending(app),
        Command::Approve { seq, wait } => approvals::approve(app, &seq, wait),
        Command::Reject { seq, message } => approvals::reject(app, seq, &message),
        Command::Undo { seq, wait } => undo::run(app, seq, wait),
        Command::Revert(arguments) => undo::revert(app, &arguments),
        Command::Check => check::run(app),
        Command::Log(arguments) => log::run(app, arguments),
        Command::Show { seq } => log::show(app, seq),
        Command::Blame { file } => blame::run(app, &file),
        Command::Explain { seq } => explain::run(app, seq),
        Command::Policy(Policy::Show) => policy::show(app),
        Command::Policy(Policy::Check(paths)) => policy::check(app, &paths),
        Command::Policy(Policy::Set { paths, force }) => policy::set(app, &paths, force),
        Command::Policy(Policy::Edit { yes }) => policy::edit(app, yes),
        Command::Policy(Policy::Trust { source }) => policy::trust(app, &source),
        Command::Human(command) => human::run(app, command),
        Command::Daemon { command } => daemon::run(app, command),
        Command::Review => review::run(app),
        Command::Ui { port } => ui::serve(app, port),
        Command::Try { seq, into, run } => try_out::run(app, seq, into, run),
        Command::Advise { seq } => advise::run(app, seq),
        Command::Notify => notify::run(app),
        Command::Pull(arguments) => bridge::pull::run(app, arguments),
        Command::Push(arguments) => match &arguments.branch {
            Some(branch) => bridge::branch::run(app, &arguments, branch),
            None => bridge::push::run(app, &arguments),
        },
        Command::RemoteHelper { name, .. } => bridge::helper::run(app, name),
        Command::Leave => bridge::leave::run(app),
        Command::Freeze { message } => incident::freeze(app, &message),
        Command::Unfreeze => incident::unfreeze(app),
        Command::Redact { seq, message, yes } => incident::redact(app, seq, &message, yes),
        Command::Backup { file } => backup::backup(app, &file),
        Command::Restore { file } => backup::restore(app, &file),
        Command::Doctor => doctor::run(app),
        Command::Completions { .. }
        | Command::Symbols { .. }
        | Command::MergeFile(_)
        | Command::Policy(Policy::Schema | Policy::Test { .. })
        | Command::Hook { .. }
        | Command::Helper { .. }
        | Command::RenewSignIn
        | Command::Inside { .. } => run(command, Global::default(), &app.output),
    }
}
