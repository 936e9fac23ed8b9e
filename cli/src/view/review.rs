//! All that a human needs to answer a pending request, and the answers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitStatus;

use lonca_core::{Hash, Line, Name, Op, Reason, Request, Seq, SessionId, Stage};
use lonca_daemon::protocol::{Change, Status};
use lonca_store::{ChangedFile, FileDiff, TreeMerge};
use serde::Serialize;
use serde_json::{Value, json};

use super::{check, describe, task, tests};
use crate::base::rendered::Rendered;
use crate::base::text::{indented, joined, listed, quoted, span};
use crate::view::advice::Audience;

/// What a reviewer should know of a change beside its diff.
#[derive(Default, Serialize)]
pub struct Background {
    /// It is the same for every version of one agent's work.
    pub workspace: Option<SessionId>,
    /// The change that its workspace proposed before.
    pub earlier: Option<Seq>,
    pub task: Option<Assignment>,
    pub taint: Option<Taint>,
}

/// What the agent was told to do.
#[derive(Serialize)]
pub struct Assignment {
    pub id: Option<String>,
    pub title: Line,
    pub body: String,
}

#[derive(Serialize)]
pub struct Taint {
    pub source: Line,
    pub entry: Option<Seq>,
}

/// Why a request waits, and for whom.
#[derive(Serialize)]
pub struct Waiting {
    /// What an answer signs. If the request has other reasons by then, the answer is denied.
    pub hash: Hash,
    asker: String,
    waited: String,
    /// Each reason, with what it means.
    reasons: Vec<(Reason, String)>,
    approvers: BTreeSet<Name>,
    approvals_needed: u32,
    is_checking: bool,
}

#[derive(Serialize)]
pub struct ReviewItem {
    pub seq: Seq,
    pub title: String,
    #[serde(flatten)]
    pub waiting: Waiting,
    #[serde(flatten)]
    pub background: Background,
    approvals: String,
    facts: String,
    checks: String,
    pub diff: Vec<FileDiff>,
    /// The version that the reviewer has read before, and what differs from it.
    pub since: Option<(Seq, Vec<ChangedFile>)>,
    #[serde(skip)]
    pub is_change: bool,
}

impl Waiting {
    pub fn new(
        audience: &Audience,
        status: &Status,
        (seq, request): (Seq, &Request),
        is_checking: bool,
    ) -> Self {
        let adviser = audience.adviser(seq, &request.op);
        let meaning = |reason: &Reason| match reason {
            Reason::TaintedSession => describe::taint(request, status).unwrap_or_default(),
            _ => adviser.advice(reason),
        };
        let reasons = request.reasons.iter().filter(|it| !matches!(it, Reason::Approvals(_)));
        let session = request.actor.session().and_then(|id| status.sessions.get(&id));
        Self {
            hash: request.entry,
            asker: session
                .map_or(request.actor.to_string(), |it| describe::session(it, status.time_ms)),
            waited: span(status.time_ms.since(request.since_ms)),
            reasons: reasons.map(|reason| (reason.clone(), meaning(reason))).collect(),
            approvers: request.approvers.clone(),
            approvals_needed: request.approvals_needed(),
            is_checking,
        }
    }
}

impl ReviewItem {
    pub fn new(
        status: &Status,
        (seq, request): (Seq, &Request),
        waiting: Waiting,
        diff: Vec<FileDiff>,
        change: Option<(Change, Background)>,
    ) -> Self {
        let mut approvals =
            format!("{} of {} approvals", request.approvers.len(), request.approvals_needed());
        if !request.approvers.is_empty() {
            approvals += &format!(": {}", listed(&request.approvers));
        }
        let (change, background) = change.unzip();
        Self {
            seq,
            title: describe::op(&request.op),
            approvals,
            facts: match (request.change(), &request.op) {
                (Some((_, facts)), _) => describe::delta(&facts.delta),
                (None, Op::PolicyUpdate(_)) => String::new(),
                (None, op) => details(op),
            },
            is_change: change.is_some(),
            checks: change.map(|it| checks(&it, status, waiting.is_checking)).unwrap_or_default(),
            waiting,
            background: background.unwrap_or_default(),
            diff,
            since: None,
        }
    }

    pub fn text(&self) -> String {
        let Self { seq, title, approvals, facts, checks, .. } = self;
        let Waiting { asker, waited, reasons, .. } = &self.waiting;
        let mut text =
            format!("#{seq} {title}\n  from {asker}\n  has waited {waited}, with {approvals}\n\n");
        text.extend(
            reasons.iter().map(|(reason, meaning)| format!("  {reason}\n      {meaning}\n")),
        );
        if let Some(Assignment { id: Some(id), body, .. }) = &self.background.task {
            text += &format!("\n  task {id}:\n{}", indented(body, 4));
        }
        text += &format!("\n{}{}", indented(facts, 2), indented(checks, 2));
        if let Some((earlier, files)) = &self.since {
            let how =
                if files.is_empty() { ", and has the same files." } else { ", and differs so:" };
            text += &format!("\n# It replaces change {earlier}, which you have read{how}\n");
            text.extend(files.iter().map(|file| {
                let hunks = if file.hunks.is_empty() { "(no text differs)\n" } else { &file.hunks };
                format!("\n=== {}\n{hunks}", file.path)
            }));
            text += "\n# The whole change:\n";
        }
        text + &describe::patch(&self.diff)
    }
}

/// An operation in full.
pub fn details(op: &Op) -> String {
    match op {
        Op::TaskAdd { .. } | Op::TaskSuggest { .. } => task::in_full(op.new_tasks()),
        Op::ChangeReturn { text, .. } => format!("{text}\n"),
        op => format!("{:#}\n", json!(op)),
    }
}

fn checks(change: &Change, status: &Status, is_checking: bool) -> String {
    let commands = status.checks.join("; ");
    match tests::caveat(change) {
        _ if is_checking => {
            format!("Its checks have not run yet. It lands only if these pass: {commands}")
        }
        None if change.runs.is_empty() && commands.is_empty() => {
            "The policy has no checks, so it would land untested.".to_owned()
        }
        None if change.runs.is_empty() => {
            format!("Once approved, it lands only if these pass: {commands}")
        }
        _ => tests::with_runs(change, check::EXCERPT_LINES),
    }
}

/// A request as a list shows it, with a word on whether it is still to be checked.
pub fn listing(request: (&Seq, &Request), status: &Status, unchecked: &BTreeSet<Seq>) -> String {
    let note = if unchecked.contains(request.0) { "    its checks have not run yet\n" } else { "" };
    describe::request(request, status) + note
}

pub fn listing_json(request: (&Seq, &Request), unchecked: &BTreeSet<Seq>) -> Value {
    joined(describe::request_json(request), json!({ "is_checking": unchecked.contains(request.0) }))
}

pub fn pending(status: &Status, unchecked: &BTreeSet<Seq>) -> Rendered {
    let pending = || status.requests.iter().filter(|(_, request)| request.stage == Stage::Pending);
    let mut text: String = pending().map(|it| listing(it, status, unchecked)).collect();
    text += if text.is_empty() {
        "nothing waits for a human"
    } else {
        "next: lonca review, or lonca approve SEQ and lonca reject SEQ -m WHY"
    };
    Rendered::new(pending().map(|it| listing_json(it, unchecked)).collect::<Vec<_>>(), text)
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
