//! One function for each command.

mod approvals;
mod change;
mod check;
mod daemon;
mod describe;
mod explain;
mod files;
mod human;
mod init;
mod lease;
mod log;
mod policy;
mod policy_check;
mod policy_test;
mod propose;
mod session;
mod status;
mod undo;

use crate::app::App;
use crate::args::{Command, Daemon, Global, Human, Lease, Policy, Session};
use crate::failure::Result;
use crate::output::Output;

pub fn run(command: Command, global: Global, output: Output) -> Result {
    // Made on demand, since some commands need neither a home nor a daemon.
    let app = || App::new(global, output);
    match command {
        Command::Init(arguments) => init::run(&mut app()?, arguments),
        Command::Status => status::run(&mut app()?),
        Command::Session(Session::Start(arguments)) => session::start(&mut app()?, arguments),
        Command::Session(Session::List) => session::list(&mut app()?),
        Command::Session(Session::End { session }) => session::end(&mut app()?, session),
        Command::Symbols { file } => files::symbols(output, &file),
        Command::Lease(Lease::Acquire { symbols, intent, ttl }) => {
            lease::acquire(&mut app()?, &symbols, &intent, ttl)
        }
        Command::Lease(Lease::Release { symbols }) => lease::release(&mut app()?, &symbols),
        Command::Lease(Lease::List) => lease::list(&mut app()?),
        Command::Diff { patch } => propose::diff(&mut app()?, patch),
        Command::Propose(arguments) => propose::run(&mut app()?, &arguments),
        Command::Withdraw { change } => change::withdraw(&mut app()?, change),
        Command::Sync { keep } => propose::sync(&mut app()?, &keep),
        Command::Change { id, wait } => change::show(&mut app()?, id, wait),
        Command::Pending => approvals::pending(&mut app()?),
        Command::Approve { seq, wait } => approvals::approve(&mut app()?, &seq, wait),
        Command::Reject { seq, message } => approvals::reject(&mut app()?, seq, &message),
        Command::Undo { seq, wait } => undo::run(&mut app()?, seq, wait),
        Command::Revert(arguments) => undo::revert(&mut app()?, &arguments),
        Command::Check => check::run(&mut app()?),
        Command::Inside { port, command } => check::inside(port, &command),
        Command::Log { last } => log::run(&mut app()?, last),
        Command::Explain { seq } => explain::run(&mut app()?, seq),
        Command::Policy(Policy::Show) => policy::show(&mut app()?),
        Command::Policy(Policy::Check(paths)) => policy::check(&mut app()?, &paths),
        Command::Policy(Policy::Set { paths, force }) => policy::set(&mut app()?, &paths, force),
        Command::Policy(Policy::Edit { yes }) => policy::edit(&mut app()?, yes),
        Command::Policy(Policy::Test { scenarios, paths }) => {
            policy_test::run(output, &scenarios, &paths)
        }
        Command::Policy(Policy::Schema) => policy::schema(output),
        Command::Human(Human::Keygen { name }) => human::keygen(&app()?, &name),
        Command::Human(Human::Enroll { name, key }) => human::enroll(&mut app()?, name, &key),
        Command::MergeFile(arguments) => files::merge(output, &arguments),
        Command::Daemon { command: None } => daemon::run(&app()?),
        Command::Daemon { command: Some(Daemon::Stop) } => daemon::stop(&app()?),
    }
}
