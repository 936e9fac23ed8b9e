//! The changes on trunk, read from the log.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{
    Action, Actor, Entry, Evidence, Facts, Line, Merge, Name, ObjectId, Op, Outcome, Seq, SymbolId,
};
use lonca_daemon::protocol::Filter;

use crate::base::failure::Result;
use crate::client::repo::RepoClient;

/// A change on trunk.
#[derive(Clone)]
pub struct Landed {
    pub change: Seq,
    pub integration: Seq,
    /// Trunk before it.
    pub parent: ObjectId,
    pub commit: ObjectId,
    pub actor: Actor,
    pub intent: Line,
    pub approvers: Vec<Name>,
    /// What it edited or added.
    pub symbols: BTreeSet<SymbolId>,
    /// The runs on the tree that it landed in.
    pub evidence: Vec<Evidence>,
    /// If it came from a remote, the earlier changes that it brought back.
    pub returns: Option<BTreeSet<Seq>>,
}

/// Every change that has landed, in order.
pub fn landings(client: &mut RepoClient) -> Result<Vec<Landed>> {
    let ops =
        [Action::ChangePropose, Action::ImportExternal, Action::Approve, Action::ChangeIntegrate];
    let (mut waiting, mut landed) = (BTreeMap::new(), Vec::new());
    for Entry { seq, actor, op, decision, evidence, facts, .. } in
        client.entries(Filter::ops(ops), None)?
    {
        match op {
            _ if decision.outcome == Outcome::Deny => {}
            Op::ChangePropose(it) => {
                drop(waiting.insert(seq, (actor, it.intent, None, Vec::new())))
            }
            Op::ImportExternal { proposal, returns, .. } => {
                waiting.insert(seq, (actor, proposal.intent, Some(returns), Vec::new()));
            }
            Op::Approve { request, .. } if decision.outcome == Outcome::Allow => {
                waiting
                    .entry(request)
                    .and_modify(|(.., names)| names.extend(actor.human().cloned()));
            }
            Op::ChangeIntegrate(integration) => {
                let mut parent = integration.parent;
                let Some(Facts::Integration(facts) | Facts::IntegrationV2 { facts, .. }) = facts
                else {
                    continue;
                };
                landed.extend(facts.merges.into_iter().filter_map(|merge| {
                    let Merge::Clean { change, commit, delta, .. } = merge else { return None };
                    let parent = std::mem::replace(&mut parent, commit);
                    let (actor, intent, returns, approvers) = waiting.remove(&change)?;
                    let (evidence, symbols) = (evidence.clone(), &delta.edits | &delta.adds);
                    Some(Landed {
                        change,
                        integration: seq,
                        parent,
                        commit,
                        actor,
                        intent,
                        approvers,
                        symbols,
                        evidence,
                        returns,
                    })
                }));
            }
            _ => {}
        }
    }
    Ok(landed)
}
