//! Bringing trunk into a workspace.

use lonca_daemon::protocol::Status;
use lonca_store::Store;

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::view::workspace::Synced;
use crate::workspace::observed_writes::{Moment, ObservedWrites};
use crate::workspace::{LocalChange, SyncResult, Workspace, WorkspaceLock, kept_path};

type Step = fn(&mut Workspace, &WorkspaceLock, &LocalChange, &Status) -> Result<Option<SyncResult>>;

/// `keep` names the conflicts that are to stay as they are.
pub fn run(context: &mut Context, keep: &[String]) -> Result<Synced> {
    let (mut workspace, lock) = context.in_workspace()?.locked()?;
    for file in keep {
        let path = kept_path(&workspace, file)?;
        workspace.marker.unsettled.remove(&path);
        workspace.save()?;
    }
    settle_commit(context, &workspace, &lock)?;
    let synced = apply(context, &mut workspace, &lock, Workspace::sync)?;
    let trunk = workspace.marker.last_trunk;
    Ok(synced.map_or(Synced::AlreadyAt(trunk), |SyncResult { updated, conflicts, .. }| {
        Synced::Moved { trunk, updated, conflicts }
    }))
}

/// Finishes a proposal or a sync that was cut short, if there is one.
pub fn finish(
    context: &mut Context,
    workspace: &mut Workspace,
    lock: &WorkspaceLock,
) -> Result<()> {
    settle_commit(context, workspace, lock)?;
    if workspace.may_have_unfinished_sync() && lock.can_write_git() {
        apply(context, workspace, lock, Workspace::finish_sync)?;
    }
    Ok(())
}

/// After a proposal, lets the branch of trunk's name follow trunk. The proposal stands whatever
/// happens here, so a failure is only noted.
pub fn follow_trunk(context: &mut Context, workspace: Workspace) {
    let followed =
        workspace.locked().and_then(|(mut workspace, lock)| match lock.can_write_git() {
            true => apply(context, &mut workspace, &lock, Workspace::follow_trunk),
            false => Ok(None),
        });
    if let Err(failure) = followed {
        let note =
            format!("the workspace stays behind trunk until `lonca sync`: {}", failure.cause);
        context.reporter.notice("note", note);
    }
}

fn settle_commit(context: &mut Context, workspace: &Workspace, lock: &WorkspaceLock) -> Result<()> {
    if workspace.may_have_unanswered_commit() && lock.can_write_git() {
        workspace.settle_unanswered_commit(lock, &context.client.status()?)?;
    }
    Ok(())
}

fn apply(
    context: &mut Context,
    workspace: &mut Workspace,
    lock: &WorkspaceLock,
    step: Step,
) -> Result<Option<SyncResult>> {
    let status = context.client.status()?;
    let open = if lock.can_write_git() { Store::open } else { Store::open_read_only };
    let local = LocalChange::read(&mut context.client, workspace, &status, open)?;
    ObservedWrites::note_if_watched(&mut context.client, workspace, Moment::Now)?;
    let synced = step(workspace, lock, &local, &status)?;
    if let Some(synced) = &synced {
        workspace.fill_after(&mut context.client, lock, &local, synced)?;
    }
    ObservedWrites::note_if_watched(&mut context.client, workspace, Moment::Synced)?;
    Ok(synced)
}
