//! One function for each command.

mod approvals;
pub mod change;
mod check;
mod clean;
mod daemon;
pub mod describe;
pub mod events;
mod explain;
mod files;
mod human;
mod init;
pub mod lease;
mod log;
mod negotiate;
mod opening;
mod policy;
mod policy_check;
mod policy_test;
pub mod propose;
mod run;
mod session;
mod status;
mod undo;

use lonca_daemon::sandbox::Forward;

use crate::app::App;
use crate::args::{Cap, Command, Daemon, Global, Human, Lease, Policy, Session};
use crate::failure::{AtPath, Result};
use crate::output::Output;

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
        Command::Hook { harness } => crate::hook::run(&harness, global, output),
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
        Command::Log { last } => log::run(app, last),
        Command::Explain { seq } => explain::run(app, seq),
        Command::Policy(Policy::Show) => policy::show(app),
        Command::Policy(Policy::Check(paths)) => policy::check(app, &paths),
        Command::Policy(Policy::Set { paths, force }) => policy::set(app, &paths, force),
        Command::Policy(Policy::Edit { yes }) => policy::edit(app, yes),
        Command::Human(Human::Keygen { name }) => human::keygen(app, &name),
        Command::Human(Human::Enroll { name, key }) => human::enroll(app, name, &key),
        Command::Daemon { command: None } => daemon::run(app),
        Command::Daemon { command: Some(Daemon::Stop) } => daemon::stop(app),
        Command::Symbols { .. }
        | Command::MergeFile(_)
        | Command::Policy(Policy::Schema | Policy::Test { .. })
        | Command::Hook { .. }
        | Command::Inside { .. } => run(command, Global::default(), &app.output),
    }
}
