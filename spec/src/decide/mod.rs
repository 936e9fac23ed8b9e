//! "decide": the three steps, and the verdict.

mod admission;
mod approvals;
mod authorized_keys;
mod cedar;
mod changes;
mod checking;
mod concerns;
mod family;
mod format_2;
mod governance;
mod integration;
mod landing;
mod leases;
mod line;
mod new_tasks;
mod sessions;
mod sharing;
mod signed_runs;
mod tasks;

use crate::policy::Settings;
use crate::reasons::{Decision, Findings, Outcome, list};
use crate::record::{Actor, Entry, Facts, Limits, Op, Operation, ProposalFacts, Return, Run};
use crate::state::{Request, Session, State};
use crate::values::{Format, action};

pub fn decide(state: &State, entry: &Entry) -> Decision {
    let case = Case {
        state,
        settings: &state.policy.settings,
        format: entry.format,
        now: entry.time_ms,
        actor: &entry.actor,
        op: &entry.op,
        facts: entry.facts.as_ref(),
        evidence: &entry.evidence,
        is_recheck: false,
        earlier_reasons: &[],
    };
    if let Err(reason) = case.check_credential(entry.human.as_ref()).and_then(|()| case.admit()) {
        return Decision::new(Outcome::Deny, reason);
    }
    let verdict = case.verdict(&case.findings());
    match &entry.op.fields {
        Op::RefUnmediated { name } => {
            let freezes = name == "refs/lonca/oplog" || case.settings.freezes_on_unmediated;
            Decision::new(Outcome::Allow, if freezes { "frozen" } else { "restored" })
        }
        Op::Approve { request, .. } if verdict.outcome == Outcome::Allow => {
            state.requests.get(request).map_or(verdict, |request| case.count_approval(request))
        }
        Op::FormatUpgrade(upgrade) if verdict.outcome != Outcome::Deny => {
            format_2::count_signatures(&case, upgrade, &verdict)
        }
        Op::ChangePropose(_) if verdict.outcome == Outcome::Allow => {
            case.name_holders().unwrap_or(verdict)
        }
        _ => verdict,
    }
}

/// A request, and all that it is judged against.
struct Case<'a> {
    state: &'a State,
    settings: &'a Settings,
    /// The entry's, also in a recheck of a request that was made in an earlier format.
    format: Format,
    now: u64,
    actor: &'a Actor,
    op: &'a Operation,
    facts: Option<&'a Facts>,
    evidence: &'a [Run],
    is_recheck: bool,
    /// In a recheck, the waiting request's `reasons`.
    earlier_reasons: &'a [String],
}

impl<'a> Case<'a> {
    /// Steps 2 and 3.
    fn findings(&self) -> Findings {
        let mut found = Findings::default();
        self.check_operation(&mut found);
        self.free_names_from_scope(&mut found);
        self.ask_cedar(&mut found);
        found
    }

    fn check_operation(&self, found: &mut Findings) {
        match &self.op.fields {
            Op::RepoInit { files, .. } => self.check_init(files, found),
            Op::SessionStart(grant) => self.check_start(grant, found),
            Op::CapAttenuate(grant) => self.check_child(grant, found),
            Op::SessionIsolate { session }
            | Op::SessionObserve { session, .. }
            | Op::SessionTaint { session, .. }
            | Op::SessionEnd { session }
            | Op::CapRevoke { session } => self.check_named_session(session, found),
            Op::LeaseInterest(request) => self.check_interest(request, found),
            Op::LeaseAcquire(request) => self.check_acquisition(request, found),
            Op::LeaseRelease { symbols } => self.check_release(symbols, found),
            Op::Negotiate(negotiation) => self.check_negotiation(negotiation, found),
            Op::ChangePropose(proposal) | Op::ImportExternal { proposal } => {
                self.check_proposal(proposal, found);
            }
            Op::ChangeWithdraw { change } => self.check_withdrawal(*change, found),
            Op::ChangeRetry { change } => self.check_retry(*change, found),
            Op::Approve { request, entry }
            | Op::Reject { request, entry, .. }
            | Op::ChangeReturn(Return { request, entry, .. }) => {
                self.check_answer(*request, entry, found);
            }
            Op::PolicyUpdate { files, replaces, force } => {
                self.check_policy_update(files, *replaces, *force, found);
            }
            Op::FormatUpgrade(upgrade) => self.check_upgrade(upgrade, found),
            Op::HumanEnroll { name, key } => {
                self.check_new_key(key, found);
                found.deny_if(
                    self.state.humans.contains_key(name),
                    format_args!("human_exists:{name}"),
                );
            }
            Op::HumanRotate { key } | Op::HumanRecover { key } | Op::HumanRecoveryKey { key } => {
                self.check_new_key(key, found);
            }
            Op::HumanRevoke { name } => self.check_human_revocation(name, found),
            Op::DaemonRotate { key } | Op::DaemonRecover { key } => {
                found.deny_if(*key == self.state.daemon_key, "same_key");
            }
            Op::Unfreeze => found.deny_if(!self.state.frozen, "not_frozen"),
            Op::Redact { entry } => self.check_redaction(*entry, found),
            Op::ChangeIntegrate { parent, changes } => {
                self.check_integration(parent, changes, found);
            }
            Op::ChangeCheck(check) => self.check_trial(check, found),
            Op::ChangeHold { change } => self.check_hold(*change, found),
            Op::ChangePark { change } => self.check_parking(*change, found),
            Op::TaskAdd(add) => self.check_new_tasks(&add.tasks, found),
            Op::TaskSuggest(suggest) => self.check_suggestion(&suggest.task, found),
            Op::TaskStart(start) => self.check_task_start(start, found),
            Op::TaskEnd(end) => self.check_task_end(end, found),
            Op::TaskRetry(retry) => self.check_task_retry(retry.task, found),
            Op::TaskCancel(cancel) => self.check_task_cancel(cancel.task, found),
            Op::WorkerRetire(retire) => self.check_retirement(&retire.workers, found),
            Op::ServerAuthorize(authorization) => self.check_authorization(authorization, found),
            Op::ServerRevoke(revocation) => self.check_key_revocation(&revocation.name, found),
            Op::LeaseRenew
            | Op::DaemonResume { .. }
            | Op::Freeze
            | Op::RefUnmediated { .. }
            | Op::BridgePush
            | Op::TestQuarantine { .. }
            | Op::WorkerEnroll(_)
            | Op::Unknown { .. } => {}
        }
    }

    fn verdict(&self, found: &Findings) -> Decision {
        if !found.denials.is_empty() {
            return Decision { outcome: Outcome::Deny, reasons: list(&found.denials) };
        }
        if matches!(self.op.fields, Op::Approve { .. } | Op::Reject { .. } | Op::ChangeReturn(_)) {
            return Decision { outcome: Outcome::Allow, reasons: Vec::new() };
        }
        let cap = self.state.cap();
        let has_quorum = action::has_quorum(action::judged_as(self.op.name()));
        let quorum = if has_quorum { self.settings.policy_approvals } else { 0 };
        let mut escalations = found.escalations.clone();
        if quorum.min(cap) > 1 {
            escalations.insert("quorum".to_owned());
        }
        let asked = quorum.max(found.approvals);
        let mut reasons = list(&escalations);
        if asked > cap {
            reasons.push("approvals_capped".to_owned());
        }
        if escalations.is_empty() {
            return Decision { outcome: Outcome::Allow, reasons };
        }
        reasons.push(format!("approvals={}", asked.min(cap)));
        Decision { outcome: Outcome::Escalate, reasons }
    }

    /// The case of a waiting request, at this one's time.
    fn reopen(&self, request: &'a Request) -> Self {
        Self {
            actor: &request.actor,
            op: &request.op,
            facts: request.facts.as_ref(),
            evidence: &[],
            is_recheck: true,
            earlier_reasons: &request.reasons,
            ..*self
        }
    }

    /// The decision of a recheck, and all that it found.
    fn recheck(&self, request: &'a Request) -> (Decision, Findings) {
        let case = self.reopen(request);
        let found = match case.admit() {
            Ok(()) => case.findings(),
            Err(reason) => Findings { denials: [reason].into(), ..Findings::default() },
        };
        (case.verdict(&found), found)
    }

    fn session(&self) -> Option<&'a Session> {
        self.state.sessions.get(self.actor.session()?)
    }

    /// Empty unless the actor is an agent.
    fn lineage(&self) -> Vec<&'a Session> {
        self.actor.session().map(|id| self.state.lineage(id)).unwrap_or_default()
    }

    fn limits(&self) -> impl Iterator<Item = &'a Limits> {
        self.lineage().into_iter().map(|session| &session.grant.limits)
    }

    fn proposal_facts(&self) -> Option<&'a ProposalFacts> {
        self.facts?.of_proposal()
    }
}
