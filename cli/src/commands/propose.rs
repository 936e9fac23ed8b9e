//! `lonca diff`, `lonca propose` and `lonca sync`: the commands on a workspace's own change.

use std::collections::BTreeSet;

use lonca_core::{
    Claim, Delta, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Millis, Op, Outcome,
    Proposal, SessionId,
};
use lonca_daemon::protocol::Status;
use lonca_daemon::random_bytes;
use lonca_store::Store;
use serde_json::json;

use super::{change, describe};
use crate::app::App;
use crate::args::Propose;
use crate::failure::{Exit, Result};
use crate::hook::watch::{Moment, Watch};
use crate::output::counted;
use crate::pack::pack;
use crate::workspace::{Local, Workspace, typed_symbol};

const AUTO_LEASE_TTL: Millis = Millis::minutes(10);

pub fn diff(app: &mut App, patch: bool) -> Result {
    let (workspace, status) = (app.in_workspace()?, app.status()?);
    let local = Local::read(app, &workspace, &status, Store::open_read_only)?;
    let work = local.proposal()?;
    let old = local.store.tree_of(work.base)?;
    let delta = local.store.delta(old, work.tree)?;

    let mut text = describe::delta(&delta);
    let mut value = describe::delta_json(&delta);
    value.extend([("base".into(), json!(work.base)), ("tree".into(), json!(work.tree))]);
    if patch {
        let diff = local.store.diff(old, work.tree)?;
        text += &describe::patch(&diff);
        value.insert("diff".into(), json!(diff));
    }
    app.output.result_with_diff(value, &text)
}

pub fn run(app: &mut App, arguments: &Propose) -> Result {
    let (workspace, status) = (app.in_workspace()?, app.status()?);
    let session = workspace.marker.session;
    propose(app, &workspace, &status, arguments).or_else(|failure| {
        // The change that this was to replace may just have landed.
        let landed = |status: &Status| status.sessions.get(&session).and_then(|it| it.landed);
        let waiting = describe::waiting_change(&status, session);
        match app.status() {
            Ok(now) if landed(&now).is_some_and(|it| Some(it.change) == waiting) => {
                propose(app, &workspace, &now, arguments)
            }
            _ => Err(failure),
        }
    })
}

fn propose(app: &mut App, workspace: &Workspace, status: &Status, arguments: &Propose) -> Result {
    let intent = Line::flatten(&arguments.intent);
    let typed = |texts: &[String]| -> Result<BTreeSet<_>> {
        texts.iter().map(|text| typed_symbol(Some(workspace), text)).collect()
    };
    let mut claim = Claim {
        edits: typed(&arguments.edits)?,
        adds: typed(&arguments.adds)?,
        deletes: typed(&arguments.deletes)?,
    };
    let local = Local::read(app, workspace, status, Store::open_read_only)?;
    let work = local.proposal()?;

    Watch::note_if_watched(app, workspace, Moment::Now)?;
    workspace.require_settled(&local.store, work)?;
    if arguments.auto {
        let delta = local.store.delta(local.store.tree_of(work.base)?, work.tree)?;
        claim = delta.claim();
        if let Some(request) =
            lacking_leases(&delta, status, workspace.marker.session, intent.clone())?
        {
            let op = Op::LeaseAcquire(request);
            let receipt = app.submit(&workspace.identity(), &op)?;
            if receipt.decision.outcome != Outcome::Allow {
                app.output
                    .aside("note", "nothing was proposed, since the change lacks these leases");
                return app.report(&op, &receipt, json!({}), "");
            }
        }
    }

    let workspace_work = (work != local.work).then_some(local.work);
    let mut pack = pack(&local.store, [work].into_iter().chain(workspace_work))?;
    let proposal = Proposal { workspace: workspace_work, ..Proposal::new(work, claim, intent) };
    let op = Op::ChangePropose(proposal);
    let replaces = describe::waiting_change(status, workspace.marker.session);
    let receipt = app.submit_replacing(&workspace.identity(), &op, &mut pack, replaces)?;
    change::report_queued(app, &op, &receipt, receipt.seq, arguments.wait)
}

/// The request for what a change needs and the session does not hold, if there is anything.
pub fn lacking_leases(
    delta: &Delta,
    status: &Status,
    session: SessionId,
    intent: Line,
) -> Result<Option<LeaseRequest>> {
    let own = || status.leases.iter().filter(|(_, lease)| lease.session == session);
    let items: Vec<LeaseItem> = (delta.footprint().into_iter())
        .filter(|symbol| !own().any(|(held, _)| held.covers(symbol)))
        .map(|symbol| {
            let kind =
                if delta.adds.contains(&symbol) { LeaseKind::Insert } else { LeaseKind::Edit };
            LeaseItem { symbol, kind }
        })
        .collect();
    let request = LeaseRequest {
        set: LeaseSetId(random_bytes()?),
        items,
        intent,
        ttl_ms: AUTO_LEASE_TTL,
        until_landed: true,
    };
    Ok(Some(request).filter(|request| !request.items.is_empty()))
}

pub fn sync(app: &mut App, keep: &[String]) -> Result {
    let (mut workspace, status) = (app.in_workspace()?, app.status()?);
    for file in keep {
        let file = typed_symbol(Some(&workspace), file)?;
        workspace.marker.unsettled.remove(file.path());
        workspace.save()?;
    }
    let trunk = status.trunk;
    if workspace.marker.base == trunk {
        let value = json!({ "base": trunk, "updated": 0, "conflicts": [] });
        return app.output.result(value, format!("already at trunk, {trunk}"));
    }
    let local = Local::read(app, &workspace, &status, Store::open)?;
    Watch::note_if_watched(app, &workspace, Moment::Now)?;
    let merged = workspace.sync(&local, &status)?;
    Watch::note_if_watched(app, &workspace, Moment::Synced)?;
    let updated = local.store.file_edits(local.work.tree, merged.tree)?.len();

    let mut text = format!("synced to {trunk}: {} updated\n", counted(updated, "file"));
    for symbol in &merged.conflicts {
        text += &format!("  conflict in {symbol}\n");
    }
    if !merged.conflicts.is_empty() {
        text += "Settle each before you propose. Between markers, `ours` is trunk and `theirs` is \
                 this workspace.\nWhere markers cannot go, the version that exists here was kept; \
                 trunk's is in HEAD.";
    }
    app.output.result(
        json!({ "base": trunk, "updated": updated, "conflicts": merged.conflicts }),
        text,
    )?;
    Ok(if merged.conflicts.is_empty() { Exit::Done } else { Exit::Denied })
}
