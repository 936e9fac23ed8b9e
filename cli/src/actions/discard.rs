//! Dropping a failed change, or a whole workspace, on purpose.

use std::io::IsTerminal;

use lonca_core::{Op, Seq};
use lonca_daemon::protocol::{Fate, Status};

use crate::actions::context::Context;
use crate::actions::{open_session, unlanded};
use crate::agent::sandbox::Sandbox;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::repo::waiting_change;
use crate::view;
use crate::view::unlanded::{Discarded, WorkspaceState};
use crate::workspace::{Unlanded, Workspace};

/// `target` is a change, a session or a workspace's folder.
pub fn run(context: &mut Context, target: &str, is_confirmed: bool) -> Result<Discarded> {
    context.refuse_in_workspace()?;
    let change = target.trim().parse::<Seq>().ok().filter(|_| !Workspace::is_at(target.as_ref()));
    change.map(|change| require_failed(context, change)).transpose()?;
    let mut workspace = open_session::find_workspace(context, target)?;
    let sandbox = Sandbox::of(context.home(), &workspace)?;
    let (session, status) = (workspace.marker.session, context.client.status_of_all()?);
    let last = status.sessions.get(&session).and_then(|it| it.proposed);
    if let Some((change, last)) = change.zip(last).filter(|(change, last)| change != last) {
        return Err(Exit::Denied
            .because(format!("the workspace of change {change} has gone on to change {last}"))
            .hint(format!("`lonca discard {session}` drops that workspace with all its work")));
    }
    let work = unlanded::work_in(context, &sandbox, &mut workspace, &status);
    let mut state = WorkspaceState {
        session,
        is_running: unlanded::is_running(&status, session),
        waiting: waiting_change(&status, session),
        work,
    };
    // A change takes its workspace along only if that has nothing else.
    let is_that_change =
        |it: &Unlanded| matches!(it, Unlanded::Files { change: it, .. } if *it == change);
    let is_removed =
        change.is_none() || (!state.is_running && state.work.iter().all(is_that_change));
    if !is_removed {
        state.work.retain(|it| !is_that_change(it));
    }
    let discarded = Discarded { workspace: workspace.root.clone(), change, is_removed, state };
    context.reporter.notice("discard", view::unlanded::preview(&discarded));
    context.reporter.require_consent(is_confirmed || !std::io::stdin().is_terminal())?;

    match change {
        Some(change) if !is_removed => unlanded::note_discarded(&sandbox.folders, change)?,
        _ => {
            close(context, &discarded.state, &status)?;
            workspace.remove(&sandbox.folders.scratch)?;
        }
    }
    Ok(discarded)
}

fn require_failed(context: &mut Context, change: Seq) -> Result<()> {
    let (state, hint) = match context.change(change, false)?.fate {
        Fate::Landed { .. } => ("has landed", format!("`lonca undo {change}` takes it off trunk")),
        Fate::Pending { .. } | Fate::Queued | Fate::Held => {
            ("still waits", format!("`lonca withdraw {change}` takes it back first"))
        }
        _ => return Ok(()),
    };
    Err(Exit::Denied.because(format!("change {change} {state}")).hint(hint))
}

/// Withdraws the workspace's waiting change, and ends its session.
fn close(context: &mut Context, state: &WorkspaceState, status: &Status) -> Result<()> {
    let session = state.session;
    let is_live = status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms));
    let withdraw = state.waiting.map(|change| Op::ChangeWithdraw { change });
    for op in withdraw.into_iter().chain(is_live.then_some(Op::SessionEnd { session })) {
        let decided = context.ask(&context.human()?, op)?;
        if !decided.is_allowed() {
            let (name, reasons) = (decided.op.name(), listed(&decided.receipt.decision.reasons));
            return Err(Exit::Denied
                .because(format!("nothing was removed, since `{name}` was not allowed: {reasons}"))
                .hint(format!("`lonca explain {}` says why", decided.receipt.seq)));
        }
    }
    Ok(())
}
