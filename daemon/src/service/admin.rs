//! The methods that take a store as a whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;

use lonca_core::{ObjectId, RepoPath, Seq};
use lonca_store::{KEPT_PREFIXES, LOG_REF, POLICY_REF, object_id};

use super::Service;
use crate::base::{AtPath, Error, ErrorKind};
use crate::protocol::{Bytes, Copies, GetBackup, GetCopies, GetRefs, Restore};
use crate::repo::backup;
use crate::storage::{kept_refs, redact};
use crate::transport::Caller;

impl Service<'_> {
    pub(super) fn backup(
        &self,
        GetBackup { repo }: GetBackup,
        caller: &Caller,
    ) -> Result<(), Error> {
        backup::send(&*self.repo_for_human(&repo)?, |chunk| caller.send_item(Bytes(chunk)))
    }

    pub(super) fn restore(
        &self,
        Restore { repo }: Restore,
        bundle: Option<File>,
    ) -> Result<Seq, Error> {
        self.access.require_outsider()?;
        let mut bundle = bundle
            .ok_or(ErrorKind::Invalid.error("that is not a backup of Lonca's: it is empty"))?;
        bundle.rewind().at(&self.registry.home.scratch())?;
        backup::restore(self.registry, &repo, bundle)
    }

    pub(super) fn refs(
        &self,
        GetRefs { repo }: GetRefs,
    ) -> Result<BTreeMap<String, ObjectId>, Error> {
        let repo = self.repo_for_human(&repo)?;
        let (store, view) = (repo.store()?, repo.view());
        let mut refs = BTreeMap::from([
            (LOG_REF.to_owned(), view.log),
            (format!("refs/heads/{}", view.state.branch()), view.state.trunk()),
        ]);
        refs.extend(store.read_ref(POLICY_REF)?.map(|id| (POLICY_REF.to_owned(), id)));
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
        let repo = self.repo_for_human(&repo)?;
        match repo.record(change)?.entry().op.proposal() {
            Some(proposal) => {
                redact::copies(&repo.store()?, repo.view().state.trunk(), change, proposal)
            }
            None => Ok(BTreeMap::new()),
        }
    }
}
