//! The methods that take the daemon or a store as a whole.

use std::collections::BTreeMap;

use lonca_core::{ObjectId, RepoPath, Seq};
use lonca_store::{KEPT_PREFIXES, LOG_REF, POLICY_REF, object_id};

use super::Service;
use crate::base::{Error, ErrorKind};
use crate::protocol::{
    Bytes, CheckTrunk, Copies, GetBackup, GetCopies, GetRefs, Greeting, Hello, Restore, Run,
};
use crate::repo::backup;
use crate::sandbox;
use crate::storage::{kept_refs, redact};
use crate::transport::{Caller, Peers};

impl Service<'_> {
    pub(super) fn hello(&self, Hello { probe }: Hello) -> Result<Greeting, Error> {
        let mut repos = self.registry.names()?;
        repos.retain(|name| self.access.sees_repo(name));
        Ok(Greeting {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            repos,
            home: self.registry.home.root().to_owned(),
            // Nor can the holder of a key write the store.
            is_hardened: self.registry.options.peers != Peers::Owner || !self.admissions.is_empty(),
            no_sandbox: probe.then(sandbox::probe).and_then(Result::err).map(|it| it.to_string()),
        })
    }

    pub(super) fn stop(&self) -> Result<(), Error> {
        self.registry.close();
        Ok(())
    }

    pub(super) fn check_trunk(&self, CheckTrunk { repo }: CheckTrunk) -> Result<Vec<Run>, Error> {
        let repo = self.repo(&repo)?;
        repo.queue().check_trunk(&repo)
    }

    pub(super) fn backup(
        &self,
        GetBackup { repo }: GetBackup,
        caller: &Caller,
    ) -> Result<(), Error> {
        backup::send(&*self.repo(&repo)?, |chunk| caller.send_item(Bytes(chunk)))
    }

    pub(super) fn restore(&self, Restore { repo }: Restore) -> Result<Seq, Error> {
        let bundle = (self.uploaded()?)
            .ok_or(ErrorKind::Invalid.error("that is not a backup of Lonca's: it is empty"))?;
        // Whoever the log lets in may connect as soon as this is answered.
        backup::restore(self.registry, &repo, bundle).inspect(|_| self.list_keys())
    }

    pub(super) fn refs(
        &self,
        GetRefs { repo }: GetRefs,
    ) -> Result<BTreeMap<String, ObjectId>, Error> {
        let repo = self.repo(&repo)?;
        let (store, view) = (repo.store()?, repo.view());
        let mut refs = BTreeMap::from([
            (LOG_REF.to_owned(), view.log),
            (POLICY_REF.to_owned(), view.policy),
            (format!("refs/heads/{}", view.state.branch()), view.state.trunk()),
        ]);
        for kept in kept_refs::list(&store, &KEPT_PREFIXES)? {
            let target =
                kept.reference.target().filter(|_| kept.entry < Some(view.state.next_seq()));
            refs.extend(target.map(|id| (kept.name, object_id(id))));
        }
        Ok(refs)
    }

    pub(super) fn copies(
        &self,
        GetCopies { repo, change }: GetCopies,
    ) -> Result<BTreeMap<RepoPath, Copies>, Error> {
        let repo = self.repo(&repo)?;
        match repo.record(change)?.entry().op.proposal() {
            Some(proposal) => {
                redact::copies(&repo.store()?, repo.view().state.trunk(), change, proposal)
            }
            None => Ok(BTreeMap::new()),
        }
    }
}
