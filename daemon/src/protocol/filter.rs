//! Which entries `log` sends.

use std::collections::BTreeSet;

use lonca_core::{Action, Actor, Entry, Facts, Merge, Op, Outcome, PathSet, RepoPath, SessionId};
use serde::{Deserialize, Serialize};

/// An entry must match every part that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Who asked: `daemon`, `human`, `agent`, `worker`, a name, or an actor as the log prints one.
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
        (_, Some(Facts::Proposal(facts) | Facts::ProposalV2 { facts, .. })) => {
            facts.delta.paths().collect()
        }
        (_, Some(Facts::Integration(facts) | Facts::IntegrationV2 { facts, .. })) => {
            (facts.merges.iter())
                .flat_map(|merge| match merge {
                    Merge::Clean { delta, .. } => delta.paths().collect::<Vec<_>>(),
                    Merge::Conflict { symbols, .. } => symbols.iter().map(|it| it.path()).collect(),
                })
                .collect()
        }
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

/// The session that an operation starts, reports on or ends.
pub(crate) fn subject(op: &Op) -> Option<SessionId> {
    match op {
        Op::TaskEnd(end) => Some(end.session),
        Op::SessionIsolate { session }
        | Op::SessionObserve { session, .. }
        | Op::SessionTaint { session, .. }
        | Op::SessionEnd { session }
        | Op::CapRevoke { session } => Some(*session),
        _ => op.grant().map(|grant| grant.session),
    }
}
