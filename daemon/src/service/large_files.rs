//! The large files of Git LFS, which a store keeps beside its objects.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use lonca_core::{Hash, Name, ObjectId, Proposal, Seq};
use lonca_store::Store;

use super::Service;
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

    pub(super) fn put_lfs(
        &self,
        PutLfs { repo }: PutLfs,
        upload: Option<File>,
    ) -> Result<Hash, Error> {
        let folder = self.lfs_folder(&repo)?;
        let kept = match upload {
            Some(mut file) => file.rewind().and_then(|()| Pointer::keep(file, &folder)),
            None => Pointer::keep(std::io::empty(), &folder),
        };
        Ok(kept.at(&folder)?.id)
    }

    pub(super) fn get_lfs(
        &self,
        GetLfs { repo, id, size }: GetLfs,
        caller: &Caller,
    ) -> Result<(), Error> {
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
        repo: &Name,
        store: &Store,
        proposal: &Proposal,
        is_import: bool,
    ) -> Result<(), Error> {
        let kept = [lfs::folder_of(store.git().path())];
        let base = store.tree_of(proposal.base)?;
        let mut new = lfs::new_pointers(store, base, proposal.tree)?;
        new.retain(|_, it| it.find_in(&kept).or_else(|| self.users_file(repo, *it)).is_none());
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

/// The large files that the proposal `seq` brought, each with its pointer's blob.
pub(super) fn brought_by(repo: &Repo, seq: Seq) -> Vec<(ObjectId, Pointer)> {
    let list = || {
        let (record, store) = (repo.record(seq).ok()?, repo.store().ok()?);
        let Proposal { base, tree, .. } = record.entry().op.proposal()?;
        let new = lfs::new_pointers(&store, store.tree_of(*base).ok()?, *tree).ok()?.into_iter();
        let with_blob = |(path, pointer)| Some((store.file_at(*tree, &path).ok()??.id, pointer));
        Some(new.filter_map(with_blob).collect())
    };
    // A redaction that is retried finds the tree gone.
    list().unwrap_or_default()
}

/// Removes those of `files` whose pointers the store has no longer.
pub(super) fn remove_unnamed(store: &Path, files: Vec<(ObjectId, Pointer)>) -> Result<(), Error> {
    let (kept, store) = ([lfs::folder_of(store)], Store::open(store)?);
    for (blob, pointer) in files {
        if let Some(file) = pointer.find_in(&kept).filter(|_| !store.has(blob).unwrap_or(true)) {
            std::fs::remove_file(&file).at(&file)?;
        }
    }
    Ok(())
}
