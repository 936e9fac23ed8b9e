//! Bringing a remote's commits into trunk, and trunk into the user's checkout.

use std::path::{Path, PathBuf};

use lonca_core::{Line, ObjectId, Op, Outcome, Proposal, Reason, Seq, Work};
use lonca_daemon::protocol::{Fate, Receipt};
use lonca_store::Store;

use super::exports::{Exports, commits_between};
use super::open_merge::{self, Import};
use super::{claim_by_files, fetch_upstream, gate, large_files, shared_tree, update};
use crate::actions::checkout;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::text::{counted, listed};
use crate::git::pack::pack_with_history;
use crate::git::remote::Remote;
use crate::view;
use crate::view::exchange::{CheckoutUpdate, PullStep, Pulled};
use crate::workspace::{Registry, Scratch, Workspace};

/// Agents may land something that conflicts while the merge waits in the queue.
const ATTEMPTS: usize = 3;

/// What became of the teammates' commits.
#[derive(Default)]
struct ImportOutcome {
    steps: Vec<PullStep>,
    receipt: Option<Receipt>,
    fate: Option<Fate>,
    has_failed: bool,
}

impl ImportOutcome {
    /// Whether something landed meanwhile with which the merge conflicts.
    fn was_overtaken(&self) -> bool {
        let is_conflict = |it: &Reason| matches!(it, Reason::MergeConflict(_) | Reason::StaleBase);
        matches!(&self.fate, Some(Fate::Denied { reasons }) if reasons.iter().any(is_conflict))
    }
}

pub fn run(context: &mut Context, remote: Option<&str>, resume: bool) -> Result<Pulled> {
    context.refuse_in_workspace()?;
    let merging = std::env::current_dir()
        .at(".".as_ref())?
        .ancestors()
        .find_map(|it| open_merge::read(it).ok());
    if let Some((_, marker)) = merging {
        context.client.use_repo(marker.repo)?;
    }
    checkout::notice_move(context)?;
    let (repo, checkout, branch) =
        (context.client.repo()?, context.client.checkout()?, context.client.status()?.branch);
    let folder = Registry::of(context.home(), &repo).scratch_checkout("merge");
    let remote = Remote::find(checkout.as_ref(), remote, &branch)?.filter(|_| !resume);
    let upstream = remote
        .as_ref()
        .map(|remote| fetch_upstream(&mut context.client, remote))
        .transpose()?
        .flatten();
    if let Some((remote, upstream)) = remote.as_ref().zip(upstream) {
        large_files::fetch(&mut context.client, remote, upstream)?;
    }
    let fetched = remote.as_ref().map(Remote::label).zip(upstream);
    let was_moot = open_merge::close_if_moot(context, &folder, fetched)?;
    let ImportOutcome { steps, receipt, fate, has_failed } = match remote.as_ref().zip(upstream) {
        _ if resume && !was_moot => continue_merge(context, &folder)?,
        _ if folder.exists() => ImportOutcome {
            steps: vec![PullStep::AlreadyOpen, PullStep::Settle(folder.clone())],
            has_failed: true,
            ..ImportOutcome::default()
        },
        Some((remote, upstream)) => import_commits(context, remote, upstream, &folder)?,
        None => ImportOutcome::default(),
    };

    let (trunk, path) = (context.client.status()?.trunk, context.client.cache()?.path);
    let mut update = CheckoutUpdate::NoCheckout;
    if let Some(checkout) = &checkout {
        if let (Some(remote), Some(upstream)) = (&remote, upstream) {
            remote.note_in(checkout, &path, &remote.branch, upstream)?;
        }
        gate::fetch(context, checkout, trunk)?;
        update = match update::update(checkout, &branch, trunk, context.client.engine()?) {
            Ok(has_moved) => {
                let current = checkout.ask(&["branch", "--show-current"]).unwrap_or_default();
                let is_here =
                    std::env::current_dir().is_ok_and(|it| it.starts_with(&checkout.root));
                let elsewhere = (!is_here).then(|| checkout.root.clone());
                CheckoutUpdate::Done { has_moved, current, elsewhere }
            }
            Err(failure) => CheckoutUpdate::Failed(failure),
        };
    }
    let open_merge = folder.exists().then_some(folder);
    Ok(Pulled { steps, receipt, fate, has_failed, branch, trunk, update, open_merge })
}

fn import_commits(
    context: &mut Context,
    remote: &Remote,
    commit: ObjectId,
    folder: &Path,
) -> Result<ImportOutcome> {
    let (label, mut outcome) = (remote.label(), ImportOutcome::default());
    for _ in 0..ATTEMPTS {
        let status = context.client.status()?;
        let (trunk, store) = (status.trunk, context.client.trunk_objects(status.trunk)?);
        let waiting = status
            .requests
            .iter()
            .find(|(_, it)| it.op.proposal().is_some_and(|it| it.commit == Some(commit)));
        if let Some((seq, _)) = waiting {
            return follow(context, *seq, format!("{label}'s commits"));
        }
        if store.is_in_history(commit, trunk)? {
            return Ok(ImportOutcome {
                steps: vec![PullStep::NothingNew(label)],
                ..ImportOutcome::default()
            });
        }
        // Put trunk's own squashed changes in the base, so that only the others' work is merged.
        let exports = Exports::read(context, status.id)?;
        let returns = exports.returning(&store, trunk, commit)?;
        let base =
            exports.applied(&store, shared_tree(&store, trunk, commit)?, &returns, commit)?;
        let merged = store.merge_with(
            context.client.engine()?,
            base,
            store.tree_of(trunk)?,
            store.tree_of(commit)?,
        )?;
        let import = Import {
            remote: label.clone(),
            commit,
            returns,
            work: Work { base: trunk, tree: merged.tree },
        };
        if !merged.conflicts.is_empty() {
            open_merge::open(context, &store, &import, folder)?;
            let steps =
                vec![PullStep::Conflict(label, merged), PullStep::Settle(folder.to_owned())];
            return Ok(ImportOutcome { steps, has_failed: true, ..ImportOutcome::default() });
        }
        outcome = propose(context, &store, &import)?;
        let Some(Fate::Denied { reasons }) = &outcome.fate else { break };
        if reasons.iter().any(|it| {
            matches!(
                it,
                Reason::CheckFailed(_) | Reason::ConflictMarkers(_) | Reason::CaseCollision(_)
            )
        }) {
            open_merge::open(context, &store, &import, folder)?;
            outcome.steps.push(PullStep::Settle(folder.to_owned()));
        }
        if !outcome.was_overtaken() {
            break;
        }
    }
    Ok(outcome)
}

fn propose(
    context: &mut Context,
    store: &Store,
    Import { remote, commit, returns, work }: &Import,
) -> Result<ImportOutcome> {
    let commits = counted(commits_between(store, work.base, *commit)?.len(), "commit");
    let claim = claim_by_files(&store.delta_with(
        context.client.engine()?,
        store.tree_of(work.base)?,
        work.tree,
    )?);
    let intent = Line::flatten(&format!("Merge {commits} of {remote}"));
    let proposal = Proposal { commit: Some(*commit), ..Proposal::new(*work, claim, intent) };
    let op = Op::ImportExternal { remote: remote.clone(), proposal, returns: returns.clone() };
    let receipt = context.submit_with_pack(
        &context.human()?,
        &op,
        &mut pack_with_history(store, *work, *commit)?,
    )?;
    let mut what = format!("{commits} of {remote}");
    if !returns.is_empty() && receipt.decision.outcome != Outcome::Deny {
        what += &format!(", with your own change {}", listed(returns));
    }
    Ok(ImportOutcome { receipt: Some(receipt.clone()), ..follow(context, receipt.seq, what)? })
}

fn follow(context: &mut Context, seq: Seq, what: String) -> Result<ImportOutcome> {
    let found = context.change(seq, true)?;
    let (fate, has_failed) =
        (Some(found.fate.clone()), view::change::exit(&found.fate) != Exit::Done);
    Ok(ImportOutcome {
        steps: vec![PullStep::Proposed(what, found.into())],
        receipt: None,
        fate,
        has_failed,
    })
}

fn continue_merge(context: &mut Context, folder: &Path) -> Result<ImportOutcome> {
    let ((mut import, marker), store) = (open_merge::read(folder)?, Store::open_read_only(folder)?);
    let workspace = Workspace { root: PathBuf::from(folder), marker };
    let files = workspace.working_tree(&store, import.work.tree)?;
    files.report_left_out(&*context.reporter);
    import.work.tree = files.tree;
    workspace.send_large_files(&mut context.client, &store, import.work)?;
    let mut outcome = propose(context, &store, &import)?;
    if matches!(outcome.fate, Some(Fate::Landed { .. })) && files.nested.is_empty() {
        return open_merge::close(folder).map(|()| outcome);
    }
    if outcome.was_overtaken() {
        let (marker, tree) = Scratch::sync(&mut context.client, workspace)?;
        import.work = Work { base: marker.last_trunk, tree };
        open_merge::write(folder, &import, &marker)?;
        outcome.steps.push(PullStep::TrunkMoved);
    }
    outcome.steps.push(PullStep::Settle(folder.to_owned()));
    Ok(outcome)
}
