//! How objects get into a store. A session is admitted, and has room in its quota, before any does.

use std::fs::File;
use std::io::{Seek, Write};

use git2::ObjectType;
use lonca_core::{Op, Proposal, Reason, SessionId};
use lonca_store::Prepared;

use super::Service;
use super::submit::require_human;
use crate::base::{AtPath, Error, ErrorKind, limits};
use crate::protocol::{CheckCommit, PutObjects, Run};
use crate::repo::{Repo, Submission};
use crate::storage::packs::Quarantine;
use crate::transport::quota::{Permit, Resource};

/// A file without a name, which goes with its connection.
pub(super) struct Upload {
    file: File,
    bytes: u64,
    /// A session's large upload has one.
    permit: Option<Permit>,
}

impl Service<'_> {
    pub(super) fn put_objects(&mut self, PutObjects { data }: PutObjects) -> Result<(), Error> {
        let scratch = self.registry.home.scratch()?;
        let mut upload = match self.upload.take() {
            Some(upload) => upload,
            None => Upload {
                file: tempfile::tempfile_in(&scratch).at(&scratch)?,
                bytes: 0,
                permit: None,
            },
        };
        upload.bytes += data.0.len() as u64;
        if self.access.is_runner() {
            self.require_for_job(&[])?;
            limits::require(upload.bytes, limits::OBJECT_BYTES_MAX, "bytes in a job's outcome")?;
        }
        // A human may import or restore a history of any size.
        if let Some((name, session)) = self.access.entered() {
            let repo = self.repo(name)?;
            admit(&repo, session)?;
            limits::require(upload.bytes, limits::PACK_BYTES_MAX, "bytes in a change")?;
            if upload.permit.is_none() && upload.bytes > limits::SMALL_MESSAGE_BYTES_MAX as u64 {
                let family = repo.view().state.family_of(session);
                upload.permit = Some(self.registry.quota.take(Resource::LargeUploadOf { family })?);
            }
        }
        upload.file.write_all(&data.0).at(&scratch)?;
        self.upload = Some(upload);
        Ok(())
    }

    /// What has been uploaded, from its start.
    pub(super) fn uploaded(&self) -> Result<Option<File>, Error> {
        let rewound = |Upload { file, .. }: &Upload| {
            file.try_clone().and_then(|mut file| file.rewind().map(|()| file))
        };
        self.upload.as_ref().map(rewound).transpose().at("the upload".as_ref())
    }

    /// Stores a proposal's objects, and computes its facts. The caller holds the repository's intake.
    pub(super) fn take_in(
        &self,
        repo: &Repo,
        Submission { actor, op, .. }: &Submission,
        proposal: &Proposal,
    ) -> Result<Prepared, Error> {
        let (store, pack) = (repo.store()?, self.uploaded()?);
        let sender = actor.session().filter(|_| pack.is_some());
        sender.map(|session| admit(repo, session)).transpose()?;
        let trees = [proposal.tree].into_iter().chain(proposal.workspace.map(|it| it.tree));
        let commit = proposal.commit.map(|it| (it, ObjectType::Commit));
        let roots = trees.map(|it| (it, ObjectType::Tree)).chain(commit);
        let incoming = Quarantine::open(&store, &self.registry.home.scratch()?, pack, roots)?;
        if let Some(session) = sender {
            repo.usage.charge(&repo.view().state, session, incoming.bytes())?;
        }
        incoming.move_to(&store)?;
        if let Ok(base) = store.tree_of(proposal.base) {
            let files = store.file_edits(base, proposal.tree)?;
            limits::require(files.len(), limits::CHANGE_FILES_MAX, "files in a change")?;
            for (path, _) in files.iter().filter(|(_, edit)| edit.new.is_some()) {
                let levels = path.to_bytes().iter().filter(|byte| **byte == b'/').count();
                limits::require(
                    levels,
                    limits::FOLDER_LEVELS_MAX,
                    &format!("folders above {path}"),
                )?;
            }
            let is_import = matches!(op, Op::ImportExternal { .. });
            self.require_large_files(repo, &store, proposal, is_import)?;
        }
        Ok(store.prepare(&repo.view().state, actor, op, repo.timeline.now())?)
    }

    pub(super) fn check_commit(
        &self,
        CheckCommit { repo, commit, credential }: CheckCommit,
    ) -> Result<Vec<Run>, Error> {
        let repo = self.repo(&repo)?;
        // It runs any code with all that checks get, which a role alone does not allow.
        if !self.admissions.is_empty() {
            require_human(&repo, credential, CheckCommit::signed_op(commit))?;
        }
        self.in_turn(&repo, None, || {
            let (_intake, store) = (repo.open_intake()?, repo.store()?);
            let (scratch, roots) = (self.registry.home.scratch()?, [(commit, ObjectType::Commit)]);
            Quarantine::open(&store, &scratch, self.uploaded()?, roots)?.move_to(&store)
        })?;
        repo.queue().check_commit(&repo, commit)
    }
}

/// Refuses an upload that step 1 would let no proposal follow. It gets no entry, since that would
/// have to keep the objects.
pub(super) fn admit(repo: &Repo, session: SessionId) -> Result<(), Error> {
    let Err(reason) = repo.view().state.admits_work_of(session, repo.timeline.now()) else {
        return Ok(());
    };
    let next = match reason {
        Reason::UnknownSession => return Err(Error::no_credential(&[reason])),
        Reason::Frozen => "propose again once a human has run `lonca unfreeze`".to_owned(),
        _ => format!("a human carries it over with `lonca session start --resume {session}`"),
    };
    Err(ErrorKind::Refused.error(format!(
        "{reason}; the upload is refused, and the work stays in its workspace: {next}"
    )))
}
