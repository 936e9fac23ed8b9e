//! A request's way to the writer: its credential, its objects and its facts.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use git2::ObjectType;
use lonca_core::{Actor, Hash, Millis, Op, Outcome, Reason, Seq, State, decide};

use super::names::check_names;
use super::{Service, large_files};
use crate::base::{AtPath, Error, limits};
use crate::protocol::{
    Challenged, CheckCommit, Credential, GetChallenge, PutObjects, Receipt, Run, Submit,
};
use crate::repo::writer::answer_again;
use crate::repo::{Repo, Submission};
use crate::service::challenge;
use crate::storage::{packs, redact};

impl Service<'_> {
    pub(super) fn challenge(
        &self,
        GetChallenge { repo, create }: GetChallenge,
    ) -> Result<Challenged, Error> {
        self.access.require_outsider()?;
        let (signer, id, time_ms) = if create && !self.registry.home.store(&repo).exists() {
            (self.registry.new_signer(&repo)?, Hash::default(), self.registry.options.clock.wall())
        } else {
            let repo = self.registry.get(&repo)?;
            (repo.keyring.any()?, repo.view().state.id(), repo.timeline.now())
        };
        Ok(Challenged {
            challenge: challenge::issue(&signer, id, time_ms)?,
            daemon_key: signer.public(),
        })
    }

    pub(super) fn put_objects(&mut self, PutObjects { data }: PutObjects) -> Result<(), Error> {
        let scratch = self.registry.home.scratch();
        let mut file =
            self.upload.take().map_or_else(|| tempfile::tempfile_in(&scratch), Ok).at(&scratch)?;
        file.write_all(&data.0).at(&scratch)?;
        // A human may import or restore a history of any size.
        if self.access.session().is_some() {
            limits::require(
                file.stream_position().at(&scratch)?,
                limits::PACK_BYTES_MAX,
                "bytes in a change",
            )?;
        }
        self.upload = Some(file);
        Ok(())
    }

    pub(super) fn check_commit(
        &self,
        CheckCommit { repo, commit }: CheckCommit,
        mut pack: Option<File>,
    ) -> Result<Vec<Run>, Error> {
        let (repo, scratch) = (self.repo_for_human(&repo)?, self.registry.home.scratch());
        pack.as_mut().map(File::rewind).transpose().at(&scratch)?;
        let intake = repo.intake.read();
        packs::receive_from(&repo.store()?, &scratch, pack, [(commit, ObjectType::Commit)])?;
        drop(intake);
        repo.queue().check_commit(&repo, commit)
    }

    pub(super) fn submit(&self, call: Submit, mut pack: Option<File>) -> Result<Receipt, Error> {
        let Submit { repo: name, request, credential, op, replaces } = call;
        if !matches!(credential, Credential::Agent { .. }) {
            self.access.require_outsider()?;
        }
        check_names(&op)?;
        let home = &self.registry.home;
        pack.as_mut().map(File::rewind).transpose().at(&home.scratch())?;
        let submission = |actor, human| Submission {
            request: Some(request.clone()),
            human,
            ..Submission::new(actor, op.clone())
        };

        if let (Op::RepoInit(genesis), Credential::Human { name: human, signature }) =
            (&op, &credential)
            && !home.store(&name).exists()
        {
            let actor = Actor::Human { name: human.clone() };
            return self.registry.create(
                &name,
                genesis,
                submission(actor, Some(signature.clone())),
                pack,
            );
        }

        let repo = self.repo(&name)?;
        let mut submission = match credential {
            Credential::Agent { session, token } => {
                let agent = self.agent(&repo, session, &token)?;
                self.registry.quota.count_request(session, repo.timeline.now())?;
                let is_current = move |state: &State| {
                    let landed = state.sessions().get(&session).and_then(|it| it.landed);
                    landed.is_none_or(|it| Some(it.change) != replaces)
                };
                Submission { is_current: Box::new(is_current), ..submission(agent, None) }
            }
            Credential::Worker { worker, token } => {
                let state = &repo.view().state;
                let hash = state.workers().get(&worker).map(|it| it.enrolment.token_hash);
                if hash != Some(Hash::of(token.as_bytes())) {
                    return Err(Error::no_credential(&[Reason::UnknownWorker]));
                }
                submission(Actor::Worker { worker }, None)
            }
            Credential::Human { name, signature }
                if challenge::was_issued(&repo.keyring.any()?, &signature) =>
            {
                submission(Actor::Human { name }, Some(signature))
            }
            // The retry of a request whose challenge was issued under the daemon's last key.
            Credential::Human { name, signature }
                if repo.view().state.answered(&request).is_some() =>
            {
                let retry = submission(Actor::Human { name }, Some(signature));
                Submission { is_current: Box::new(|_| false), ..retry }
            }
            Credential::Human { .. } => return Err(Error::no_credential(&[Reason::BadSignature])),
        };
        if let Some(proposal) = op.proposal() {
            let (view, time_ms) = (repo.view(), repo.timeline.now());
            if let Some(seq) = view.state.answered(&request) {
                return answer_again(&repo.record(seq)?, &submission);
            }
            check_credential(&view.state, &submission, time_ms)?;
            let store = repo.store()?;
            let _intake = repo.intake.read();
            repo.wait_until(Duration::ZERO, |_, _| true)?;
            packs::receive(&store, &home.scratch(), pack, proposal)?;
            if let Ok(base) = store.tree_of(proposal.base) {
                let files = store.file_edits(base, proposal.tree)?.len();
                limits::require(files, limits::CHANGE_FILES_MAX, "files in a change")?;
                let is_import = matches!(op, Op::ImportExternal { .. });
                self.require_large_files(&name, &store, proposal, is_import)?;
            }
            submission.prepared = store.prepare(&view.state, &submission.actor, &op, time_ms)?;
        }
        let receipt = repo.submit(submission)?;
        // Also on a retry, in case the daemon died before it was done.
        if let Some(entry) = redacted_by(&repo, &op, &receipt)? {
            let large_files = large_files::brought_by(&repo, entry);
            self.registry.while_closed(&name, || {
                redact::purge(home, &name, entry)?;
                large_files::remove_unnamed(&home.store(&name), large_files)
            })?;
        }
        Ok(receipt)
    }
}

/// The entry whose redaction `op` has let go ahead, if it has. `State::goes_ahead` cannot say, since
/// on a retry the state before the entry is gone.
fn redacted_by(repo: &Repo, op: &Op, receipt: &Receipt) -> Result<Option<Seq>, Error> {
    let released = match op {
        Op::Approve { request, .. } if receipt.decision.reasons.contains(&Reason::Released) => {
            Some(repo.record(*request)?)
        }
        _ => None,
    };
    Ok(match released.as_ref().map_or(op, |record| &record.entry().op) {
        Op::Redact { entry, .. } if receipt.decision.outcome == Outcome::Allow => Some(*entry),
        _ => None,
    })
}

/// The writer checks this too, but by then a stranger's objects would be in the store.
fn check_credential(state: &State, submission: &Submission, time_ms: Millis) -> Result<(), Error> {
    let Submission { actor, op, human, .. } = submission;
    let ctx = state.ctx(time_ms);
    let decision = decide(state, actor, op, human.as_ref(), &ctx);
    if decision.is_credential_failure() {
        Err(Error::no_credential(&decision.reasons))
    } else {
        Ok(())
    }
}
