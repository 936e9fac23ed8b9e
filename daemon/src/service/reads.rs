//! The methods that only read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lonca_core::{
    Format, Millis, Name, Reason, Record, RepoPath, Seq, Session, SessionId, State, SymbolId,
};

use super::Service;
use crate::base::{Error, ErrorKind};
use crate::protocol::{
    Bytes, CHUNK_BYTES, Change, Explain, Explained, GetBlob, GetChange, GetChanged, GetDiff,
    GetFiles, GetLine, GetLog, GetObjects, GetSessionStatus, GetShared, GetStatus, GetTasks,
    QueueStatus, Status, Tasks, Watch,
};
use crate::repo::history;
use crate::storage::index::{self, Row};
use crate::storage::packs;
use crate::transport::Caller;
use crate::transport::quota::{Counted, Resource};

/// How long `status` goes on showing a session that is over.
const ENDED_SESSION_SHOWN: Millis = Millis::minutes(24 * 60);

/// A client that has hung up is noticed only after this.
const WATCH_MAX: Millis = Millis::minutes(1);

impl Service<'_> {
    pub(super) fn status(&self, GetStatus { repo, all }: GetStatus) -> Result<Status, Error> {
        self.status_of(&repo, None, all)
    }

    pub(super) fn session_status(
        &self,
        GetSessionStatus { repo, session }: GetSessionStatus,
    ) -> Result<Status, Error> {
        self.status_of(&repo, Some(session), true)
    }

    fn status_of(&self, repo: &Name, only: Option<SessionId>, all: bool) -> Result<Status, Error> {
        let repo = self.repo(repo)?;
        let (state, time_ms) = (&repo.view().state, repo.timeline.now());
        let is_wanted = |session| only.is_none() || only == session;
        let is_shown = |session: &Session| {
            all || time_ms < session.until_ms + ENDED_SESSION_SHOWN
                || self.access.session() == Some(session.grant.session)
        };
        let checks = state.policy().checks().into_iter();
        let mut status = Status {
            id: state.id(),
            entries: state.next_seq().get(),
            time_ms,
            branch: state.branch().to_owned(),
            trunk: state.trunk(),
            checks: checks.map(|(_, command)| command.to_owned()).collect(),
            humans: state.humans().clone(),
            recovery_keys: state.recovery_keys().clone(),
            frozen: state.frozen().cloned(),
            has_key: repo.keyring.find(state.daemon_key()).is_some(),
            sessions: state
                .sessions()
                .iter()
                .filter(|(id, it)| is_wanted(Some(**id)) && is_shown(it))
                .map(|(id, it)| (*id, it.clone()))
                .collect(),
            leases: state
                .leases(time_ms)
                .filter(|(_, it)| is_wanted(Some(it.session)))
                .map(|(symbol, it)| (symbol.clone(), it.clone()))
                .collect(),
            interests: state
                .interests(time_ms)
                .filter(|it| is_wanted(Some(it.session)))
                .cloned()
                .collect(),
            requests: state
                .requests()
                .iter()
                .filter(|(_, it)| is_wanted(it.actor.session()))
                .map(|(seq, it)| (*seq, it.clone()))
                .collect(),
            queue: repo.queue_status(),
        };
        self.access.censor(state, &mut status);
        Ok(status)
    }

    pub(super) fn tasks(&self, GetTasks { repo }: GetTasks) -> Result<Tasks, Error> {
        let repo = self.repo(&repo)?;
        Ok(Tasks::of(&repo.view().state, repo.timeline.now()))
    }

    pub(super) fn line(
        &self,
        GetLine { repo }: GetLine,
    ) -> Result<BTreeMap<Seq, Vec<Reason>>, Error> {
        let repo = self.repo(&repo)?;
        let line = repo.view().state.changes_in_line(repo.timeline.now()).into_iter();
        Ok(line
            .map(|(seq, ahead)| (seq, ahead.into_iter().map(Reason::InLine).collect()))
            .collect())
    }

    pub(super) fn shared(
        &self,
        GetShared { repo, base, mut paths }: GetShared,
    ) -> Result<BTreeSet<RepoPath>, Error> {
        let repo = self.repo(&repo)?;
        let (state, store) = (&repo.view().state, repo.store()?);
        let base = base.filter(|it| store.is_in_history(*it, state.trunk()).unwrap_or(false));
        let unions: BTreeSet<_> =
            store.unions(store.tree_of(base.unwrap_or(state.trunk()))?, &paths)?;
        paths.retain(|it| {
            Format::V2 <= state.format() && (unions.contains(it) || state.policy().shares(it))
        });
        Ok(paths)
    }

    pub(super) fn watch(&self, Watch { repo, entries, wait_ms }: Watch) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let activity = repo.queue_status().activity;
        let is_news = |state: &State, queue: &QueueStatus| {
            state.next_seq().get() != entries || queue.activity != activity
        };
        repo.wait_until(wait_ms.min(WATCH_MAX).into(), is_news).map(drop)
    }

    /// A session gets trunk's history, and what its own workspace has landed.
    pub(super) fn objects(
        &self,
        GetObjects { repo, want, have }: GetObjects,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let store = repo.store()?;
        self.require_for_job(&want)?;
        if let Some(own) = self.access.session() {
            let state = &repo.view().state;
            let landed = state.sessions().get(&own).and_then(|it| it.landed).map(|it| it.work.tree);
            for &id in want.iter().filter(|id| Some(**id) != landed) {
                if !store.is_in_history(id, state.trunk())? {
                    // A later change may have landed since it asked, so this can be an honest race.
                    return Err(ErrorKind::Outdated.error(
                        "a session is sent only trunk's history and its last work to land",
                    ));
                }
            }
        }
        packs::send(&store, &want, &have, |chunk| caller.send_item(Bytes(chunk)))
    }

    pub(super) fn log(&self, call: GetLog, caller: &Caller) -> Result<(), Error> {
        let GetLog { repo, mut first, last, filter, tail } = call;
        let repo = self.repo(&repo)?;
        let (store, end) = (repo.store()?, repo.view().state.next_seq());
        let end = last.map_or(end, |last| last.next().min(end));
        let may_match = |row: &Row| row.may_match(&filter);
        let is_sent = |record: &Result<Record, Error>| {
            let Ok(entry) = record.as_ref().map(Record::entry) else { return true };
            filter.matches(entry) && self.access.may_read(&repo.view().state, entry)
        };
        if let Some(count) = tail {
            let latest = index::records(&store, repo.index.rows(first..end).rev(), may_match);
            let oldest = latest.filter(is_sent).take(count).last().transpose()?;
            first = oldest.map_or(end, |record| record.entry().seq);
        }
        let records = index::records(&store, repo.index.rows(first..end), may_match);
        records.filter(is_sent).try_for_each(|record| caller.send_item(record?))
    }

    pub(super) fn change(&self, call: GetChange, caller: &Caller) -> Result<Change, Error> {
        let GetChange { repo, change, wait, timeout_ms } = call;
        let repo = self.repo(&repo)?;
        if wait {
            let patience = timeout_ms.map_or(Duration::MAX, Duration::from);
            history::follow(
                &repo,
                change,
                patience,
                || caller.has_gone(),
                |progress| caller.send_item(progress),
            )?;
        }
        let change = history::change(&repo, change)?;
        self.access.require_readable(&repo.view().state, change.proposal.entry())?;
        Ok(change)
    }

    pub(super) fn diff(
        &self,
        GetDiff { repo, change }: GetDiff,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let record = repo.record(change)?;
        self.access.require_readable(&repo.view().state, record.entry())?;
        let files = self.in_turn(&repo, self.access.session(), || history::diff(&repo, &record))?;
        files.iter().try_for_each(|file| caller.send_item(file))
    }

    pub(super) fn files(
        &self,
        GetFiles { repo, change, since }: GetFiles,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let files = self.in_turn(&repo, None, || history::files(&repo, change, since))?;
        files.iter().try_for_each(|file| caller.send_item(file))
    }

    pub(super) fn blob(&self, GetBlob { repo, id }: GetBlob, caller: &Caller) -> Result<(), Error> {
        let bytes = self.repo(&repo)?.store()?.read_blob(id)?;
        bytes.chunks(CHUNK_BYTES).try_for_each(|chunk| caller.send_item(Bytes(chunk.to_vec())))
    }

    pub(super) fn changed(
        &self,
        GetChanged { repo, since, symbols }: GetChanged,
    ) -> Result<BTreeSet<SymbolId>, Error> {
        let repo = self.repo(&repo)?;
        let trunk = repo.view().state.trunk();
        if since == trunk {
            return Ok(BTreeSet::new());
        }
        let store = repo.store()?;
        let (old, new) = (store.tree_of(since).unwrap_or(since), store.tree_of(trunk)?);
        Ok(self
            .in_turn(&repo, self.access.session(), || store.changed_symbols(old, new, &symbols))?)
    }

    pub(super) fn explain(&self, Explain { repo, seq }: Explain) -> Result<Explained, Error> {
        let repo = self.repo(&repo)?;
        let (quota, session) = (&self.registry.quota, self.access.session());
        if let Some(family) = session.map(|it| repo.view().state.family_of(it)) {
            quota.count(Counted::Explanation, family, repo.timeline.now())?;
        }
        let _turn = quota.wait_for(Resource::Replay { is_agents: session.is_some() });
        let explained = history::explain(&repo, seq)?;
        self.access.require_readable(&repo.view().state, explained.record.entry())?;
        Ok(explained)
    }
}
