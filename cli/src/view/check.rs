//! Runs of checks.

use lonca_core::{Evidence, Sandbox};
use lonca_daemon::protocol::Run;
use serde_json::json;

use crate::base::rendered::Rendered;
use crate::base::text::indented;

/// How much of a failing output is shown beside other things.
pub const EXCERPT_LINES: usize = 30;

pub fn trunk(is_green: bool, runs: &[Run]) -> Rendered {
    let verdict = if is_green { "trunk is green" } else { "trunk is red" };
    Rendered::new(json!({ "green": is_green, "runs": runs }), describe(runs, usize::MAX) + verdict)
        .denied_if(!is_green)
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
