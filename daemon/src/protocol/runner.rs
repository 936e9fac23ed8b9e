//! What passes between the daemon and whoever runs its checks.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::policy::PolicyFiles;
use lonca_core::{Check, Evidence, Format, Hash, Line, Millis, ObjectId, RepoPath, State};
use serde::{Deserialize, Serialize};

use super::Bytes;

/// What a slot is to do next.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Order {
    /// Run a job, and say how it went.
    Check {
        /// What holds for every job at this moment.
        setting: Box<Setting>,
        /// The job.
        job: Job,
    },
    /// Keep what the last job has left in the caches, since its tree has landed.
    KeepCaches {
        /// What holds now.
        setting: Box<Setting>,
    },
}

/// All of a repository's state that a run of the checks depends on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setting {
    /// The repository's id.
    pub id: Hash,
    /// The format of its log.
    pub format: Format,
    /// Trunk's name.
    pub branch: String,
    /// Trunk's commit.
    pub trunk: ObjectId,
    /// The policy in force.
    pub policy: PolicyFiles,
    /// The tests that need not pass.
    pub quarantine: BTreeSet<Line>,
    /// Caches that were kept under another label must not be used.
    pub caches: String,
}

impl Setting {
    pub(crate) fn of(state: &State, caches: String) -> Box<Self> {
        Box::new(Self {
            id: state.id(),
            format: state.format(),
            branch: state.branch().to_owned(),
            trunk: state.trunk(),
            policy: state.policy().files().clone(),
            quarantine: state.quarantine().clone(),
            caches,
        })
    }
}

/// What to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Trunk, or a commit on top of it.
    pub commit: ObjectId,
    /// That commit's tree.
    pub tree: ObjectId,
    /// The commands, in order.
    pub checks: Vec<(Check, String)>,
    /// How often to try at most. Each attempt starts from a fresh tree.
    pub attempts: u32,
    /// Why.
    pub purpose: Purpose,
    /// A limit for each command, if it is to be lower than the policy's.
    pub limit_ms: Option<Millis>,
    /// Whether its tree is tried as trunk, so that a named check that fails stops no other.
    pub is_of_trunk: bool,
    /// Whether it starts without the caches.
    pub is_cold: bool,
    /// Files of the tree to send back, if the commands pass.
    pub collect: BTreeSet<RepoPath>,
}

impl Job {
    /// One that sees whether a tree is green.
    pub(crate) fn verdict(
        (commit, tree): (ObjectId, ObjectId),
        checks: Vec<(Check, &str)>,
        attempts: u32,
    ) -> Self {
        let checks = checks.into_iter().map(|(check, command)| (check, command.into())).collect();
        let (purpose, (limit_ms, is_of_trunk, is_cold, collect)) =
            (Purpose::Verdict, Default::default());
        Self { commit, tree, checks, attempts, purpose, limit_ms, is_of_trunk, is_cold, collect }
    }
}

/// Why the checks are run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// To see whether the tree is green.
    Verdict,
    /// To see how each check does, whether or not an earlier one fails.
    Comparison,
    /// To see whether a test flakes.
    Repeat,
    /// To show a reviewer how the tree does without secrets and services.
    Withheld,
}

/// The command that a job is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobStep {
    /// Which check it is.
    pub check: Check,
    /// Which attempt, from 1.
    pub attempt: u32,
}

/// How a job went, as a runner uploads it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedOutcome {
    /// Each command that was run.
    pub runs: Vec<SentRun>,
    /// The files that were to be collected.
    pub files: BTreeMap<RepoPath, Bytes>,
    /// Whether it started from caches.
    pub was_warm: bool,
}

/// One run in a [`SignedOutcome`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SentRun {
    /// What is recorded of it.
    pub evidence: Evidence,
    /// The content of the blob that the evidence names.
    pub output: Bytes,
    /// The content of its report's blob.
    pub report: Option<String>,
    /// The runner's signature.
    pub sig: String,
}
