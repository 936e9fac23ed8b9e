//! The `lonca` program: a client of the daemon, and the keeper of workspaces. It never writes a store.

mod advice;
mod agent;
mod app;
mod args;
mod bridge;
mod cache;
mod checkout;
mod commands;
mod dossier;
mod failure;
mod git;
mod hardened;
mod hook;
mod https;
mod humans;
mod input;
mod landings;
mod link;
mod mcp;
mod notify;
mod output;
mod pack;
mod preferences;
mod presence;
mod program;
mod project;
mod remote;
mod terminal;
mod ui;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args::Arguments { global, command } = args::Arguments::parse();
    let output = output::Output { json: global.json, captured: None };
    let exit = commands::run(command, global, &output).unwrap_or_else(|failure| {
        output.failure(&failure);
        failure.exit
    });
    ExitCode::from(exit as u8)
}
