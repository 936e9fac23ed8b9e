//! Taking landed work back. Nothing is erased: an undo is a request like any other.

use lonca_core::{
    Actor, Delta, Line, Name, Op, Outcome, PolicyUpdate, Proposal, Seq, SessionId, Work,
};
use lonca_daemon::client::Identity;
use lonca_store::Store;
use lonca_symbols::Engine;

use super::{change, policy};
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::{counted, indented, listed};
use crate::client::landings::{Landed, landings};
use crate::client::repo::Decided;
use crate::git::pack::pack;
use crate::view::describe;
use crate::view::undo::Undone;

/// Trunk without some of its changes.
struct Reversal {
    store: Store,
    engine: Engine,
    work: Work,
    /// Those that were still there to take back, the latest first.
    undone: Vec<Landed>,
}

pub fn run(context: &mut Context, seq: Seq, wait: bool) -> Result<Undone> {
    let human = context.human()?;
    match &context.client.record(seq)?.entry().op {
        Op::PolicyUpdate(_) => return undo_policy(context, seq),
        Op::ChangePropose(_) | Op::ImportExternal { .. } | Op::ChangeIntegrate(_) => {}
        other => {
            let hint = match other.new_tasks() {
                [] => "give the number of a change or of a policy update",
                _ => "give the number of the task's change, which `lonca task list` shows",
            };
            return Err(Exit::Usage
                .because(format!("entry {seq} is a {}, which cannot be undone", other.name()))
                .hint(hint));
        }
    }
    let landed = landed(context, |it| it.change == seq || it.integration == seq)?;
    if landed.is_empty() {
        return Err(Exit::Denied.because(format!("nothing of entry {seq} has landed")).hint(
            "`lonca change SEQ` shows what became of a change, \
                and `lonca withdraw` takes back one that waits",
        ));
    }
    let reversal = Reversal::of(context, landed)?;
    let intent = match reversal.undone.as_slice() {
        [] => return Err(Exit::Denied.because(format!("trunk has nothing left of entry {seq}"))),
        [only] => format!("Undo change {}: {}", only.change, only.intent),
        several => format!("Undo changes {}", listed(several.iter().rev().map(|it| it.change))),
    };
    reversal.propose(context, &human, &intent, wait)
}

pub fn revert(
    context: &mut Context,
    session: Option<SessionId>,
    agent: Option<&Name>,
    is_confirmed: bool,
    wait: bool,
) -> Result<Undone> {
    let human = context.human()?;
    let is_theirs = |actor: &Actor| match actor {
        Actor::Agent { name, session: id } => Some(name) == agent || Some(*id) == session,
        _ => false,
    };
    let whose = listed(session) + &listed(agent);
    let requests = context.client.status()?.requests.into_iter();
    let waiting: Vec<Seq> = requests
        .filter(|(_, it)| is_theirs(&it.actor) && it.change().is_some())
        .map(|(seq, _)| seq)
        .collect();
    let landed = landed(context, |it| is_theirs(&it.actor))?;
    let reversal = Reversal::of(context, landed)?;
    if reversal.undone.is_empty() && waiting.is_empty() {
        return Ok(Undone::NothingOf(whose));
    }
    let mut preview: String = reversal
        .undone
        .iter()
        .map(|it| format!("undo change {}: {}\n", it.change, it.intent))
        .collect();
    preview.extend(waiting.iter().map(|seq| format!("withdraw change {seq}, which waits\n")));
    preview += &describe::delta(&reversal.delta()?);
    context.reporter.notice("preview", format!("\n{}", indented(&preview, 2)));
    context.reporter.require_consent(is_confirmed)?;
    for &change in &waiting {
        let op = Op::ChangeWithdraw { change };
        let receipt = context.submit(&human, &op)?;
        if receipt.decision.outcome != Outcome::Allow {
            // It may have landed meanwhile, and then the preview is wrong.
            return Ok(Undone::Refused(Decided { op, receipt }));
        }
    }
    if reversal.undone.is_empty() {
        return Ok(Undone::Withdrawn(waiting));
    }
    let intent = format!("Undo {} of {whose}", counted(reversal.undone.len(), "change"));
    reversal.propose(context, &human, &intent, wait)
}

/// The landed changes that are `wanted`, in the order in which they landed.
fn landed(context: &mut Context, wanted: impl Fn(&Landed) -> bool) -> Result<Vec<Landed>> {
    Ok(landings(&mut context.client)?.into_iter().filter(wanted).collect())
}

impl Reversal {
    fn of(context: &mut Context, landed: Vec<Landed>) -> Result<Self> {
        let base = context.client.status()?.trunk;
        let (store, engine) = (context.client.trunk_objects(base)?, context.client.engine()?);
        let (mut tree, mut undone) = (store.tree_of(base)?, Vec::new());
        for landed in landed.into_iter().rev() {
            let merged = store.replay_with(engine, landed.commit, landed.parent, tree)?;
            if !merged.conflicts.is_empty() {
                return Err(Exit::Denied
                    .because(format!(
                        "later work builds on change {}, in {}",
                        landed.change,
                        listed(&merged.conflicts)
                    ))
                    .hint(format!(
                        "undo that work first, or in a workspace run \
                         `git revert --no-commit {}`, settle it and propose",
                        landed.commit
                    )));
            }
            undone.extend((merged.tree != tree).then_some(landed));
            tree = merged.tree;
        }
        Ok(Self { store, engine, work: Work { base, tree }, undone })
    }

    fn delta(&self) -> Result<Delta> {
        Ok(self.store.delta_with(
            self.engine,
            self.store.tree_of(self.work.base)?,
            self.work.tree,
        )?)
    }

    fn propose(
        &self,
        context: &mut Context,
        human: &Identity,
        intent: &str,
        wait: bool,
    ) -> Result<Undone> {
        let (claim, intent) = (self.delta()?.claim(), Line::flatten(intent));
        let op = Op::ChangePropose(Proposal::new(self.work, claim, intent));
        let receipt = context.submit_with_pack(human, &op, &mut pack(&self.store, [self.work])?)?;
        let seq = receipt.seq;
        change::follow(context, Decided { op, receipt }, seq, wait).map(Undone::Proposed)
    }
}

fn undo_policy(context: &mut Context, seq: Seq) -> Result<Undone> {
    let in_force = context.client.policy_in_force()?.seq;
    if in_force != seq {
        return Err(Exit::Denied
            .because(format!("the policy in force is that of entry {in_force}, not of {seq}"))
            .hint(
                "only the last update can be undone; `lonca policy edit` changes anything else",
            ));
    }
    // An update takes effect only if it names the policy in force, so that is the one it replaced.
    let before = context.client.replay(Some(Seq::new(seq.get().saturating_sub(1))), |_, _| ())?;
    policy::update(
        context,
        PolicyUpdate { files: before.policy().files().clone(), replaces: seq, force: false },
    )
    .map(Undone::Policy)
}
