//! A runner's own copy of the objects that its jobs need.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;

use git2::Repository;
use lonca_core::{Hash, Name, ObjectId};
use lonca_store::{Store, oid};
use parking_lot::Mutex;

use super::Talk;
use crate::base::claim::Claim;
use crate::base::files::remove;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind, Home};
use crate::checkout::lfs::{self, Pointer};
use crate::protocol::{Bytes, GetLfs, GetObjects, Method};
use crate::storage::{packs, recovery};

/// They say what it has whole, which is not sent again.
const REFS: [&str; 2] = ["refs/heads/trunk", "refs/heads/job"];
/// Every job adds a pack of two or three files, and every pack slows lookups.
const PACK_FILES_MAX: usize = 96;

pub(super) struct Objects {
    path: PathBuf,
    _claim: Claim,
}

impl Objects {
    /// Takes the first of the home's folders for a repository that no other runner has. So a runner
    /// that is started again finds caches.
    pub(super) fn take(home: &Home, repo: Hash) -> Result<(Self, PathBuf), Error> {
        let folders = home.root().join("runners").join(hex::encode(repo.0.split_at(8).0));
        let mut number = 0;
        loop {
            let folder = folders.join(number.to_string());
            create_private_folder(&folder)?;
            let lock = folder.join("lock");
            let claim = File::create(&lock).and_then(|it| Claim::take(it, &lock, || false));
            if let Some(claim) = claim.at(&lock)? {
                return Ok((Self { path: folder.join("objects.git"), _claim: claim }, folder));
            }
            number += 1;
        }
    }

    /// Gets what it lacks of trunk and of `commit`, with their large files.
    pub(super) fn fetch(
        &self,
        talk: &Mutex<Talk>,
        repo: &Name,
        trunk: ObjectId,
        commit: ObjectId,
    ) -> Result<Store, Error> {
        // It is only a copy, so one that a kill has damaged is made again.
        let store = self.fetch_commits(talk, repo, [trunk, commit]).or_else(|error| {
            if error.kind == ErrorKind::Unavailable {
                return Err(error);
            }
            remove(&self.path).at(&self.path)?;
            self.fetch_commits(talk, repo, [trunk, commit])
        })?;
        let kept = [lfs::folder_of(&self.path)];
        for pointer in lfs::pointers(&store, store.tree_of(commit)?)?.into_values() {
            if pointer.find_in(&kept).is_none() {
                let call = GetLfs { repo: repo.clone(), id: pointer.id, size: pointer.size };
                match self.download(talk, &call) {
                    // The check's output then says which file is only a pointer.
                    Err(error) if error.kind == ErrorKind::NotFound => {}
                    file => drop(Pointer::keep(file?, &kept[0]).at(&self.path)?),
                }
            }
        }
        Ok(store)
    }

    fn fetch_commits(
        &self,
        talk: &Mutex<Talk>,
        repo: &Name,
        commits: [ObjectId; 2],
    ) -> Result<Store, Error> {
        if !self.path.exists() {
            Repository::init_bare(&self.path)?;
        }
        recovery::clear_ref_locks(&self.path)?;
        let store = Store::open(&self.path)?;
        let have: Vec<_> = REFS.iter().filter_map(|it| store.read_ref(it).ok()?).collect();
        let want: Vec<_> = commits.into_iter().filter(|it| !have.contains(it)).collect();
        if !want.is_empty() {
            let pack = self.download(talk, &GetObjects { repo: repo.clone(), want, have })?;
            let mut git = packs::git(&self.path);
            git.args(["index-pack", "--stdin"]).stdin(pack).stdout(Stdio::null());
            packs::finish(git.spawn().at("git".as_ref())?)?;
        }
        for (name, commit) in REFS.into_iter().zip(commits) {
            store.git().reference(name, oid(commit), true, "")?;
        }
        if self.path.join("objects/pack").read_dir().at(&self.path)?.count() > PACK_FILES_MAX {
            // This also drops the changes that never landed.
            packs::ask(&self.path, &["repack", "-a", "-d", "--quiet"], "")?;
        }
        Ok(Store::open(&self.path)?)
    }

    fn download(
        &self,
        talk: &Mutex<Talk>,
        call: &impl Method<Item = Bytes>,
    ) -> Result<File, Error> {
        let mut file = tempfile::tempfile_in(&self.path).at(&self.path)?;
        talk.lock().client.stream(call, |chunk| file.write_all(&chunk.0).at(&self.path))?;
        file.rewind().at(&self.path).map(|()| file)
    }
}
