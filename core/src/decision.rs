//! What goes into a decision beside the request, and what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Action, Evidence, Facts, Format, Line, Millis, Policy, Reason};

/// All that [`decide`](crate::decide) reads beside the state and the request.
#[derive(Debug, Clone, Copy)]
pub struct Ctx<'a> {
    /// Whose rules decide.
    pub format: Format,
    /// The entry's time.
    pub time_ms: Millis,
    /// The policy in force, or one that is being tried out.
    pub policy: &'a Policy,
    /// The facts recorded with the request.
    pub facts: Option<&'a Facts>,
    /// The evidence recorded with it.
    pub evidence: &'a [Evidence],
}

/// An outcome with its reasons. Two decisions are equal if they are spelled alike.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// What happens.
    pub outcome: Outcome,
    /// Why.
    pub reasons: Vec<Reason>,
}

impl Decision {
    /// Whether the actor failed to show who they are. Such a request gets no entry.
    pub fn is_credential_failure(&self) -> bool {
        self.reasons.iter().any(Reason::is_credential_failure)
    }

    /// The reasons as the log spells them.
    pub fn spelled_reasons(&self) -> Vec<String> {
        self.reasons.iter().map(Reason::to_string).collect()
    }
}

// A path may itself look like the rest of a `lease_held`, and is then read back split elsewhere.
impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        self.outcome == other.outcome && self.spelled_reasons() == other.spelled_reasons()
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.reasons.is_empty() {
            write!(f, "{}", self.outcome)
        } else {
            write!(f, "{} {}", self.outcome, self.spelled_reasons().join(", "))
        }
    }
}

/// The three answers, from the weakest to the one that wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// It goes ahead.
    Allow,
    /// It waits for humans.
    Escalate,
    /// It is refused.
    Deny,
}

/// What one step has against a request.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// Reasons to refuse it.
    pub denials: Vec<Reason>,
    /// Reasons to have it wait.
    pub escalations: Vec<Reason>,
    /// The most humans that any of those asks for.
    pub approvals: u32,
}

impl Findings {
    pub(crate) fn deny(&mut self, reason: Reason) {
        self.denials.push(reason);
    }

    pub(crate) fn deny_if(&mut self, condition: bool, reason: Reason) {
        if condition {
            self.deny(reason);
        }
    }

    pub(crate) fn escalate(&mut self, reason: Reason, approvals: u32) {
        self.escalations.push(reason);
        self.approvals = self.approvals.max(approvals);
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.denials.extend(other.denials);
        self.escalations.extend(other.escalations);
        self.approvals = self.approvals.max(other.approvals);
    }
}

/// How a decision came about.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explanation {
    /// Why step 1 ended the decision, if it did.
    pub refused: Option<Reason>,
    /// What step 2 found.
    pub checks: Findings,
    /// What step 3 found.
    pub rules: Findings,
    /// Each request that step 3 put to Cedar.
    pub evaluations: Vec<Evaluation>,
    /// If the entry judged a waiting request again, how that went.
    pub recheck: Option<Box<Explanation>>,
    /// The result.
    pub decision: Decision,
}

/// One request to Cedar, and the rules that answered.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evaluation {
    /// The action.
    pub action: Action,
    /// The context.
    pub context: BTreeMap<String, ContextValue>,
    /// The `permit` rules that matched.
    pub permits: BTreeSet<Line>,
    /// The `forbid` rules that matched.
    pub forbids: BTreeSet<Line>,
    /// The rules that failed to evaluate.
    pub errors: BTreeSet<Line>,
}

/// A value in a rule's `context`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ContextValue {
    /// Cedar's `Bool`.
    Bool(bool),
    /// Cedar's `Long`.
    Long(i64),
    /// Cedar's `String`.
    String(String),
    /// Cedar's `Set<String>`.
    Set(BTreeSet<String>),
}
