//! All that a human needs to answer a pending request, and the answers.

use std::path::PathBuf;
use std::process::ExitStatus;

use lonca_core::{Hash, Op, Reason, Request, Seq, Stage};
use lonca_daemon::protocol::{Change, Status};
use lonca_store::{FileDiff, TreeMerge};
use serde::Serialize;
use serde_json::json;

use super::{check, describe, tests};
use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed, quoted, span};
use crate::view::advice::Audience;

#[derive(Serialize)]
pub struct ReviewItem {
    pub seq: Seq,
    /// What an answer signs. If the request has other reasons by then, the answer is denied.
    pub hash: Hash,
    pub title: String,
    asker: String,
    waited: String,
    /// Each reason, with what it means.
    reasons: Vec<(Reason, String)>,
    approvals: String,
    facts: String,
    checks: String,
    diff: Vec<FileDiff>,
}

impl ReviewItem {
    pub fn new(
        audience: &Audience,
        status: &Status,
        seq: Seq,
        request: &Request,
        diff: Vec<FileDiff>,
        change: Option<&Change>,
    ) -> Self {
        let adviser = audience.adviser(seq, &request.op);
        let meaning = |reason: &Reason| match reason {
            Reason::TaintedSession => describe::taint(request, status).unwrap_or_default(),
            _ => adviser.advice(reason),
        };
        let reasons = request.reasons.iter().filter(|it| !matches!(it, Reason::Approvals(_)));
        let session = request.actor.session().and_then(|id| status.sessions.get(&id));
        let mut approvals =
            format!("{} of {} approvals", request.approvers.len(), request.approvals_needed());
        if !request.approvers.is_empty() {
            approvals += &format!(": {}", listed(&request.approvers));
        }
        Self {
            seq,
            hash: request.entry,
            title: describe::op(&request.op),
            asker: session
                .map_or(request.actor.to_string(), |it| describe::session(it, status.time_ms)),
            waited: span(status.time_ms.since(request.since_ms)),
            reasons: reasons.map(|reason| (reason.clone(), meaning(reason))).collect(),
            approvals,
            facts: match (request.change(), &request.op) {
                (Some((_, facts)), _) => describe::delta(&facts.delta),
                (None, Op::PolicyUpdate(_)) => String::new(),
                (None, op) => format!("{:#}\n", serde_json::json!(op)),
            },
            checks: change.map(|change| checks(change, status)).unwrap_or_default(),
            diff,
        }
    }

    pub fn text(&self) -> String {
        let Self { seq, title, asker, waited, approvals, facts, checks, .. } = self;
        let mut text =
            format!("#{seq} {title}\n  from {asker}\n  has waited {waited}, with {approvals}\n\n");
        text.extend(
            self.reasons.iter().map(|(reason, meaning)| format!("  {reason}\n      {meaning}\n")),
        );
        text + "\n" + &indented(facts, 2) + &indented(checks, 2) + &describe::patch(&self.diff)
    }
}

fn checks(change: &Change, status: &Status) -> String {
    match (change.runs.as_slice(), status.checks.as_slice()) {
        ([], []) => "The policy has no checks, so it would land untested.".to_owned(),
        ([], commands) => {
            format!("Once approved, it lands only if these pass: {}", commands.join("; "))
        }
        _ => tests::with_runs(change, check::EXCERPT_LINES),
    }
}

pub fn pending(status: &Status) -> Rendered {
    let pending = || status.requests.iter().filter(|(_, request)| request.stage == Stage::Pending);
    let mut text: String = pending().map(|it| describe::request(it, status)).collect();
    text += if text.is_empty() {
        "nothing waits for a human"
    } else {
        "next: lonca review, or lonca approve SEQ and lonca reject SEQ -m WHY"
    };
    Rendered::new(pending().map(describe::request_json).collect::<Vec<_>>(), text)
}

pub struct TriedChange {
    pub change: Seq,
    pub root: PathBuf,
    pub merged: TreeMerge,
    /// Each script that was run, with how it ended.
    pub runs: Vec<(String, ExitStatus)>,
    /// Whether the user gave a command to run.
    pub has_command: bool,
}

pub fn tried(TriedChange { change, root, merged, runs, has_command }: &TriedChange) -> Rendered {
    let (folder, conflicts) = (root.display().to_string(), &merged.conflicts);
    let mut text = format!("change {change} is on top of trunk in {folder}\n");
    if !conflicts.is_empty() {
        text += &format!("it conflicts in {}, and cannot land as it is\n", listed(conflicts));
    }
    text.extend(
        runs.iter().map(|(script, ended)| format!("{} ended with {ended}\n", quoted(script))),
    );
    if !has_command {
        text += "What you run there is unreviewed code, outside any sandbox; \
            --run COMMAND gives it one.\n";
    }
    let value =
        json!({ "change": change, "folder": folder, "tree": merged.tree, "conflicts": conflicts });
    Rendered::new(value, text + "Delete the folder when you are done.")
        .denied_if(!conflicts.is_empty() || runs.iter().any(|(_, ended)| !ended.success()))
}

/// A model's summary of a change.
#[derive(Serialize)]
pub struct ModelSummary {
    pub change: Seq,
    pub model: String,
    pub summary: String,
    /// Whether the model saw only the start of the diff.
    pub cut: bool,
}

pub fn model_summary(answer: &ModelSummary) -> Rendered {
    let ModelSummary { change, model, summary, cut } = answer;
    let cut = if *cut { " It saw only the start of the diff." } else { "" };
    let text = format!(
        "A summary of change {change} by the model {model}. \
             It can be wrong, and the change can mislead it.{cut}\n\n{}",
        indented(summary, 4)
    );
    Rendered::new(answer, text)
}
