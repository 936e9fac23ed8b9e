//! `lonca run`.

use std::env;
use std::ffi::OsString;
use std::io::IsTerminal;

use clap::CommandFactory;

use crate::actions::context::Context;
use crate::actions::run::{CommandOptions, Ending, RunOptions, RunOutcome};
use crate::agent::taint;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::terminal;
use crate::client::repo::Decided;
use crate::commands::args::{AgentFlags, Arguments, Run};
use crate::view::advice::Audience;
use crate::view::run::RunSummary;
use crate::{actions, view};

/// Ends the process with the command's own status.
pub fn run(context: &mut Context, output: &Output, arguments: Run) -> Result {
    let Run { agent, resume, publish, terms, command } = arguments;
    let (command, terms) = (command_options("run", agent, command), terms.into());
    let options =
        RunOptions { command, resume, publish, terms, notify_user: terminal::print_notice };
    let audience = context.audience();
    let refuse =
        |decided: &Decided| output.print(audience.refusal(decided).with_exit(Exit::Denied));
    let (ending, summary) = match actions::run::run(context, options)? {
        RunOutcome::Refused(decided) => return refuse(&decided),
        RunOutcome::Ran { ending, summary } => (ending, *summary),
    };
    let status = ending.and_then(|ending| match ending {
        Ending::Exited(status) => Ok(status),
        Ending::Refused(decided) => refuse(&decided).map(|exit| exit as i32),
    });
    let printed = summary.and_then(|summary| print_summary(output, &audience, &summary));
    std::process::exit(status.and_then(|status| printed.map(|_| status))?)
}

/// What `subcommand` was told to run.
pub fn command_options(
    subcommand: &str,
    flags: AgentFlags,
    words: Vec<OsString>,
) -> CommandOptions {
    let AgentFlags { agent, harness, without_sandbox, harness_sandbox } = flags;
    let lonca_flags = misplaced_flags(subcommand, words.get(1..).unwrap_or_default());
    CommandOptions { agent, harness, without_sandbox, harness_sandbox, words, lonca_flags }
}

fn print_summary(output: &Output, audience: &Audience, summary: &RunSummary) -> Result {
    view::run::lines(audience, summary).iter().for_each(|line| output.notice("lonca", line));
    // A full-screen harness has drawn over the first notice by now.
    let is_drawn_over = summary.has_harness && std::io::stderr().is_terminal();
    if let Some(source) = summary.tainted_by.as_ref().filter(|_| is_drawn_over) {
        output.notice("lonca", taint::notice(source.as_str()));
    }
    output.print(view::run::result(summary))
}

/// The flags of `subcommand` among the command's own arguments. One that is also typed before the
/// command is meant for both.
fn misplaced_flags(subcommand: &str, arguments: &[OsString]) -> Vec<String> {
    let name =
        |word: OsString| Some(word.to_str()?.strip_prefix("--")?.split('=').next()?.to_owned());
    let typed: Vec<OsString> = env::args_os().collect();
    let own_count = typed.len().saturating_sub(arguments.len());
    let before: Vec<String> = typed.into_iter().take(own_count).filter_map(name).collect();
    // A subcommand has no flags until it is built. The command's own `--help` is no mistake.
    let mut lonca = Arguments::command().disable_help_flag(true);
    lonca.build();
    let run = lonca.find_subcommand(subcommand).into_iter().flat_map(|run| run.get_arguments());
    let flags: Vec<&str> = run.filter_map(|it| it.get_long()).collect();

    let after = arguments.iter().take_while(|it| *it != "--").cloned().filter_map(name);
    after.filter(|it| flags.contains(&it.as_str()) && !before.contains(it)).collect()
}
