//! Decisions, and "The order of reasons". A reason is its spelling.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::values::{Format, action, check};

const LISTED_PER_CODE_MAX: usize = 20;

pub const CREDENTIAL_FAILURES: [&str; 6] = [
    "unknown_human",
    "bad_signature",
    "signature_expired",
    "signature_reused",
    "unknown_session",
    "unknown_worker",
];

const CODES_IN_ORDER: &str = "
    unknown_human bad_signature signature_expired signature_reused unknown_session unknown_worker
    presence_required unknown_op wrong_actor frozen session_revoked session_ended session_expired
    op_not_granted rate_limited

    recheck_failed already_initialized session_exists no_such_session not_yours cap_wider
    too_many_sessions too_many_leases empty ttl_out_of_range unknown_base claim_mismatch
    forbidden_path case_collision scope_path scope_symbol too_large lease_missing lease_held
    lease_reserved not_asked not_held conflict_markers not_waiting not_failed wrong_entry
    already_approved trunk_moved not_queued merge_conflict wrong_commit stale_base evidence_missing
    check_failed sandbox_required unapproved_code bad_run_signature runner_required trunk_not_red
    policy_invalid policy_stale policy_lockout format_current bad_cosignature signatures_missing
    human_exists key_in_use no_such_human no_such_key last_human same_key not_frozen not_redactable
    still_waiting on_trunk no_such_worker no_such_task task_exists task_circle too_many_tasks
    task_is task_waits

    tainted_session unobserved_session unobserved_write held_session critical_path test_deleted
    test_skipped test_weakened test_lost test_broken test_flaky report_missing secret_added
    new_package takes_back parked suggested_task quorum

    policy policy_default_deny policy_error

    in_line
";
const SINCE_FORMAT_2: &str = "
    format_current bad_cosignature signatures_missing takes_back not_failed test_weakened test_lost
    test_broken test_flaky report_missing secret_added new_package in_line unknown_worker
    no_such_worker no_such_task task_exists task_circle too_many_tasks task_is task_waits
    suggested_task unapproved_code too_many_leases bad_run_signature runner_required no_such_key";

/// The codes whose detail is an action or a check. Any other detail is no word, whatever it spells.
const NAMING_AN_ACTION: [&str; 3] = ["wrong_actor", "op_not_granted", "policy_default_deny"];
const NAMING_A_CHECK: [&str; 3] = ["evidence_missing", "check_failed", "sandbox_required"];

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Allow,
    Escalate,
    Deny,
}

#[derive(PartialEq, Deserialize)]
pub struct Decision {
    pub outcome: Outcome,
    pub reasons: Vec<String>,
}

impl Decision {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reasons: vec![reason.into()] }
    }

    pub fn has(&self, reason: &str) -> bool {
        self.reasons.iter().any(|listed| listed == reason)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Allow => "allow",
            Outcome::Escalate => "escalate",
            Outcome::Deny => "deny",
        };
        // Quoted, since a recorded reason can hold anything.
        write!(formatter, "{outcome} {:?}", self.reasons)
    }
}

/// What steps 2 and 3 collect.
#[derive(Default)]
pub struct Findings {
    pub denials: BTreeSet<String>,
    pub escalations: BTreeSet<String>,
    /// The most approvals that an escalation asks for.
    pub approvals: u64,
}

impl Findings {
    pub fn deny(&mut self, reason: impl Into<String>) {
        self.denials.insert(reason.into());
    }

    pub fn deny_if(&mut self, condition: bool, reason: impl fmt::Display) {
        if condition {
            self.deny(reason.to_string());
        }
    }

    pub fn escalate(&mut self, reason: impl Into<String>, approvals: u64) {
        self.escalations.insert(reason.into());
        self.approvals = self.approvals.max(approvals);
    }

    pub fn is_empty(&self) -> bool {
        self.denials.is_empty() && self.escalations.is_empty()
    }
}

/// The first format that has all the words of the reason.
pub fn since(reason: &str) -> Format {
    let (code, detail) = reason.split_once([':', '=']).unwrap_or((reason, ""));
    if reason == "cap_wider:task" || SINCE_FORMAT_2.split_whitespace().any(|listed| listed == code)
    {
        Format::Two
    } else if NAMING_AN_ACTION.contains(&code) {
        action::since(detail)
    } else if NAMING_A_CHECK.contains(&code) {
        check::since(detail)
    } else {
        Format::One
    }
}

/// Puts reasons in order, and cuts each code's short.
pub fn list(reasons: &BTreeSet<String>) -> Vec<String> {
    static PLACES: LazyLock<BTreeMap<&str, usize>> =
        LazyLock::new(|| CODES_IN_ORDER.split_whitespace().zip(0..).collect());
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for reason in reasons {
        if let Some(place) = PLACES.get(code(reason)) {
            by_place.entry(place).or_default().push(reason);
        }
    }
    let firsts = by_place.into_values().flat_map(|all| all.into_iter().take(LISTED_PER_CODE_MAX));
    let mut listed: Vec<String> = firsts.cloned().collect();
    if listed.len() < reasons.len() {
        listed.push(format!("omitted={}", reasons.len() - listed.len()));
    }
    listed
}

pub fn code(reason: &str) -> &str {
    reason.split_once([':', '=']).map_or(reason, |(code, _)| code)
}

/// Whether `reason` may be one that `listed` had no room for, or a count of no more such reasons.
pub fn may_be_omitted(reason: &str, listed: &[String]) -> bool {
    let count = |reason: &str| reason.strip_prefix("omitted=")?.parse::<u64>().ok();
    let Some(omitted) = listed.iter().find_map(|other| count(other)) else { return false };
    let of_code = listed.iter().filter(|other| code(other) == code(reason));
    count(reason).is_some_and(|count| count <= omitted) || of_code.count() >= LISTED_PER_CODE_MAX
}

/// The number of approvals that a list of reasons asks for.
pub fn asks_for(reasons: &[String]) -> u64 {
    reasons.last().and_then(|last| last.strip_prefix("approvals=")?.parse().ok()).unwrap_or(0)
}
