//! "What the tests showed", as far as a rule reads it.

use serde::Deserialize;

use super::{Concerns, known_check};

/// The default stands for an integration's facts that have no `tests`.
#[derive(Clone, Default, Deserialize)]
pub struct TestFacts {
    concerns: Vec<(u64, Concerns)>,
    /// The attribute stops serde from taking an absent field for `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub trunk_tests: Option<String>,
    runs: Vec<TestRun>,
    pub summaries: Vec<Summary>,
}

impl TestFacts {
    pub fn concerns_of(&self, change: u64) -> impl Iterator<Item = &Concerns> {
        self.concerns.iter().filter(move |(seq, _)| *seq == change).map(|(_, concerns)| concerns)
    }

    pub fn has_run(&self, check: &str, on: On) -> bool {
        self.last_run(check, on).is_some()
    }

    pub fn has_report(&self, check: &str, on: On) -> bool {
        self.last_run(check, on).is_some_and(|run| run.report.is_some())
    }

    pub fn excuses(&self, check: &str) -> bool {
        self.summaries.iter().any(|summary| summary.check == check && summary.is_excused)
    }

    pub fn flakes(&self) -> impl Iterator<Item = &Flake> {
        self.summaries.iter().flat_map(|summary| &summary.flakes)
    }

    pub fn last_run(&self, check: &str, on: On) -> Option<&TestRun> {
        self.runs.iter().rfind(|run| run.check == check && run.on == on)
    }
}

#[derive(Clone, Deserialize)]
pub struct TestRun {
    #[serde(deserialize_with = "known_check")]
    check: String,
    on: On,
    pub passed: bool,
    #[serde(deserialize_with = "Option::deserialize")]
    pub report: Option<String>,
}

/// What a check ran on.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum On {
    Merged,
    Trunk,
    TrunkTests,
    NewTests,
    MergedAgain,
    TrunkAgain,
}

#[derive(Clone, Deserialize)]
pub struct Summary {
    #[serde(deserialize_with = "known_check")]
    pub check: String,
    pub counts: Counts,
    is_excused: bool,
    pub lost: Vec<String>,
    pub broken: Vec<String>,
    flakes: Vec<Flake>,
}

#[derive(Clone, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub added: u64,
    pub lost: u64,
    pub broken: u64,
    pub proving: u64,
}

#[derive(Clone, Deserialize)]
pub struct Flake {
    pub test: String,
    pub fails_again: bool,
    pub passed_on_trunk: bool,
    pub failed_on_trunk: bool,
}
