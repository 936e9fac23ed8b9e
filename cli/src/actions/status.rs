//! How things stand in a repository.

use lonca_core::{Observation, Seq, Session};
use lonca_daemon::protocol::{Fate, Hello, Status};

use crate::actions::context::Context;
use crate::actions::{checkout, unlanded};
use crate::base::failure::Result;
use crate::base::text::listed;
use crate::view::status::{FailedChange, Overview, OwnWorkspace, Unproposed};
use crate::view::unlanded::WorkspaceState;
use crate::view::{self, describe};
use crate::workspace::{SandboxFolders, Unlanded, Workspace};

pub fn overview(context: &mut Context) -> Result<Overview> {
    let (mut overview, workspaces) = read(context)?;
    let Overview { status, failed_changes, unproposed, .. } = &mut overview;
    if context.workspace.is_none() {
        checkout::notice_move(context)?;
        checkout::notice_own_commits(context, status)?;
    }
    for workspace in workspaces {
        let state = unlanded::survey(context, workspace, status).state;
        let failed = failed_changes.iter().find(|it| it.session == state.session);
        unproposed.extend(unproposed_work(&state, failed.map(|it| it.change), status));
    }
    Ok(overview)
}

/// The same without looking at any files, for what asks again after each entry.
pub fn quick_overview(context: &mut Context) -> Result<Overview> {
    Ok(read(context)?.0)
}

fn read(context: &mut Context) -> Result<(Overview, Vec<Workspace>)> {
    let (repo, own) = (context.client.repo()?, context.workspace.clone());
    let workspaces = if own.is_none() { unlanded::workspaces(context)? } else { Vec::new() };
    let status = context.client.status_of_all()?;
    // The daemon is asked, since inside a sandbox no other can be started.
    let greeting = context.client.call(&Hello { probe: !status.checks.is_empty() })?;

    let mut failed_changes = Vec::new();
    for workspace in &workspaces {
        failed_changes.extend(failed_change(context, workspace, &status)?);
    }
    failed_changes.sort_by_key(|it| it.change);
    let workspace = own.map(|it| own_workspace(context, &it, &status)).transpose()?;
    let (unproposed, tests, line) = (Vec::new(), context.client.tests()?, context.client.line()?);
    Ok((
        Overview { repo, status, greeting, tests, line, failed_changes, unproposed, workspace },
        workspaces,
    ))
}

fn own_workspace(
    context: &mut Context,
    workspace: &Workspace,
    status: &Status,
) -> Result<OwnWorkspace> {
    let session = workspace.marker.session;
    let proposed = status.sessions.get(&session).and_then(|it| it.proposed);
    let last_change = proposed.map(|seq| context.change(seq, false)).transpose()?;
    // HEAD may have no base, and then `lonca diff` says why.
    let (base, is_at_trunk) = match workspace.base(&mut context.client, status) {
        Ok((base, store)) => (base.commit, base.tree == store.tree_of(status.trunk)?),
        Err(_) => (workspace.marker.last_trunk, false),
    };
    Ok(OwnWorkspace { session, base, is_at_trunk, last_change })
}

fn failed_change(
    context: &mut Context,
    workspace: &Workspace,
    status: &Status,
) -> Result<Option<FailedChange>> {
    let Some(session) = status.sessions.get(&workspace.marker.session) else { return Ok(None) };
    let is_open = |seq: &Seq| {
        session.landed.is_none_or(|it| it.change != *seq)
            && !status.requests.contains_key(seq)
            && unlanded::discarded_change(&SandboxFolders::of(context.home(), workspace))
                != Some(*seq)
    };
    let Some(change) = session.proposed.filter(is_open) else { return Ok(None) };
    let found = context.change(change, false)?;
    let cause = match found.fate {
        Fate::Denied { reasons } => listed(&reasons),
        Fate::Rejected { message } => format!("rejected: {message}"),
        _ => return Ok(None),
    };
    let is_running =
        session.observation == Observation::Isolated && session.is_live(status.time_ms);
    Ok(Some(FailedChange {
        change,
        agent: session.grant.agent.clone(),
        session: session.grant.session,
        intent: describe::op(&found.proposal.entry().op),
        cause,
        resume: (!is_running).then(|| describe::resume(change, Some(session))),
    }))
}

/// The workspace's work that the status does not show as a change that waits or has `failed`.
fn unproposed_work(
    state: &WorkspaceState,
    failed: Option<Seq>,
    status: &Status,
) -> Option<Unproposed> {
    let is_shown = |it: &&Unlanded| matches!(it, Unlanded::Files { change: it @ Some(_), .. } if [failed, state.waiting].contains(it));
    let work: Vec<_> =
        state.work.iter().filter(|it| !is_shown(it)).map(view::unlanded::clause).collect();
    let session: Option<&Session> = status.sessions.get(&state.session);
    Some(Unproposed {
        agent: session.map_or("agent".to_owned(), |it| it.grant.agent.to_string()),
        session: state.session,
        task: session.and_then(|it| it.grant.task.clone()),
        work: Some(work).filter(|it| !it.is_empty())?,
        resume: describe::resume(state.session, session),
    })
}
