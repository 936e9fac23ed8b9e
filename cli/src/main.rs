//! The `lonca` program: a client of the daemon that also manages workspaces. It never writes a
//! store.

mod actions;
mod agent;
mod base;
mod client;
mod commands;
mod git;
mod hook;
mod mcp;
mod notify;
mod ui;
mod view;
mod workspace;

use std::process::ExitCode;
use std::rc::Rc;

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Result};
use crate::base::output::Output;
use crate::commands::args::{Arguments, Command, Global, Hook};

fn main() -> ExitCode {
    drop(base::program::own_program());
    let Arguments { global, command } = Arguments::read();
    let output = Output { json: global.json, captured: None };
    let exit = dispatch(command, &global, &output).unwrap_or_else(|failure| {
        output.failure(&failure);
        failure.exit
    });
    ExitCode::from(exit as u8)
}

/// Starts the front end that `command` belongs to.
fn dispatch(command: Command, global: &Global, output: &Output) -> Result {
    if let Some(folder) = &global.folder {
        std::env::set_current_dir(folder).at(folder)?;
    }
    let context = || Context::new(global.selection(), Rc::new(output.clone()));
    match command {
        Command::Mcp => mcp::serve(&mut context()?),
        Command::Hook(Hook { harness, mcp_server }) => {
            hook::run(&harness, mcp_server, global.selection(), output)
        }
        Command::Ui { port } => ui::serve(&mut context()?, output, port),
        Command::Notify => notify::run(&mut context()?, output),
        command => commands::run(command, global.selection(), output),
    }
}
