//! What became of a proposal. The state forgets a change once it is closed; the log does not.

use std::cell::Cell;
use std::time::{Duration, Instant};

use lonca_core::{
    Action, Actor, Entry, Line, ObjectId, Op, Outcome, Proposal, Reason, Record, Seq, Stage, State,
    fold_record,
};
use lonca_store::{ChangedFile, FileDiff, Store, engine_of};

use crate::base::{Error, ErrorKind};
use crate::protocol::{Change, Explained, Fate, PolicyInForce, QueueStatus, Run};
use crate::repo::Repo;
use crate::storage::index;

/// The operations that can bear on an earlier proposal.
const CHANGE_ACTIONS: [Action; 13] = [
    Action::ChangePropose,
    Action::ChangeWithdraw,
    Action::ChangeIntegrate,
    Action::ChangeCheck,
    Action::ChangeReturn,
    Action::ChangeHold,
    Action::ChangePark,
    Action::ChangeRetry,
    Action::Approve,
    Action::Reject,
    Action::CapRevoke,
    Action::HumanRevoke,
    Action::TaskCancel,
];

/// Waits until the queue is done with the change `seq`, and reports on it meanwhile.
pub(crate) fn follow(
    repo: &Repo,
    seq: Seq,
    patience: Duration,
    report: impl Fn(&QueueStatus) -> Result<(), Error>,
) -> Result<(), Error> {
    let is_done = |state: &State, queue: &QueueStatus| match state.requests().get(&seq) {
        _ if state.frozen().is_some() => true,
        _ if state.unchecked().contains(&seq) => false,
        // Once trunk is green again, the queue takes a held change up.
        Some(request) if request.held_by.is_some() => queue.red_trunk.is_some(),
        request => request.is_none_or(|request| request.stage != Stage::Queued),
    };
    let (mut reported, started) = (QueueStatus::default(), Instant::now());
    loop {
        let is_news = |state: &State, queue: &QueueStatus| {
            is_done(state, queue)
                || (&queue.activity, &queue.error) != (&reported.activity, &reported.error)
        };
        let view = repo.wait_until(patience.saturating_sub(started.elapsed()), is_news)?;
        reported = repo.queue_status();
        if is_done(&view.state, &reported) || started.elapsed() >= patience {
            return Ok(());
        }
        report(&reported)?;
    }
}

/// The change `seq`.
pub(crate) fn change(repo: &Repo, seq: Seq) -> Result<Change, Error> {
    let (proposal, view) = (repo.record(seq)?, repo.view());
    as_proposal(proposal.entry())?;
    let (store, mut history) = (repo.store()?, Vec::new());
    let rows = repo.index.rows(seq.next()..view.state.next_seq());
    // After its failure only a retry can concern it, so the rest of a long log is not read.
    let awaits_retry = Cell::new(false);
    let mut later = index::records(&store, rows, |row| match row.action {
        Some(action) if awaits_retry.get() => action == Action::ChangeRetry,
        action => action.is_some_and(|it| CHANGE_ACTIONS.contains(&it)),
    });
    let mut end = ending(&view.state, proposal.entry(), proposal.entry());
    while end.as_ref().is_none_or(has_failed_checks)
        && let Some(record) = later.next().transpose()?
    {
        let (entry, was_open) = (record.entry(), end.is_none());
        // The queue's own entries show a retry too, also one that had to wait for approval.
        let is_back = names(entry, seq)
            && (entry.decision.outcome == Outcome::Allow || entry.actor == Actor::Daemon);
        if was_open || is_back {
            end = ending(&view.state, proposal.entry(), entry);
        }
        if was_open || names(entry, seq) {
            awaits_retry.set(end.is_some() && (was_open || is_back));
        }
        if (was_open && end.is_some()) || names(entry, seq) {
            history.push(record);
        }
    }
    let fate = match view.state.requests().get(&seq) {
        Some(request) if request.held_by.is_some() => Fate::Held,
        Some(request) if request.stage == Stage::Queued => Fate::Queued,
        Some(request) => Fate::Pending { reasons: request.reasons.clone() },
        // A withdrawal that itself waited for approval is closed by an entry about the withdrawal.
        None => end.unwrap_or(Fate::Withdrawn),
    };
    let evidence = history.iter().map(|it| &it.entry().evidence).rfind(|runs| !runs.is_empty());
    let mut runs = Vec::new();
    for run in evidence.into_iter().flatten() {
        runs.push(Run::new(
            run.clone(),
            &store.read_blob(run.output).unwrap_or_else(|_| b"$\n[redacted]\n".to_vec()),
        ));
    }
    Ok(Change { fate, proposal, history, runs })
}

/// Decides the entry `seq` again, step by step.
pub(crate) fn explain(repo: &Repo, seq: Seq) -> Result<Explained, Error> {
    let (record, store) = (repo.record(seq)?, repo.store()?);
    let mut state = State::default();
    for earlier in index::records(&store, repo.index.rows(Seq::default()..seq), |_| true) {
        state = fold_record(state, &earlier?);
    }
    let Entry { actor, op, human, .. } = record.entry();
    let steps =
        lonca_core::explain(&state, actor, op, human.as_ref(), &record.entry().ctx(state.policy()));
    Ok(Explained { record, steps, policy: PolicyInForce::of(&state) })
}

/// The diff of a proposal against its base.
pub(crate) fn diff(repo: &Repo, record: &Record) -> Result<Vec<FileDiff>, Error> {
    let store = repo.store()?;
    let Some([base, tree]) = trees(&store, record)? else { return Ok(Vec::new()) };
    Ok(store.diff(base, tree)?)
}

/// The files of a proposal, or with `since` those in which it differs from that earlier one.
pub(crate) fn files(repo: &Repo, seq: Seq, since: Option<Seq>) -> Result<Vec<ChangedFile>, Error> {
    let store = repo.store()?;
    let Some([base, tree]) = trees(&store, &repo.record(seq)?)? else { return Ok(Vec::new()) };
    let earlier = since.map(|since| trees(&store, &repo.record(since)?)).transpose()?.flatten();
    let old = match earlier {
        // On this one's base, so that what trunk has gained between the two does not show.
        Some([its_base, its_tree]) => {
            store.merge_with(engine_of(repo.view().state.format()), its_base, base, its_tree)?.tree
        }
        None => base,
    };
    Ok(store.changed_files(old, tree)?)
}

/// The trees of a proposal's base and of the proposal, unless the store lacks one.
fn trees(store: &Store, record: &Record) -> Result<Option<[ObjectId; 2]>, Error> {
    let proposal = as_proposal(record.entry())?;
    let is_redacted = !store.has(proposal.tree)?;
    if is_redacted || record.entry().decision.reasons.contains(&Reason::UnknownBase) {
        return Ok(None);
    }
    Ok(Some([store.tree_of(proposal.base)?, proposal.tree]))
}

fn as_proposal(entry: &Entry) -> Result<&Proposal, Error> {
    match entry.op.proposal() {
        Some(proposal) => Ok(proposal),
        None => Err(ErrorKind::NotFound.error(format!(
            "entry {} is a {}; a change goes by the number of its change.propose in `lonca log`",
            entry.seq,
            entry.op.name()
        ))),
    }
}

/// Such a change may have been retried since.
fn has_failed_checks(fate: &Fate) -> bool {
    matches!(fate, Fate::Denied { reasons } if matches!(reasons[..], [Reason::CheckFailed(_)]))
}

fn names(entry: &Entry, change: Seq) -> bool {
    entry.op.concerns().contains(&change)
}

/// How `entry` closes the proposal, if it does.
fn ending(state: &State, proposal: &Entry, entry: &Entry) -> Option<Fate> {
    let reasons = &entry.decision.reasons;
    let denied = || Some(Fate::Denied { reasons: reasons.clone() });
    match (&entry.op, entry.decision.outcome) {
        (_, outcome) if entry.seq == proposal.seq => denied().filter(|_| outcome == Outcome::Deny),
        (Op::ChangePropose(_), Outcome::Allow | Outcome::Escalate) => {
            let (earlier, later) = proposal.actor.session().zip(entry.actor.session())?;
            state.share_workspace(earlier, later).then_some(Fate::Replaced { by: entry.seq })
        }
        (Op::CapRevoke { session }, Outcome::Allow) => {
            let own = proposal.actor.session()?;
            (own == *session || state.descends(own, *session)).then_some(Fate::Revoked)
        }
        (Op::HumanRevoke { name }, Outcome::Allow) => {
            (proposal.actor.human() == Some(name)).then_some(Fate::Revoked)
        }
        (Op::TaskCancel { task, .. }, Outcome::Allow) => {
            let workspace = state.tasks().get(task)?.run.as_ref()?.workspace;
            state.share_workspace(workspace, proposal.actor.session()?).then_some(Fate::Revoked)
        }
        _ if !names(entry, proposal.seq) => None,
        (Op::ChangeWithdraw { .. }, Outcome::Allow) => Some(Fate::Withdrawn),
        (Op::Reject { message, .. }, Outcome::Allow) => {
            Some(Fate::Rejected { message: message.clone() })
        }
        (Op::ChangeReturn { text, .. }, Outcome::Allow) => {
            Some(Fate::Rejected { message: Line::flatten(text.as_str()) })
        }
        (Op::Approve { .. }, Outcome::Deny) if reasons.contains(&Reason::RecheckFailed) => denied(),
        (Op::ChangeIntegrate(_) | Op::ChangeCheck { caveat: None, .. }, Outcome::Deny)
            if entry.facts.is_some() =>
        {
            denied()
        }
        (Op::ChangeIntegrate(integration), Outcome::Allow) => {
            let landing = integration.changes.iter().find(|it| it.change == proposal.seq)?;
            Some(Fate::Landed { commit: landing.commit?, checked: !entry.evidence.is_empty() })
        }
        _ => None,
    }
}
