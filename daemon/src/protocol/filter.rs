//! Which entries `log` sends.

use std::collections::BTreeSet;

use lonca_core::{Action, Actor, Entry, Facts, Merge, Op, Outcome, PathSet, RepoPath, SessionId};
use serde::{Deserialize, Serialize};

use crate::index::{Row, subject};

/// An entry must match every part that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Who asked: `daemon`, `human`, `agent`, a name, or an actor as the log prints one.
    pub actor: Option<String>,
    /// The session that asked, or that the entry starts, reports on or ends.
    pub session: Option<SessionId>,
    /// The operation is one of these.
    pub ops: BTreeSet<Action>,
    /// The outcome.
    pub outcome: Option<Outcome>,
    /// It leases, proposes or lands a file of these.
    pub paths: Option<PathSet>,
}

impl Filter {
    /// Only these operations.
    pub fn ops(ops: impl IntoIterator<Item = Action>) -> Self {
        Self { ops: ops.into_iter().collect(), ..Self::default() }
    }

    /// Whether the entry is worth reading.
    pub(crate) fn may_match(&self, row: &Row) -> bool {
        (self.ops.is_empty() || row.action.is_some_and(|action| self.ops.contains(&action)))
            && self.outcome.is_none_or(|outcome| row.has_outcome(outcome))
            && (self.session.is_none() || row.has_subject || row.session == self.session)
    }

    /// What its row could not tell.
    pub(crate) fn matches(&self, entry: &Entry) -> bool {
        let sessions = [entry.actor.session(), subject(&entry.op)];
        self.actor.as_ref().is_none_or(|typed| is_called(&entry.actor, typed))
            && (self.session.is_none() || sessions.contains(&self.session))
            && self.paths.as_ref().is_none_or(|set| paths(entry).iter().any(|it| set.contains(it)))
    }
}

fn is_called(actor: &Actor, typed: &str) -> bool {
    let whole = actor.to_string();
    whole == typed
        || whole.split('/').next() == Some(typed)
        || whole.split(':').chain(whole.split([':', '/'])).any(|part| part == typed)
}

fn paths(entry: &Entry) -> Vec<&RepoPath> {
    match (&entry.op, &entry.facts) {
        (_, Some(Facts::Proposal(facts))) => facts.delta.paths().collect(),
        (_, Some(Facts::Integration(facts))) => (facts.merges.iter())
            .flat_map(|merge| match merge {
                Merge::Clean { delta, .. } => delta.paths().collect::<Vec<_>>(),
                Merge::Conflict { symbols, .. } => symbols.iter().map(|it| it.path()).collect(),
            })
            .collect(),
        (op, _) => leased(op).iter().map(|symbol| symbol.path()).collect(),
    }
}

/// The symbols that an operation on leases names.
pub(crate) fn leased(op: &Op) -> Vec<&lonca_core::SymbolId> {
    match op {
        Op::LeaseAcquire(request) | Op::LeaseInterest(request) => request.symbols().collect(),
        Op::LeaseRelease { symbols } => symbols.iter().collect(),
        Op::Negotiate(negotiation) => negotiation.symbols.iter().collect(),
        _ => Vec::new(),
    }
}
