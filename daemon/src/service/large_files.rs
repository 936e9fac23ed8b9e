//! The large files of Git LFS, which a store keeps beside its objects.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use lonca_core::{Hash, Name, Proposal};
use lonca_store::Store;

use super::Service;
use super::intake::admit;
use crate::base::{AtPath, Error, ErrorKind};
use crate::checkout::UsersCopies;
use crate::checkout::lfs::{self, Pointer};
use crate::protocol::{Bytes, CHUNK_BYTES, GetLfs, GetMissingLfs, PutLfs};
use crate::repo::Repo;
use crate::sandbox::Toolchains;
use crate::transport::Caller;

impl Service<'_> {
    pub(super) fn missing_lfs(&self, call: GetMissingLfs) -> Result<BTreeSet<Hash>, Error> {
        let kept = [self.lfs_folder(&call.repo)?];
        let pointers = call.objects.into_iter().map(|(id, size)| Pointer { id, size });
        Ok(pointers.filter(|it| it.find_in(&kept).is_none()).map(|it| it.id).collect())
    }

    pub(super) fn put_lfs(&self, PutLfs { repo }: PutLfs) -> Result<Hash, Error> {
        let (repo, upload) = (self.repo(&repo)?, self.uploaded()?);
        let (_intake, folder) = (repo.open_intake()?, lfs::folder_of(repo.path()));
        if let Some(session) = self.access.session() {
            admit(&repo, session)?;
            let size = upload.as_ref().map(File::metadata).transpose().at(&folder)?;
            repo.usage.charge(&repo.view().state, session, size.map_or(0, |it| it.len()))?;
        }
        let kept = match upload {
            Some(file) => Pointer::keep(file, &folder),
            None => Pointer::keep(std::io::empty(), &folder),
        };
        Ok(kept.at(&folder)?.id)
    }

    pub(super) fn get_lfs(
        &self,
        GetLfs { repo, id, size }: GetLfs,
        caller: &Caller,
    ) -> Result<(), Error> {
        self.require_for_job(&[])?;
        let pointer = Pointer { id, size };
        let path =
            pointer.find_in(&[self.lfs_folder(&repo)?]).or_else(|| self.users_file(&repo, pointer));
        let path = path.ok_or_else(|| {
            let message = format!("nobody here has the LFS object {id}; `git lfs fetch` gets it");
            ErrorKind::NotFound.error(message)
        })?;
        let mut file = File::open(&path).at(&path)?;
        loop {
            let mut chunk = Vec::new();
            if file.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk).at(&path)? == 0 {
                return Ok(());
            }
            caller.send_item(Bytes(chunk))?;
        }
    }

    /// Refuses a new pointer whose file would be lost with its workspace, as a tree with a hole in it
    /// is refused.
    pub(super) fn require_large_files(
        &self,
        repo: &Repo,
        store: &Store,
        proposal: &Proposal,
        is_import: bool,
    ) -> Result<(), Error> {
        let kept = [lfs::folder_of(store.git().path())];
        let base = store.tree_of(proposal.base)?;
        let mut new = lfs::new_pointers(store, base, proposal.tree)?;
        new.retain(|_, it| {
            it.find_in(&kept).or_else(|| self.users_file(repo.name(), *it)).is_none()
        });
        // One that only moves is kept wherever it was, and a remote keeps those of its own commits.
        let theirs =
            proposal.commit.filter(|_| is_import).map(|it| store.tree_of(it)).transpose()?;
        for tree in [base].into_iter().chain(theirs) {
            if !new.is_empty() {
                let old: BTreeSet<Pointer> = lfs::pointers(store, tree)?.into_values().collect();
                new.retain(|_, pointer| !old.contains(pointer));
            }
        }
        new.first_key_value().map_or(Ok(()), |(path, pointer)| {
            Err(ErrorKind::Invalid.error(format!(
                "{path} points at the LFS object {}, which was not sent; put the file itself there",
                pointer.id
            )))
        })
    }

    fn lfs_folder(&self, repo: &Name) -> Result<PathBuf, Error> {
        Ok(lfs::folder_of(self.repo(repo)?.path()))
    }

    fn users_file(&self, repo: &Name, pointer: Pointer) -> Option<PathBuf> {
        let checkout = Toolchains::load(&self.registry.home, repo).checkout;
        pointer.find_in(&UsersCopies::of(checkout.as_deref()).lfs_folders())
    }
}
