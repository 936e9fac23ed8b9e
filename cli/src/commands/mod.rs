//! The command line. Each command parses its arguments, calls an action, and prints a view of the
//! result.

mod answer;
pub mod args;
mod change;
mod daemon;
mod exchange;
mod history;
mod human;
mod lease;
mod merge_file;
mod policy;
mod remote_helper;
mod repository;
mod review;
mod run;
mod server;
mod session;
mod task;

use std::rc::Rc;

use clap::CommandFactory;
use lonca_core::Op;
use lonca_daemon::client::Identity;
use lonca_daemon::sandbox::{Forward, serve_as_parser};
use serde_json::json;

use crate::actions::context::{Context, Selection};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::commands::args::{Arguments, Command, Policy};
use crate::{actions, agent, view};

/// Runs a command.
pub fn run(command: Command, selection: Selection, output: &Output) -> Result {
    // These need neither a home nor a daemon.
    match command {
        Command::Symbols { file } => {
            output.print(view::symbols::render(&actions::files::symbols(&file)?))
        }
        Command::MergeFile(arguments) => merge_file::run(output, &arguments),
        Command::Policy(Policy::Schema) => output.print(view::policy::schema()),
        Command::Policy(Policy::Test { scenarios, paths }) => {
            output.print(policy::test(&scenarios, paths)?)
        }
        Command::Inside { port, publish, command } => {
            let forward = Forward { ports: port, published: publish };
            std::process::exit(actions::run::inside(&forward, &command)?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lonca", &mut script);
            output.bytes(&script)
        }
        Command::ManualPages { into } => {
            clap_mangen::generate_to(Arguments::command(), &into).at(&into).map(|()| Exit::Done)
        }
        Command::Parser => serve_as_parser().map(|()| Exit::Done).at("the daemon".as_ref()),
        Command::Helper { socket } => agent::sandbox::helpers::call(&socket),
        Command::RenewSignIn => agent::sign_in::renew_from_stdin(),
        command => {
            let context = &mut Context::new(selection, Rc::new(output.clone()))?;
            let exit = run_in(context, command, output);
            actions::events::report_news(context);
            exit
        }
    }
}

fn run_in(context: &mut Context, command: Command, output: &Output) -> Result {
    let rendered = match command {
        // These print as they go.
        Command::Run(arguments) => return run::run(context, output, *arguments),
        Command::Logs { target, follow } => {
            return task::logs(context, output, target.as_deref(), follow);
        }
        Command::Attempt { task, session } => {
            let orders = actions::work::read_orders()?;
            return actions::work::attempt::run(context, &orders, task, session)
                .map(|()| Exit::Done);
        }
        Command::Review => return review::run(context, output),
        Command::Approve { seq, wait } => return answer::approve(context, output, &seq, wait),
        Command::Log(arguments) => return history::log(context, output, arguments),
        Command::Events { follow, after } => {
            return history::events(context, output, after, follow);
        }
        Command::RemoteHelper { remote, name } => {
            return remote_helper::run(context, output, &remote, name);
        }
        Command::Server(command) => return server::run(context, output, command),
        Command::Runner(arguments) => return server::runner(context, output, arguments),
        Command::Daemon { command: None } => return daemon::serve(context, output),

        Command::Init(arguments) => repository::init(context, arguments)?,
        Command::Clone { server, folder } => {
            view::server::joined(&actions::server::join::clone(context, server, folder)?)
        }
        Command::Status => repository::status(context, output)?,
        Command::Task(command) => task::run(context, command)?,
        Command::Work(arguments) => task::work(context, *arguments)?,
        Command::Worker => {
            view::work::finished(&actions::work::serve(context, actions::work::read_orders()?)?)
        }
        Command::Attach { target } => task::attach(context, &target)?,
        Command::Stop { target } => task::stop(context, &target)?,
        Command::Pull(arguments) => exchange::pull(context, arguments)?,
        Command::Push(arguments) => exchange::push(context, arguments)?,
        Command::Session(command) => session::run(context, command)?,
        Command::Cap(command) => session::cap(context, command)?,
        Command::Clean { dry_run } => {
            view::workspace::cleaned(&actions::clean::run(context, dry_run)?, dry_run)
        }
        Command::Discard { target, yes } => {
            view::unlanded::discarded(&actions::discard::run(context, &target, yes)?)
        }
        Command::Lease(command) => lease::run(context, command)?,
        Command::Negotiate(command) => lease::negotiate(context, command)?,
        Command::Diff { patch } => view::workspace::diff(&actions::propose::diff(context, patch)?),
        Command::Propose(arguments) => change::propose(context, arguments)?,
        Command::Withdraw { change } => change::withdraw(context, change)?,
        Command::Retry { change, wait } => {
            let retried = actions::change::retry(context, change, wait)?;
            view::change::submitted(&context.audience(), &retried)
        }
        Command::Sync { keep } => view::workspace::synced(&actions::sync::run(context, &keep)?),
        Command::Change { id, wait } => change::show(context, id, wait)?,
        Command::Pending => {
            view::review::pending(&context.client.status()?, &context.client.unchecked()?)
        }
        Command::Reject { seq, message } => answer::reject(context, seq, &message)?,
        Command::Try { seq, into, run } => {
            view::review::tried(&actions::try_out::run(context, seq, into, run)?)
        }
        Command::Advise { seq } => {
            view::review::model_summary(&actions::advise::run(context, seq)?)
        }
        Command::Undo { seq, wait } => change::undo(context, seq, wait)?,
        Command::Revert(arguments) => change::revert(context, arguments)?,
        Command::Check { without_sandbox } => repository::check(context, without_sandbox)?,
        Command::Show { seq } => view::log::entry(seq, &context.client.record(seq)?),
        Command::Blame { file } => view::blame::render(&actions::history::blame(context, &file)?),
        Command::Explain { seq } => history::explain(context, seq)?,
        Command::Policy(Policy::Show) => policy::show(context)?,
        Command::Policy(Policy::Check(paths)) => policy::check(context, paths)?,
        Command::Policy(Policy::Set { paths, force }) => policy::set(context, paths, force)?,
        Command::Policy(Policy::Edit { yes }) => policy::edit(context, yes)?,
        Command::Policy(Policy::Trust { source }) => policy::trust(context, &source)?,
        Command::Human(command) => human::run(context, command)?,
        Command::Daemon { command: Some(command) } => daemon::run(context, command)?,
        Command::Upgrade { keep_policy, yes } => {
            let upgraded = actions::upgrade::run(context, keep_policy, yes)?;
            view::upgrade::render(&context.audience(), &upgraded)
        }
        Command::Leave => view::exchange::left(&actions::exchange::leave::run(context)?),
        Command::Freeze { message } => repository::freeze(context, &message)?,
        Command::Quarantine { test, lift } => repository::quarantine(context, &test, lift)?,
        Command::Unfreeze => repository::unfreeze(context)?,
        Command::Redact { seq, message, yes } => repository::redact(context, seq, &message, yes)?,
        Command::Backup { file } => {
            view::backup::written(&actions::backup::backup(context, &file)?, &file)
        }
        Command::Restore { file } => {
            view::backup::restored(&actions::backup::restore(context, &file)?)
        }
        Command::Doctor => view::doctor::render(&actions::doctor::run(context)?),

        Command::Completions { .. }
        | Command::ManualPages { .. }
        | Command::Symbols { .. }
        | Command::MergeFile(_)
        | Command::Policy(Policy::Schema | Policy::Test { .. })
        | Command::Helper { .. }
        | Command::Parser
        | Command::RenewSignIn
        | Command::Inside { .. } => unreachable!("`run` has run it"),
        Command::Mcp | Command::Hook(_) | Command::Ui { .. } | Command::Notify => {
            unreachable!("`main` starts the other front ends")
        }
    };
    output.print(rendered)
}

/// Submits `op`, and renders its decision: `done` if it was allowed.
fn ask(context: &mut Context, who: &Identity, op: Op, done: &str) -> Result<Rendered> {
    let decided = context.ask(who, op)?;
    Ok(context.audience().decision(&decided, json!({}), done))
}
