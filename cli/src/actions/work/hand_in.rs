//! Proposing what an agent has left that ended well.

use lonca_core::{Ending, Outcome, Reason, Seq, Task};
use lonca_daemon::protocol::Fate;

use crate::actions::context::Context;
use crate::actions::propose::{self, ProposalRequest};
use crate::actions::run::{AgentRun, last_failure};
use crate::actions::unlanded;
use crate::agent::runs::Trouble;
use crate::base::failure::{Exit, Failure, Result};
use crate::base::text::listed;
use crate::view;
use crate::view::change::Submitted;
use crate::view::workspace::Proposed;
use crate::workspace::Unlanded;

/// `agent` acts as the run's session. The outer error is Lonca's own, and no fault of the agent's.
pub(super) fn run(
    context: &mut Context,
    agent: &mut Context,
    run: &mut AgentRun,
    task: &Task,
) -> Result<Result<Ending, Trouble>> {
    let (status, session) = (context.client.status_of_all()?, run.workspace.marker.session);
    let work = unlanded::work_in(context, &run.sandbox, &mut run.workspace, &status);
    let has_landed = status.sessions.get(&session).is_some_and(|it| it.landed.is_some());
    match work.iter().find(|it| matches!(it, Unlanded::Files { .. } | Unlanded::Unknown(_))) {
        Some(Unlanded::Files { change: Some(change), .. }) if stands(agent, *change)? => {
            Ok(Ok(Ending::Proposed))
        }
        Some(_) => propose(agent, task),
        // A stash or a spare branch beside work that has landed only keeps the workspace.
        None if work.is_empty() || has_landed => Ok(Ok(Ending::Clean)),
        // The agent has taken back what was refused, and only Lonca's commit of that is left.
        None if matches!(work[..], [Unlanded::NotInFiles { is_proposed: true, .. }])
            && last_failure(context, session)?.is_some() =>
        {
            Ok(Ok(Ending::Clean))
        }
        None => {
            let output = listed(work.iter().map(view::unlanded::clause))
                + ". Only the workspace's files are proposed, so bring the work into those.";
            Ok(Err(turned_away("left its work outside the workspace's files", output)))
        }
    }
}

/// Whether the answer to a proposal of exactly these files is the answer to this attempt too.
fn stands(agent: &mut Context, change: Seq) -> Result<bool> {
    let (change, own) = (agent.change(change, false)?, agent.audience().session);
    Ok(match change.fate {
        // Trunk may have moved since an earlier attempt, and the agent may have claimed wrongly.
        Fate::Denied { .. } => {
            !change.history.is_empty() && change.proposal.entry().actor.session() == own
        }
        Fate::Withdrawn | Fate::Revoked => false,
        _ => true,
    })
}

fn propose(agent: &mut Context, task: &Task) -> Result<Result<Ending, Trouble>> {
    let (intent, (edits, adds, deletes)) = (task.title.to_string(), Default::default());
    let request = ProposalRequest { intent, edits, adds, deletes, auto: true, wait: false };
    let proposed = match propose::run(agent, &request) {
        Ok(proposed) => proposed,
        Err(Failure { exit: Exit::Denied | Exit::BadInput, cause, hint }) => {
            let output = format!("{cause}\n{}", hint.unwrap_or_default());
            return Ok(Err(turned_away(
                format!("left work that cannot be proposed: {cause}"),
                output,
            )));
        }
        Err(failure) => return Err(failure),
    };
    let (Proposed::LacksLeases(decided) | Proposed::Submitted(Submitted { decided, .. })) =
        &proposed;
    let (outcome, reasons) = (decided.receipt.decision.outcome, &decided.receipt.decision.reasons);
    match (&proposed, &reasons[..]) {
        (_, [Reason::Frozen | Reason::RateLimited]) => {
            Err(Exit::Failed
                .because(format!("its work cannot be proposed now: {}", listed(reasons))))
        }
        (_, [Reason::Empty]) => Ok(Ok(Ending::Clean)),
        (Proposed::Submitted(_), _) if outcome != Outcome::Deny => Ok(Ok(Ending::Proposed)),
        _ => {
            let detail = format!("left work that was turned away: {}", listed(reasons));
            Ok(Err(turned_away(detail, agent.audience().refusal(decided).text)))
        }
    }
}

fn turned_away(detail: impl AsRef<str>, output: String) -> Trouble {
    Trouble { output, ..Trouble::new(Ending::TurnedAway, detail) }
}
