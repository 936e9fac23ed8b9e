//! How things stand in a repository.

use std::collections::BTreeSet;

use lonca_core::{Ending, Observation, Phase, Seq, Session};
use lonca_daemon::protocol::{Fate, Hello, Status};

use crate::actions::context::Context;
use crate::actions::{checkout, digest, task, unlanded};
use crate::agent::runs::Runs;
use crate::base::failure::Result;
use crate::base::text::listed;
use crate::view::digest::Digest;
use crate::view::status::{FailedChange, FailedRun, Overview, OwnWorkspace, Unproposed};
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
    if context.workspace.is_none() {
        overview.digest = digest::gather(context, &overview)?;
    }
    Ok(overview)
}

/// The same without looking at any files, for what asks again after each entry.
pub fn quick_overview(context: &mut Context) -> Result<Overview> {
    Ok(read(context)?.0)
}

fn read(context: &mut Context) -> Result<(Overview, Vec<Workspace>)> {
    let (repo, own) = (context.client.repo()?, context.workspace.clone());
    let (mut workspaces, tasks) = match own {
        None => (unlanded::workspaces(context)?, task::list(context)?),
        Some(_) => Default::default(),
    };
    // What becomes of those is shown with their tasks.
    let open = tasks
        .items
        .iter()
        .map(|it| &it.listed.task)
        .filter(|it| it.phase.is_unfinished() || it.phase == Phase::Failed);
    let of_tasks: BTreeSet<_> = open.filter_map(|it| Some(it.run.as_ref()?.session)).collect();
    workspaces.retain(|it| !of_tasks.contains(&it.marker.session));
    let status = context.client.status_of_all()?;
    // The daemon is asked, since inside a sandbox no other can be started.
    let greeting = context.client.call(&Hello { probe: !status.checks.is_empty() })?;

    let mut failed_changes = Vec::new();
    for workspace in &workspaces {
        failed_changes.extend(failed_change(context, workspace, &status)?);
    }
    failed_changes.sort_by_key(|it| it.change);
    let runs = task::runs(context)?;
    let failed_runs = workspaces.iter().filter_map(|it| failed_run(&runs, it, &status)).collect();
    let workspace = own.map(|it| own_workspace(context, &it, &status)).transpose()?;
    let (unproposed, tests, line) = (Vec::new(), context.client.tests()?, context.client.line()?);
    Ok((
        Overview {
            repo,
            status,
            greeting,
            server: context.client.connection.server().cloned(),
            tests,
            line,
            unchecked: context.client.unchecked()?,
            failed_changes,
            failed_runs,
            unproposed,
            tasks,
            digest: Digest::default(),
            workspace,
        },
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
    let closed_by = found.history.last().map_or(change, |record| record.entry().seq);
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
        closed_by,
        resume: (!is_running).then(|| describe::resume(change, Some(session))),
    }))
}

fn failed_run(runs: &Runs, workspace: &Workspace, status: &Status) -> Option<FailedRun> {
    let (id, folder) = (workspace.marker.session, runs.of_session(workspace.marker.session));
    let (session, is_live) = (status.sessions.get(&id)?, folder.is_live());
    let record = folder.record().filter(|it| it.task.is_none() && !is_live)?;
    let cause = match (record.trouble, record.ended_ms) {
        (Some(trouble), _) if trouble.ending != Ending::Stopped => {
            format!("it {}", trouble.summary())
        }
        (None, None) => "`lonca run` was killed, or could not start it".to_owned(),
        _ => return None,
    };
    Some(FailedRun {
        agent: session.grant.agent.clone(),
        session: id,
        task: session.grant.task.clone(),
        cause,
        ended_ms: record.ended_ms.unwrap_or(session.until_ms.min(status.time_ms)),
        resume: describe::resume(id, Some(session)),
    })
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
