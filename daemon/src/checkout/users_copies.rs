//! The repositories of the user's checkout. They are only ever read.

use std::io::Write;
use std::path::{Path, PathBuf};

use git2::{OdbLookupFlags, Repository};
use lonca_core::ObjectId;
use lonca_store::{Store, object_id, oid};

use super::{copy_history, lfs};
use crate::base::{AtPath, Error};

/// The user's own repository, and their copy of each submodule.
pub struct UsersCopies(Option<Repository>);

impl UsersCopies {
    /// Those of `checkout`. Where there is none, or it cannot be read, they offer nothing.
    pub fn of(checkout: Option<&Path>) -> Self {
        Self(checkout.and_then(|root| Repository::open(root).ok()))
    }

    /// Copies the tags of the commits that `into` has, and returns them as lines of `packed-refs`.
    pub fn copy_tags(&self, into: &Store) -> Result<Vec<u8>, Error> {
        self.0.as_ref().map_or(Ok(Vec::new()), |own| copy_tags(own, into))
    }

    /// Copies a submodule's commit with its history and tags, and returns those as `copy_tags` does.
    /// It gives `None` if neither `into` nor any of the user's submodules has the commit.
    pub fn copy_submodule(&self, commit: ObjectId, into: &Store) -> Result<Option<Vec<u8>>, Error> {
        let name = format!("refs/submodules/{commit}");
        let is_there = into.read_ref(&name)?.is_some();
        let Some(copy) = self.submodule_with(commit) else { return Ok(is_there.then(Vec::new)) };
        if !is_there {
            copy_history(copy.path(), into.git().path(), commit, &name)?;
            into.git().odb()?.refresh()?;
        }
        copy_tags(&copy, into).map(Some)
    }

    /// Copies what the user has of the default branch of that submodule's remote, and returns the
    /// branch's full name with its commit.
    pub fn copy_remote_head(
        &self,
        commit: ObjectId,
        into: &Store,
    ) -> Result<Option<(String, ObjectId)>, Error> {
        let Some(copy) = self.submodule_with(commit) else { return Ok(None) };
        let head = copy.find_reference("refs/remotes/origin/HEAD").and_then(|it| it.resolve());
        let named =
            |it: git2::Reference| Some((it.name().ok()?.to_owned(), object_id(it.target()?)));
        let Some((name, tip)) = head.ok().and_then(named) else { return Ok(None) };
        Ok(self.copy_submodule(tip, into)?.map(|_| (name, tip)))
    }

    /// The folders in which `git-lfs` keeps their large files.
    pub fn lfs_folders(&self) -> Vec<PathBuf> {
        self.0.iter().chain(&self.submodules()).map(lfs::users_folder).collect()
    }

    fn submodule_with(&self, commit: ObjectId) -> Option<Repository> {
        self.submodules().into_iter().find(|copy| copy.find_commit(oid(commit)).is_ok())
    }

    fn submodules(&self) -> Vec<Repository> {
        self.0.iter().flat_map(submodules_of).collect()
    }
}

fn submodules_of(parent: &Repository) -> Vec<Repository> {
    let mut found = Vec::new();
    for copy in parent.submodules().iter().flatten().flat_map(git2::Submodule::open) {
        found.extend(submodules_of(&copy));
        found.push(copy);
    }
    found
}

fn copy_tags(from: &Repository, into: &Store) -> Result<Vec<u8>, Error> {
    let (objects, mut missing, mut lines) = (into.git().odb()?, from.packbuilder()?, Vec::new());
    let has = |id| objects.exists_ext(id, OdbLookupFlags::NO_REFRESH);
    for tag in from.references_glob("refs/tags/*")?.flatten() {
        let is_wanted = tag.peel_to_commit().is_ok_and(|commit| has(commit.id()));
        let Some(mut id) = tag.target().filter(|_| is_wanted) else { continue };
        lines.extend([format!("{id} ").as_bytes(), tag.name_bytes(), b"\n"].concat());
        // An annotated tag may name another.
        while !has(id) {
            missing.insert_object(id, None)?;
            id = from.find_tag(id)?.target_id();
        }
    }
    if missing.object_count() > 0 {
        let (mut pack, mut writer) = (git2::Buf::new(), objects.packwriter()?);
        missing.write_buf(&mut pack)?;
        writer.write_all(&pack).at(into.git().path())?;
        writer.commit()?;
    }
    Ok(lines)
}
