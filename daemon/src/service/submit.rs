//! A request's way to the writer: its credential, its objects and its facts.

use std::fs::File;
use std::io::{Seek, Write};

use lonca_core::{Actor, Ctx, Format, Hash, Millis, Op, Reason, State, decide};

use super::Service;
use crate::error::AtPath;
use crate::protocol::{Challenged, Credential, GetChallenge, PutObjects, Receipt, Submit};
use crate::writer::answer_again;
use crate::{Error, Submission, challenge, objects};

impl Service<'_> {
    pub(super) fn challenge(
        &self,
        GetChallenge { repo, create }: GetChallenge,
    ) -> Result<Challenged, Error> {
        self.audience.require_outsider()?;
        let (signer, id, time_ms) = if create && !self.registry.home.store(&repo).exists() {
            (self.registry.new_signer(&repo)?, Hash::default(), self.registry.options.clock.wall())
        } else {
            let repo = self.registry.get(&repo)?;
            (repo.signer.clone(), repo.view().state.id(), repo.timeline.now())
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
        self.upload = Some(file);
        Ok(())
    }

    pub(super) fn submit(&self, call: Submit, mut pack: Option<File>) -> Result<Receipt, Error> {
        let Submit { repo: name, request, credential, op } = call;
        if let Credential::Human { .. } = credential {
            self.audience.require_outsider()?;
        }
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
                submission(self.agent(&repo, session, &token)?, None)
            }
            Credential::Human { name, signature }
                if challenge::was_issued(&repo.signer, &signature) =>
            {
                submission(Actor::Human { name }, Some(signature))
            }
            Credential::Human { .. } => return Err(Error::no_credential(&[Reason::BadSignature])),
        };
        if let Op::ChangePropose(proposal) = &op {
            let (view, time_ms) = (repo.view(), repo.timeline.now());
            if let Some(seq) = view.state.answered(&request) {
                return answer_again(&repo.record(seq)?, &submission);
            }
            check_credential(&view.state, &submission, time_ms)?;
            let store = repo.store()?;
            let trees = [proposal.tree].into_iter().chain(proposal.workspace.map(|it| it.tree));
            objects::receive(&store, &home.scratch(), pack, trees)?;
            submission.prepared = store.prepare(&view.state, &submission.actor, &op, time_ms)?;
        }
        repo.submit(submission)
    }
}

/// The writer checks this too, but by then a stranger's objects would be in the store.
fn check_credential(state: &State, submission: &Submission, time_ms: Millis) -> Result<(), Error> {
    let Submission { actor, op, human, .. } = submission;
    let ctx =
        Ctx { format: Format::LATEST, time_ms, policy: state.policy(), facts: None, evidence: &[] };
    let decision = decide(state, actor, op, human.as_ref(), &ctx);
    if decision.is_credential_failure() {
        Err(Error::no_credential(&decision.reasons))
    } else {
        Ok(())
    }
}
