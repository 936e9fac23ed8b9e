//! Runs of checks.

use std::collections::BTreeMap;

use lonca_core::{Check, Evidence, Sandbox};
use lonca_daemon::protocol::Run;
use serde_json::json;

use crate::base::rendered::Rendered;
use crate::base::text::{counted, indented};

/// How much of a failing output is shown beside other things.
pub const EXCERPT_LINES: usize = 30;

/// How trunk did.
pub struct TrunkChecked {
    pub runs: Vec<Run>,
    /// What the sandbox withheld that may be why it is red, each with the setting that opens it.
    pub causes: Vec<String>,
    /// How many tests each check reported; `None` in a log of format 1, which asks for no reports.
    pub reported: Option<BTreeMap<Check, u64>>,
}

impl TrunkChecked {
    pub fn is_green(&self) -> bool {
        Run::failures(&self.runs).is_empty()
    }

    /// The runs, as [`describe`] gives them, and then the causes.
    pub fn describe(&self, lines: usize) -> String {
        let causes = self.causes.iter().map(|cause| format!("likely cause: {cause}\n"));
        describe(&self.runs, lines) + &causes.collect::<String>()
    }
}

pub fn trunk(checked: &TrunkChecked) -> Rendered {
    let (is_green, TrunkChecked { runs, causes, reported }) = (checked.is_green(), checked);
    let verdict = if is_green { "trunk is green" } else { "trunk is red" };
    let value = json!({ "green": is_green, "runs": runs, "causes": causes, "tests": reported });
    let mut text = checked.describe(usize::MAX);
    for reported in reported.iter().filter(|_| is_green) {
        text.extend(reported.iter().map(|(check, count)| {
            format!("{check} reported {}\n", counted(*count as usize, "test"))
        }));
        let last =
            runs.iter().map(|run| run.evidence.check).rfind(|check| *check != Check::Prepare);
        text.extend(last.filter(|_| reported.is_empty()).map(super::tests::unreported));
    }
    Rendered::new(value, text + verdict).denied_if(!is_green)
}

/// A line for each run, with the last `lines` of the output below each that failed.
pub fn describe(runs: &[Run], lines: usize) -> String {
    let mut text = String::new();
    for Run { evidence, text: output } in runs {
        text += &line(evidence);
        if !evidence.passed() {
            // Some projects force colours, which would be shown as their escape codes.
            let output = console::strip_ansi_codes(output);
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
