//! Policies, and how two of them differ.

use std::fmt;

use lonca_core::policy::{PolicyFiles, Problem};
use lonca_core::{Actor, Decision, FileChange, Lockout, RepoPath, Seq};
use lonca_store::{ChangedFile, FileDiff};
use serde::Serialize;
use serde_json::json;

use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed};
use crate::client::repo::Decided;
use crate::view::advice::Audience;

pub fn files(files: &PolicyFiles) -> Rendered {
    // Each heading is a comment in its own file's language, so that it can be copied along.
    let text = format!(
        "# ==> lonca.toml <==\n{}\n// ==> policy.cedar <==\n{}",
        files.config, files.policy
    );
    Rendered::new(files, text)
}

pub fn schema() -> Rendered {
    Rendered::new(json!({ "schema": lonca_spec::CEDAR_SCHEMA }), lonca_spec::CEDAR_SCHEMA)
}

pub fn updated(audience: &Audience, decided: &Decided) -> Rendered {
    audience.decision(decided, json!({}), "the policy is in force")
}

pub fn unchanged(why: &str) -> Rendered {
    Rendered::new(json!({ "changed": false }), why)
}

/// The lines in which two policies differ.
pub fn diff(old: &PolicyFiles, new: &PolicyFiles) -> String {
    file_diffs(old, new).iter().map(|file| format!("=== {}\n{}", file.path, file.hunks)).collect()
}

pub fn file_diffs(old: &PolicyFiles, new: &PolicyFiles) -> Vec<FileDiff> {
    let diff = |file: ChangedFile| FileDiff {
        path: file.path,
        change: FileChange::Modify,
        hunks: file.hunks,
    };
    changed_files(old, new).into_iter().map(diff).collect()
}

pub fn changed_files(old: &PolicyFiles, new: &PolicyFiles) -> Vec<ChangedFile> {
    [("lonca.toml", &old.config, &new.config), ("policy.cedar", &old.policy, &new.policy)]
        .into_iter()
        .filter(|(_, old, new)| old != new)
        .map(|(name, old, new)| {
            ChangedFile::of_texts(RepoPath::from_bytes(name.as_bytes()), old, new)
        })
        .collect()
}

/// What a policy would have decided differently, and what is doubtful about it.
#[derive(Serialize)]
pub struct PolicyCheck {
    pub entries: u64,
    pub differences: Vec<Difference>,
    pub lockouts: Vec<Lockout>,
    pub warnings: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Difference {
    pub seq: Seq,
    pub op: String,
    pub actor: Actor,
    pub was: Decision,
    pub would: Decision,
}

impl fmt::Display for PolicyCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Difference { seq, op, actor, was, would } in &self.differences {
            writeln!(f, "{seq} {op} {actor}\n  was {was}\n  would {would}")?;
        }
        writeln!(
            f,
            "{} of {} entries would be decided differently",
            self.differences.len(),
            self.entries
        )?;
        for Lockout { human, action, reasons } in &self.lockouts {
            writeln!(
                f,
                "warning: human:{human} could no longer request {action} ({})",
                listed(reasons)
            )?;
        }
        self.warnings.iter().try_for_each(|problem| writeln!(f, "warning: {problem}"))
    }
}

pub struct ScenarioResult {
    pub file: String,
    /// Where each of the two policy files came from.
    pub config: String,
    pub policy: String,
    pub failure: Option<String>,
}

pub fn scenarios(results: &[ScenarioResult]) -> Rendered {
    let (mut values, mut text) = (Vec::new(), String::new());
    for ScenarioResult { file, config, policy, failure } in results {
        let verdict = if failure.is_some() { "FAILED" } else { "ok" };
        text += &format!("{verdict} {file} (with {config} and {policy})\n");
        text += &indented(failure.as_deref().unwrap_or_default(), 2);
        values.push(json!({ "file": file, "ok": failure.is_none(), "failure": failure }));
    }
    let failed = results.iter().filter(|it| it.failure.is_some()).count();
    let passed = results.len() - failed;
    text += &format!("{passed} passed, {failed} failed");
    Rendered::new(json!({ "passed": passed, "failed": failed, "scenarios": values }), text)
        .denied_if(failed > 0)
}
