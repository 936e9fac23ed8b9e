//! A workspace's own change: its diff, its proposal, and bringing trunk in.

use std::collections::BTreeSet;

use lonca_core::{
    Claim, Delta, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Millis, Op, Outcome,
    Proposal, SessionId,
};
use lonca_daemon::protocol::Status;
use lonca_daemon::random_bytes;
use lonca_store::Store;

use super::change;
use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::client::repo::{Decided, waiting_change};
use crate::git::pack::pack;
use crate::view::workspace::{LocalDiff, Proposed, Synced};
use crate::workspace::observed_writes::{Moment, ObservedWrites};
use crate::workspace::{LocalChange, Workspace, typed_symbol};

const AUTO_LEASE_TTL: Millis = Millis::minutes(10);

pub struct ProposalRequest {
    pub intent: String,
    pub edits: Vec<String>,
    pub adds: Vec<String>,
    pub deletes: Vec<String>,
    /// Claim what really changed, and first take the leases that are missing.
    pub auto: bool,
    pub wait: bool,
}

pub fn diff(context: &mut Context, patch: bool) -> Result<LocalDiff> {
    let (workspace, status) = (context.in_workspace()?, context.client.status()?);
    let local = LocalChange::read(&mut context.client, &workspace, &status, Store::open_read_only)?;
    let work = local.proposal()?;
    let old = local.store.tree_of(work.base)?;
    let delta = local.store.delta_with(local.engine, old, work.tree)?;

    let patch = patch.then(|| local.store.diff(old, work.tree)).transpose()?;
    Ok(LocalDiff { work, delta, patch })
}

pub fn run(context: &mut Context, arguments: &ProposalRequest) -> Result<Proposed> {
    let (workspace, status) = (context.in_workspace()?, context.client.status()?);
    let session = workspace.marker.session;
    propose(context, &workspace, &status, arguments).or_else(|failure| {
        // The change that this was to replace may just have landed.
        let landed = |status: &Status| status.sessions.get(&session).and_then(|it| it.landed);
        let waiting = waiting_change(&status, session);
        match context.client.status() {
            Ok(now) if landed(&now).is_some_and(|it| Some(it.change) == waiting) => {
                propose(context, &workspace, &now, arguments)
            }
            _ => Err(failure),
        }
    })
}

fn propose(
    context: &mut Context,
    workspace: &Workspace,
    status: &Status,
    arguments: &ProposalRequest,
) -> Result<Proposed> {
    let intent = Line::flatten(&arguments.intent);
    let typed = |texts: &[String]| -> Result<BTreeSet<_>> {
        texts.iter().map(|text| typed_symbol(Some(workspace), text)).collect()
    };
    let mut claim = Claim {
        edits: typed(&arguments.edits)?,
        adds: typed(&arguments.adds)?,
        deletes: typed(&arguments.deletes)?,
    };
    let local = LocalChange::read(&mut context.client, workspace, status, Store::open_read_only)?;
    let work = local.proposal()?;

    ObservedWrites::note_if_watched(&mut context.client, workspace, Moment::Now)?;
    workspace.require_settled(&local.store, work)?;
    if arguments.auto {
        let delta =
            local.store.delta_with(local.engine, local.store.tree_of(work.base)?, work.tree)?;
        claim = delta.claim();
        if let Some(request) =
            lacking_leases(&delta, status, workspace.marker.session, intent.clone())?
        {
            let op = Op::LeaseAcquire(request);
            let receipt = context.submit(&workspace.identity(), &op)?;
            if receipt.decision.outcome != Outcome::Allow {
                context
                    .reporter
                    .notice("note", "nothing was proposed, since the change lacks these leases");
                return Ok(Proposed::LacksLeases(Decided { op, receipt }));
            }
        }
    }

    let workspace_work = (work != local.work).then_some(local.work);
    let mut pack = pack(&local.store, [work].into_iter().chain(workspace_work))?;
    let proposal = Proposal { workspace: workspace_work, ..Proposal::new(work, claim, intent) };
    let op = Op::ChangePropose(proposal);
    let replaces = waiting_change(status, workspace.marker.session);
    let receipt = context.submit_replacing(&workspace.identity(), &op, &mut pack, replaces)?;
    let seq = receipt.seq;
    change::follow(context, Decided { op, receipt }, seq, arguments.wait).map(Proposed::Submitted)
}

/// The request for what a change needs and the session has no lease on, if there is anything.
pub fn lacking_leases(
    delta: &Delta,
    status: &Status,
    session: SessionId,
    intent: Line,
) -> Result<Option<LeaseRequest>> {
    let own = || status.leases.iter().filter(|(_, lease)| lease.session == session);
    let items: Vec<LeaseItem> = (delta.footprint().into_iter())
        .filter(|symbol| !own().any(|(leased, _)| leased.covers(symbol)))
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

pub fn sync(context: &mut Context, keep: &[String]) -> Result<Synced> {
    let (mut workspace, status) = (context.in_workspace()?, context.client.status()?);
    for file in keep {
        let file = typed_symbol(Some(&workspace), file)?;
        workspace.marker.unsettled.remove(file.path());
        workspace.save()?;
    }
    let trunk = status.trunk;
    if workspace.marker.base == trunk {
        return Ok(Synced::AlreadyAt(trunk));
    }
    let local = LocalChange::read(&mut context.client, &workspace, &status, Store::open)?;
    ObservedWrites::note_if_watched(&mut context.client, &workspace, Moment::Now)?;
    let merged = workspace.sync(&local, &status)?;
    ObservedWrites::note_if_watched(&mut context.client, &workspace, Moment::Synced)?;
    let updated = local.store.file_edits(local.work.tree, merged.tree)?.len();

    Ok(Synced::Moved { trunk, updated, conflicts: merged.conflicts })
}
