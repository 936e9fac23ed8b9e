//! What became of a proposal. The state forgets a change once it is closed; the log does not.

use std::time::{Duration, Instant};

use lonca_core::{
    Action, Entry, Line, ObjectId, Op, Outcome, Proposal, Reason, Record, Seq, Stage, State,
    fold_record,
};
use lonca_store::{ChangedFile, FileDiff, Store, engine_of};

use crate::base::limits::HANG_UP_INTERVAL;
use crate::base::{Error, ErrorKind};
use crate::protocol::{Change, Explained, Fate, PolicyInForce, QueueStatus, Run};
use crate::repo::Repo;
use crate::storage::index::{self, Row};

/// The operations that name an earlier proposal.
const CHANGE_ACTIONS: [Action; 9] = [
    Action::ChangeWithdraw,
    Action::ChangeIntegrate,
    Action::ChangeCheck,
    Action::ChangeReturn,
    Action::ChangeHold,
    Action::ChangePark,
    Action::ChangeRetry,
    Action::Approve,
    Action::Reject,
];

/// Waits until the queue is done with the change `seq`, and reports on it meanwhile.
pub(crate) fn follow(
    repo: &Repo,
    seq: Seq,
    patience: Duration,
    has_gone: impl Fn() -> bool,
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
        let left = patience.saturating_sub(started.elapsed());
        let view = repo.wait_until(left.min(HANG_UP_INTERVAL), is_news)?;
        let now = repo.queue_status();
        if is_done(&view.state, &now) || started.elapsed() >= patience || has_gone() {
            return Ok(());
        }
        if is_news(&view.state, &now) {
            report(&now)?;
        }
        reported = now;
    }
}

/// The change `seq`.
pub(crate) fn change(repo: &Repo, seq: Seq) -> Result<Change, Error> {
    let (proposal, view) = (repo.record(seq)?, repo.view());
    as_proposal(proposal.entry())?;
    let (store, waiting) = (repo.store()?, view.state.requests().get(&seq));
    // Whether and when it was closed is what the fold did, which the index has noted.
    let last = match waiting {
        _ if proposal.entry().decision.outcome == Outcome::Deny => seq,
        Some(_) => Seq::new(view.state.next_seq().get().saturating_sub(1)),
        None => repo.index.closer(seq)?,
    };
    let is_closer = |later: Seq| waiting.is_none() && later == last;
    let may_name = |row: &Row| row.action.is_some_and(|it| CHANGE_ACTIONS.contains(&it));
    let rows = (repo.index.rows(seq.next()..last.next()))
        .filter(|row| row.as_ref().map_or(true, |(later, row)| is_closer(*later) || may_name(row)));
    let is_about_it = |entry: &Entry| is_closer(entry.seq) || entry.op.concerns().contains(&seq);
    let history: Vec<Record> = index::records(&store, rows, |_| true)
        .filter(|record| record.as_ref().map_or(true, |it| is_about_it(it.entry())))
        .collect::<Result<_, _>>()?;
    let fate = match waiting {
        Some(request) if request.held_by.is_some() => Fate::Held,
        Some(request) if request.stage == Stage::Queued => Fate::Queued,
        Some(request) => Fate::Pending { reasons: request.reasons.clone() },
        None => fate_by(repo, history.last().unwrap_or(&proposal).entry(), seq)?,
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
        None if !entry.op.new_tasks().is_empty() => Err(ErrorKind::NotFound.error(format!(
            "entry {} adds tasks; `lonca task list` names the change of each",
            entry.seq
        ))),
        None => Err(ErrorKind::NotFound.error(format!(
            "entry {} is a {}; a change goes by the number of its change.propose in `lonca log`",
            entry.seq,
            entry.op.name()
        ))),
    }
}

/// What to call it that `closer` has closed the change.
fn fate_by(repo: &Repo, closer: &Entry, change: Seq) -> Result<Fate, Error> {
    if closer.decision.outcome == Outcome::Deny {
        return Ok(Fate::Denied { reasons: closer.decision.reasons.clone() });
    }
    let released = match closer.op {
        Op::Approve { request, .. } => Some(repo.record(request)?),
        _ => None,
    };
    let op = released.as_ref().map_or(&closer.op, |record| &record.entry().op);
    let landings = op.integration().into_iter().flat_map(|it| &it.changes);
    let commit = landings.filter(|it| it.change == change).find_map(|it| it.commit);
    Ok(match (op, commit, op.refusal()) {
        (_, Some(commit), _) => Fate::Landed { commit, checked: !closer.evidence.is_empty() },
        (_, _, Some(message)) => Fate::Rejected { message: Line::flatten(message) },
        (Op::ChangePropose(_), ..) => Fate::Replaced { by: closer.seq },
        (Op::ChangeWithdraw { .. }, ..) => Fate::Withdrawn,
        // All else that closes a change takes its author's rights away.
        _ => Fate::Revoked,
    })
}
