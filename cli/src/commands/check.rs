//! `lonca check`, and how runs of checks are shown.

use lonca_core::policy::Config;
use lonca_core::{Evidence, Sandbox};
use lonca_daemon::protocol::{CheckTrunk, Run};
use lonca_daemon::sandbox::{self, Toolchains};
use serde_json::json;

use crate::app::App;
use crate::failure::{Exit, Result};
use crate::output::indented;

/// How much of a failing output is shown beside other things.
pub const EXCERPT_LINES: usize = 30;

pub fn run(app: &mut App) -> Result {
    app.refuse_in_workspace()?;
    let config = app.config()?;
    if config.verification.checks().next().is_none() {
        return Err(Exit::Usage
            .because("the policy has no checks")
            .hint("set `[verification] test` with `lonca policy edit`"));
    }
    save_toolchains(app, &config)?;
    let (is_green, runs) = try_trunk(app)?;
    let verdict = if is_green { "trunk is green" } else { "trunk is red" };
    app.output.result(
        json!({ "green": is_green, "runs": runs }),
        describe(&runs, usize::MAX) + verdict,
    )?;
    Ok(if is_green { Exit::Done } else { Exit::Denied })
}

pub fn try_trunk(app: &mut App) -> Result<(bool, Vec<Run>)> {
    let (repo, progress) = (app.repo()?, app.output.progress());
    progress.say("running the checks on trunk");
    let runs = app.link.call(&CheckTrunk { repo })?;
    Ok((runs.last().is_none_or(|run| run.evidence.passed()), runs))
}

/// Tells the daemon of this shell's toolchains, and the user of what checks will have to do without.
pub fn save_toolchains(app: &mut App, config: &Config) -> Result<Toolchains> {
    let (repo, checkout) = (app.repo()?, app.cache()?.checkout());
    let home = &app.link.home;
    let toolchains = Toolchains::detect(home, checkout).save(home, &repo, &config.sandbox)?;
    for name in config.sandbox.env.iter().filter(|it| !toolchains.passed().contains(it.as_str())) {
        app.output.aside(
            "warning",
            format!("{name} is not set, so sandboxes lack it; set it and run `lonca check`"),
        );
    }
    if config.verification.checks().next().is_some()
        && let Err(cause) = sandbox::probe()
    {
        let effect = match config.verification.require_sandbox {
            true => "no change can land",
            false => "checks run agents' code unconfined, as you",
        };
        app.output.aside("warning", format!("{effect}: {cause}"));
    }
    Ok(toolchains)
}

/// A line for each run, with the last `lines` of the output below each that failed.
pub fn describe(runs: &[Run], lines: usize) -> String {
    let mut text = String::new();
    for Run { evidence, text: output } in runs {
        text += &line(evidence);
        if !evidence.passed() {
            // The output starts with the command.
            let all: Vec<&str> = output.lines().skip(evidence.command.lines().count()).collect();
            let (hidden, shown) = all.split_at(all.len().saturating_sub(lines));
            if !hidden.is_empty() {
                text += &format!("    [{} lines before these]\n", hidden.len());
            }
            text += &indented(&shown.join("\n"), 4);
        }
    }
    text
}

pub fn line(
    Evidence { check, command, exit, duration_ms, sandbox, tree, .. }: &Evidence,
) -> String {
    let result = match exit {
        Some(0) => "passed".to_owned(),
        Some(exit) => format!("failed with exit {exit}"),
        None => "was killed at the time limit".to_owned(),
    };
    let sandbox =
        if *sandbox == Sandbox::None { "no sandbox".to_owned() } else { sandbox.to_string() };
    let seconds = duration_ms.get() as f64 / 1000.0;
    format!("{check} {result} on tree {tree} ({seconds:.1}s, {sandbox}): {command}\n")
}
