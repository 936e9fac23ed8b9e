//! The methods that only read.

use std::collections::BTreeSet;
use std::time::Duration;

use lonca_core::{Millis, Op, Session, SymbolId};

use super::Service;
use crate::connection::Caller;
use crate::protocol::{
    Bytes, Change, Explain, Explained, GetChange, GetChanged, GetDiff, GetLog, GetObjects,
    GetStatus, Status,
};
use crate::{Error, ErrorKind, history, objects};

/// How long `status` goes on showing a session that is over.
const ENDED_SESSION_SHOWN: Millis = Millis::minutes(24 * 60);

impl Service<'_> {
    pub(super) fn status(&self, GetStatus { repo, all }: GetStatus) -> Result<Status, Error> {
        let repo = self.repo(&repo)?;
        let (state, time_ms) = (&repo.view().state, repo.timeline.now());
        let is_shown = |session: &Session| {
            all || time_ms < session.until_ms + ENDED_SESSION_SHOWN
                || self.audience.session() == Some(session.grant.session)
        };
        let checks = state.policy().config().verification.checks();
        let mut status = Status {
            id: state.id(),
            entries: state.next_seq().get(),
            time_ms,
            branch: state.branch().to_owned(),
            trunk: state.trunk(),
            checks: checks.map(|(_, command)| command.to_owned()).collect(),
            humans: state.humans().clone(),
            sessions: state
                .sessions()
                .iter()
                .filter(|(_, it)| is_shown(it))
                .map(|(id, it)| (*id, it.clone()))
                .collect(),
            leases: state
                .leases(time_ms)
                .map(|(symbol, it)| (symbol.clone(), it.clone()))
                .collect(),
            interests: state.interests(time_ms).cloned().collect(),
            requests: state.requests().clone(),
            queue: repo.queue_status(),
        };
        self.audience.censor(state, &mut status);
        Ok(status)
    }

    /// A session gets trunk's history, and what its own workspace has landed.
    pub(super) fn objects(
        &self,
        GetObjects { repo, want, have }: GetObjects,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let store = repo.store()?;
        if let Some(own) = self.audience.session() {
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
        objects::send(&store, &want, &have, |chunk| caller.send_item(Bytes(chunk)))
    }

    pub(super) fn log(
        &self,
        GetLog { repo, first, last }: GetLog,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let (store, head) = (repo.store()?, repo.view().log);
        for record in store.records_from(head, first)? {
            let record = record?;
            let entry = record.entry();
            if last.is_some_and(|last| last < entry.seq) {
                break;
            }
            let author = match entry.op {
                Op::SessionTaint { session, .. } => Some(session),
                _ => entry.actor.session(),
            };
            if !self.audience.is_shielded_from(&repo.view().state, author) {
                caller.send_item(&record)?;
            }
        }
        Ok(())
    }

    pub(super) fn change(&self, call: GetChange, caller: &Caller) -> Result<Change, Error> {
        let GetChange { repo, change, wait, timeout_ms } = call;
        let repo = self.repo(&repo)?;
        if wait {
            let patience = timeout_ms.map_or(Duration::MAX, Duration::from);
            history::follow(&repo, change, patience, |progress| caller.send_item(progress))?;
        }
        let change = history::change(&repo, change)?;
        self.audience.require_readable(&repo.view().state, &change.proposal.entry().actor)?;
        Ok(change)
    }

    pub(super) fn diff(
        &self,
        GetDiff { repo, change }: GetDiff,
        caller: &Caller,
    ) -> Result<(), Error> {
        let repo = self.repo(&repo)?;
        let record = repo.record(change)?;
        self.audience.require_readable(&repo.view().state, &record.entry().actor)?;
        history::diff(&repo, &record)?.iter().try_for_each(|file| caller.send_item(file))
    }

    pub(super) fn changed(
        &self,
        GetChanged { repo, since, symbols }: GetChanged,
    ) -> Result<BTreeSet<SymbolId>, Error> {
        let repo = self.repo(&repo)?;
        let (store, trunk) = (repo.store()?, repo.view().state.trunk());
        Ok(store.changed_symbols(
            store.tree_of(since).unwrap_or(since),
            store.tree_of(trunk)?,
            &symbols,
        )?)
    }

    pub(super) fn explain(&self, Explain { repo, seq }: Explain) -> Result<Explained, Error> {
        let repo = self.repo(&repo)?;
        let explained = history::explain(&repo, seq)?;
        self.audience.require_readable(&repo.view().state, &explained.record.entry().actor)?;
        Ok(explained)
    }
}
