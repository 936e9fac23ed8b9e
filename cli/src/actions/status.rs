//! How things stand in a repository.

use lonca_core::{Observation, Seq, Session, SessionId};
use lonca_daemon::protocol::{Fate, Hello, Status};

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::base::text::listed;
use crate::view::describe;
use crate::view::status::{FailedChange, Overview, Unproposed};
use crate::workspace::Registry;

pub fn overview(context: &mut Context) -> Result<Overview> {
    let (repo, status) = (context.client.repo()?, context.client.status_of_all()?);
    // The daemon is asked, since inside a sandbox no other can be started.
    let greeting = context.client.call(&Hello { probe: !status.checks.is_empty() })?;

    let failed_changes = failed_changes(context, &status)?;
    let unproposed = unproposed(context, &status, &failed_changes)?;
    let workspace = context.workspace.as_ref().map(|workspace| workspace.marker.clone());
    let proposed = workspace.as_ref().and_then(|it| status.sessions.get(&it.session)?.proposed);
    let last_change = proposed.map(|seq| context.change(seq, false)).transpose()?;
    Ok(Overview { repo, status, greeting, failed_changes, unproposed, workspace, last_change })
}

fn failed_changes(context: &mut Context, status: &Status) -> Result<Vec<FailedChange>> {
    if context.workspace.is_some() {
        return Ok(Vec::new());
    }
    let (repo, mut failed_changes) = (context.client.repo()?, Vec::new());
    let registry = Registry::of(context.home(), &repo);
    for (&id, session) in &status.sessions {
        let is_open = |seq: &Seq| {
            session.landed.is_none_or(|it| it.change != *seq) && !status.requests.contains_key(seq)
        };
        let Some(change) = session.proposed.filter(is_open) else { continue };
        // A workspace that was removed, or taken over, cannot be resumed from this session.
        if !registry.find(id).is_ok_and(|workspace| workspace.marker.session == id) {
            continue;
        }
        let found = context.change(change, false)?;
        let cause = match found.fate {
            Fate::Denied { reasons } => listed(&reasons),
            Fate::Rejected { message } => format!("rejected: {message}"),
            _ => continue,
        };
        let is_running =
            session.observation == Observation::Isolated && session.is_live(status.time_ms);
        failed_changes.push(FailedChange {
            change,
            agent: session.grant.agent.clone(),
            session: id,
            intent: describe::op(&found.proposal.entry().op),
            cause,
            resume: (!is_running).then(|| describe::resume(change, Some(session))),
        });
    }
    failed_changes.sort_by_key(|it| it.change);
    Ok(failed_changes)
}

fn unproposed(
    context: &mut Context,
    status: &Status,
    failed_changes: &[FailedChange],
) -> Result<Vec<Unproposed>> {
    if context.workspace.is_some() {
        return Ok(Vec::new());
    }
    let repo = context.client.repo()?;
    let registry = Registry::of(context.home(), &repo);
    let has_left_work = |id: SessionId| {
        failed_changes.iter().all(|it| it.session != id)
            && registry
                .find(id)
                .is_ok_and(|it| it.marker.session == id && it.marker.left_by == Some(id))
    };
    let ended = status.sessions.iter().filter(|(id, it)| it.ended && has_left_work(**id));
    let describe = |(&id, session): (_, &Session)| Unproposed {
        agent: session.grant.agent.clone(),
        session: id,
        task: session.grant.task.clone(),
        resume: describe::resume(id, Some(session)),
    };
    Ok(ended.map(describe).collect())
}
