//! All that a human needs to answer one pending request.

use lonca_core::{Hash, Line, Op, Reason, Request, Seq};
use lonca_daemon::protocol::{Run, Status};
use lonca_store::FileDiff;
use serde::Serialize;

use crate::app::App;
use crate::commands::{change, check, describe, policy};
use crate::failure::Result;
use crate::output::{indented, listed, span};

#[derive(Serialize)]
pub struct Dossier {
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

impl Dossier {
    pub fn gather(app: &mut App, status: &Status, seq: Seq, request: &Request) -> Result<Self> {
        let (diff, runs) = match &request.op {
            Op::PolicyUpdate(update) => {
                (policy::file_diffs(&app.policy_in_force()?.files, &update.files), Vec::new())
            }
            _ if request.change().is_some() => {
                (change::diff(app, seq)?, change::fetch(app, seq, false)?.runs)
            }
            _ => (Vec::new(), Vec::new()),
        };
        let adviser = app.adviser(seq, &request.op);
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
        Ok(Self {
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
            checks: if request.change().is_some() { checks(&runs, status) } else { String::new() },
            diff,
        })
    }

    /// The human's answer: a yes, or a no with its reason.
    pub fn answer(seq: Seq, hash: Hash, refusal: Option<&str>) -> Op {
        match refusal.map(Line::flatten) {
            None => Op::Approve { request: seq, entry: hash },
            Some(message) => Op::Reject { request: seq, entry: hash, message },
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

fn checks(runs: &[Run], status: &Status) -> String {
    match (runs, status.checks.as_slice()) {
        ([], []) => "The policy has no checks, so it would land untested.".to_owned(),
        ([], commands) => {
            format!("Once approved, it lands only if these pass: {}", commands.join("; "))
        }
        _ => check::describe(runs, check::EXCERPT_LINES),
    }
}
