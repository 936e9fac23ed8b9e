//! `lonca undo` and `lonca revert`. Nothing is erased: taking back is a request like any other.

use lonca_core::{Actor, Delta, Line, Op, Outcome, PolicyUpdate, Proposal, Seq, Work};
use lonca_daemon::client::Identity;
use lonca_store::Store;
use serde_json::json;

use super::{change, describe, policy};
use crate::app::App;
use crate::args::Revert;
use crate::failure::{Exit, Result};
use crate::landings::{Landed, landings};
use crate::output::{counted, indented, listed};
use crate::pack::pack;

/// Trunk without some of its changes.
struct Reversal {
    store: Store,
    work: Work,
    /// Those that were still there to take back, the latest first.
    undone: Vec<Landed>,
}

pub fn run(app: &mut App, seq: Seq, wait: bool) -> Result {
    let human = app.human()?;
    match &app.record(seq)?.entry().op {
        Op::PolicyUpdate(_) => return undo_policy(app, seq),
        Op::ChangePropose(_) | Op::ImportExternal { .. } | Op::ChangeIntegrate(_) => {}
        other => {
            return Err(Exit::Usage
                .because(format!("entry {seq} is a {}, which cannot be undone", other.name()))
                .hint("give the number of a change or of a policy update"));
        }
    }
    let landed = landed(app, |it| it.change == seq || it.integration == seq)?;
    if landed.is_empty() {
        return Err(Exit::Denied
            .because(format!("nothing of entry {seq} has landed"))
            .hint("`lonca change SEQ` shows what became of a change, and `lonca withdraw` takes back one that waits"));
    }
    let reversal = Reversal::of(app, landed)?;
    let intent = match reversal.undone.as_slice() {
        [] => return Err(Exit::Denied.because(format!("trunk has nothing left of entry {seq}"))),
        [only] => format!("Undo change {}: {}", only.change, only.intent),
        several => format!("Undo changes {}", listed(several.iter().rev().map(|it| it.change))),
    };
    reversal.propose(app, &human, &intent, wait)
}

pub fn revert(app: &mut App, Revert { session, agent, yes, wait }: &Revert) -> Result {
    let human = app.human()?;
    let is_theirs = |actor: &Actor| matches!(actor, Actor::Agent { name, session: id } if Some(name) == agent.as_ref() || Some(id) == session.as_ref());
    let whose = listed(session) + &listed(agent);
    let requests = app.status()?.requests.into_iter();
    let waiting: Vec<Seq> = requests
        .filter(|(_, it)| is_theirs(&it.actor) && it.change().is_some())
        .map(|(seq, _)| seq)
        .collect();
    let landed = landed(app, |it| is_theirs(&it.actor))?;
    let reversal = Reversal::of(app, landed)?;
    if reversal.undone.is_empty() && waiting.is_empty() {
        return app.output.result(json!({ "undone": [] }), format!("trunk has nothing of {whose}"));
    }
    let mut preview: String = reversal
        .undone
        .iter()
        .map(|it| format!("undo change {}: {}\n", it.change, it.intent))
        .collect();
    preview.extend(waiting.iter().map(|seq| format!("withdraw change {seq}, which waits\n")));
    preview += &describe::delta(&reversal.delta()?);
    app.output.aside("preview", format!("\n{}", indented(&preview, 2)));
    app.output.require_consent(*yes)?;
    for &change in &waiting {
        let op = Op::ChangeWithdraw { change };
        let receipt = app.submit(&human, &op)?;
        if receipt.decision.outcome != Outcome::Allow {
            // It may have landed meanwhile, and then the preview is wrong.
            return app.report(&op, &receipt, json!({}), "");
        }
    }
    if reversal.undone.is_empty() {
        return app.output.result(
            json!({ "undone": [], "withdrawn": waiting }),
            format!("withdrew {}", listed(&waiting)),
        );
    }
    let intent = format!("Undo {} of {whose}", counted(reversal.undone.len(), "change"));
    reversal.propose(app, &human, &intent, *wait)
}

/// The landed changes that are `wanted`, in the order in which they landed.
fn landed(app: &mut App, wanted: impl Fn(&Landed) -> bool) -> Result<Vec<Landed>> {
    Ok(landings(app)?.into_iter().filter(wanted).collect())
}

impl Reversal {
    fn of(app: &mut App, landed: Vec<Landed>) -> Result<Self> {
        let base = app.status()?.trunk;
        let store = app.trunk_objects(base)?;
        let (mut tree, mut undone) = (store.tree_of(base)?, Vec::new());
        for landed in landed.into_iter().rev() {
            let merged = store.replay(landed.commit, landed.parent, tree)?;
            if !merged.conflicts.is_empty() {
                return Err(Exit::Denied
                    .because(format!("later work builds on change {}, in {}", landed.change, listed(&merged.conflicts)))
                    .hint(format!(
                        "undo that work first, or in a workspace run `git revert --no-commit {}`, settle it and propose",
                        landed.commit
                    )));
            }
            undone.extend((merged.tree != tree).then_some(landed));
            tree = merged.tree;
        }
        Ok(Self { store, work: Work { base, tree }, undone })
    }

    fn delta(&self) -> Result<Delta> {
        Ok(self.store.delta(self.store.tree_of(self.work.base)?, self.work.tree)?)
    }

    fn propose(&self, app: &mut App, human: &Identity, intent: &str, wait: bool) -> Result {
        let (claim, intent) = (self.delta()?.claim(), Line::flatten(intent));
        let op = Op::ChangePropose(Proposal::new(self.work, claim, intent));
        let receipt = app.submit_with_pack(human, &op, &mut pack(&self.store, [self.work])?)?;
        change::report_queued(app, &op, &receipt, receipt.seq, wait)
    }
}

fn undo_policy(app: &mut App, seq: Seq) -> Result {
    let in_force = app.policy_in_force()?.seq;
    if in_force != seq {
        return Err(Exit::Denied
            .because(format!("the policy in force is that of entry {in_force}, not of {seq}"))
            .hint(
                "only the last update can be undone; `lonca policy edit` changes anything else",
            ));
    }
    // An update takes effect only if it names the policy in force, so that is the one it replaced.
    let before = app.replay(Some(Seq::new(seq.get().saturating_sub(1))), |_, _| ())?;
    policy::update(
        app,
        PolicyUpdate { files: before.policy().files().clone(), replaces: seq, force: false },
    )
}
