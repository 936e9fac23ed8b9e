//! A workspace's own change: its diff and its proposal.

use std::collections::BTreeSet;

use lonca_core::{
    Claim, Delta, Format, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Millis, ObjectId,
    Op, Outcome, Proposal, SessionId,
};
use lonca_daemon::protocol::{Fate, Status};
use lonca_daemon::random_bytes;
use lonca_store::Store;

use super::lease::is_contended;
use super::{change, sync};
use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::client::repo::{Decided, waiting_change};
use crate::git::pack::pack;
use crate::view::workspace::{LocalDiff, Proposed};
use crate::workspace::observed_writes::{Moment, ObservedWrites};
use crate::workspace::{
    LocalChange, ProposalCommit, Workspace, WorkspaceLock, refuse_in_linked_worktree, typed_symbol,
};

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
    local.report_differences(&*context.reporter);
    let work = local.proposal()?;
    let old = local.store.tree_of(work.base)?;
    let delta = local.delta(old, work.tree)?;

    let patch = patch.then(|| local.store.diff(old, work.tree)).transpose()?;
    Ok(LocalDiff { work, delta, patch })
}

pub fn run(context: &mut Context, arguments: &ProposalRequest) -> Result<Proposed> {
    refuse_in_linked_worktree()?;
    let (mut workspace, lock) = context.in_workspace()?.locked()?;
    sync::finish(context, &mut workspace, &lock)?;
    let (session, status) = (workspace.marker.session, context.client.status()?);
    let decided =
        propose(context, &mut workspace, &lock, &status, arguments).or_else(|failure| {
            // The change that this was to replace may just have landed.
            let landed = |status: &Status| status.sessions.get(&session).and_then(|it| it.landed);
            let waiting = waiting_change(&status, session);
            match context.client.status() {
                Ok(now) if landed(&now).is_some_and(|it| Some(it.change) == waiting) => {
                    propose(context, &mut workspace, &lock, &now, arguments)
                }
                _ => Err(failure),
            }
        })?;
    drop(lock);
    if decided.op.proposal().is_none() {
        return Ok(Proposed::LacksLeases(decided));
    }
    let (seq, outcome) = (decided.receipt.seq, decided.receipt.decision.outcome);
    let submitted = change::follow(context, decided, seq, arguments.wait)?;
    // A branch that has the proposal's commit stays where it is until that has landed.
    let has_landed =
        submitted.outcome.as_ref().is_some_and(|it| matches!(it.fate, Fate::Landed { .. }));
    if outcome != Outcome::Deny && (has_landed || !workspace.is_on_trunk_branch(&status)) {
        sync::follow_trunk(context, workspace);
    }
    Ok(Proposed::Submitted(submitted))
}

/// Returns the decision on the proposal, or on its leases if those were not granted.
fn propose(
    context: &mut Context,
    workspace: &mut Workspace,
    lock: &WorkspaceLock,
    status: &Status,
    arguments: &ProposalRequest,
) -> Result<Decided> {
    let intent = Line::flatten(&arguments.intent);
    let typed = |texts: &[String]| -> Result<BTreeSet<_>> {
        texts.iter().map(|text| typed_symbol(Some(workspace), text)).collect()
    };
    let mut claim = Claim {
        edits: typed(&arguments.edits)?,
        adds: typed(&arguments.adds)?,
        deletes: typed(&arguments.deletes)?,
    };
    let can_commit = lock.can_write_git();
    let open = if can_commit { Store::open } else { Store::open_read_only };
    let local = LocalChange::read(&mut context.client, workspace, status, open)?;
    local.report_differences(&*context.reporter);
    workspace.require_proposable(&local)?;
    let work = local.proposal()?;
    let last = status.sessions.get(&workspace.marker.session).and_then(|it| it.landed);
    if let Some(last) = last.filter(|it| local.repeats(it.commit).unwrap_or(false)) {
        let note = format!(
            "change {} has landed in the same files, and HEAD's history lacks it, as after an amend; \
             to change or remove what it did, `lonca sync` first",
            last.change
        );
        context.reporter.notice("note", note);
    }

    ObservedWrites::note_if_watched(&mut context.client, workspace, Moment::Now)?;
    if arguments.auto {
        let delta = local.delta(local.store.tree_of(work.base)?, work.tree)?;
        claim = delta.claim();
        let lacking = lacking_leases(
            context,
            &delta,
            Some(work.base),
            (status, workspace.marker.session),
            intent.clone(),
        )?;
        if let Some(request) = lacking {
            let agent = workspace.identity();
            let mut decided = context.ask(&agent, Op::LeaseAcquire(request.clone()))?;
            // Since format 2, a place in the line will do.
            if is_contended(&decided.receipt) && Format::V2 <= context.client.format()? {
                decided = context.ask(&agent, Op::LeaseInterest(request))?;
            }
            if !decided.is_allowed() {
                context
                    .reporter
                    .notice("note", "nothing was proposed, since the change lacks these leases");
                return Ok(decided);
            }
        }
    }

    workspace.send_large_files(&mut context.client, &local.store, work)?;
    let as_it_stands = Some(local.as_it_stands()).filter(|it| *it != work);
    let mut pack = pack(&local.store, [work].into_iter().chain(as_it_stands))?;
    let session = status.sessions.get(&workspace.marker.session);
    let author = (session.map_or("agent", |it| it.grant.agent.as_str()), status);
    let commit = can_commit.then(|| ProposalCommit::make(&local, lock, author, intent.as_str()));
    let commit = commit.transpose()?;
    let proposal = Proposal { workspace: as_it_stands, ..Proposal::new(work, claim, intent) };
    let (op, replaces) =
        (Op::ChangePropose(proposal), waiting_change(status, workspace.marker.session));
    let receipt = context.submit_replacing(&workspace.identity(), &op, &mut pack, replaces);

    match (commit, &receipt) {
        (Some(commit), Ok(it)) if it.decision.outcome != Outcome::Deny => {
            if let Some(replaced) = replaces.filter(|_| !commit.includes_waiting_change()) {
                let note = format!(
                    "this replaces change {replaced}, whose work is on another branch; \
                     propose that again, or merge it into this one"
                );
                context.reporter.notice("note", note);
            }
            commit.keep_as(it.seq)?;
            workspace.forget_conflicts_settled_by(&local.store, work)?;
        }
        (Some(commit), answer)
            if answer.is_ok() || was_never_logged(context, workspace, status) =>
        {
            commit.take_back()?;
        }
        _ => {}
    }
    Ok(Decided { op, receipt: receipt? })
}

/// After an error, whether the daemon is known to have no newer proposal than `before` had.
fn was_never_logged(context: &mut Context, workspace: &Workspace, before: &Status) -> bool {
    let last = |status: &Status| status.sessions.get(&workspace.marker.session)?.proposed;
    context.client.status().is_ok_and(|now| last(&now) == last(before))
}

/// The request for what a change needs and the session has no lease on, if there is anything.
pub fn lacking_leases(
    context: &mut Context,
    delta: &Delta,
    base: Option<ObjectId>,
    (status, session): (&Status, SessionId),
    intent: Line,
) -> Result<Option<LeaseRequest>> {
    let own = || status.leases.iter().filter(|(_, lease)| lease.session == session);
    let mut items: Vec<LeaseItem> = (delta.footprint().into_iter())
        .filter(|symbol| !own().any(|(leased, _)| leased.covers(symbol)))
        .map(|symbol| {
            let kind =
                if delta.adds.contains(&symbol) { LeaseKind::Insert } else { LeaseKind::Edit };
            LeaseItem { symbol, kind }
        })
        .collect();
    if !items.is_empty() {
        let paths = items.iter().map(|it| it.symbol.path().clone()).collect();
        let shared = context.client.shared(base, paths)?;
        // One outside the session's paths is still asked for, so that the daemon denies it.
        let scope = status.sessions.get(&session).and_then(|it| it.grant.limits.paths.as_ref());
        let is_free = |path| shared.contains(path) && scope.is_none_or(|it| it.contains(path));
        items = items.iter().filter(|it| !is_free(it.symbol.path())).cloned().collect();
    }
    let request = LeaseRequest {
        set: LeaseSetId(random_bytes()?),
        items,
        intent,
        ttl_ms: AUTO_LEASE_TTL,
        until_landed: true,
    };
    Ok(Some(request).filter(|request| !request.items.is_empty()))
}
