//! A request's way to the writer.

use lonca_core::{Actor, Hash, Millis, Op, Outcome, Reason, State, decide};

use super::Service;
use super::names::check_names;
use crate::base::Error;
use crate::protocol::{Challenged, Credential, GetChallenge, Receipt, Submit};
use crate::repo::writer::answer_again;
use crate::repo::{Repo, Submission};
use crate::service::challenge;
use crate::transport::Rank;

impl Service<'_> {
    pub(super) fn challenge(
        &self,
        GetChallenge { repo, create }: GetChallenge,
    ) -> Result<Challenged, Error> {
        self.require_sight(&repo)?;
        let (signer, id, time_ms) = if create && !self.registry.home.store(&repo).exists() {
            self.access.require(&[Rank::User])?;
            (self.registry.new_signer(&repo)?, Hash::default(), self.registry.options.clock.wall())
        } else {
            let repo = self.repo(&repo)?;
            (repo.keyring.any()?, repo.view().state.id(), repo.timeline.now())
        };
        Ok(Challenged {
            challenge: challenge::issue(&signer, id, time_ms)?,
            daemon_key: signer.public(),
        })
    }

    pub(super) fn submit(&self, call: Submit) -> Result<Receipt, Error> {
        let Submit { repo: name, request, credential, op, replaces } = call;
        if !matches!(credential, Credential::Agent { .. }) {
            self.access.require(&[Rank::Member])?;
        }
        self.require_sight(&name)?;
        check_names(&op)?;
        let submission = |actor, human| Submission {
            request: Some(request.clone()),
            human,
            ..Submission::new(actor, op.clone())
        };

        if let (Op::RepoInit(genesis), Credential::Human { name: human, signature }) =
            (&op, &credential)
            && !self.registry.home.store(&name).exists()
        {
            self.access.require(&[Rank::User])?;
            let actor = Actor::Human { name: human.clone() };
            return self.registry.create(
                &name,
                genesis,
                submission(actor, Some(signature.clone())),
                self.uploaded()?,
            );
        }

        let repo = self.repo(&name)?;
        let mut submission = match credential {
            Credential::Agent { session, token } => {
                let agent = self.agent(&repo, session, &token)?;
                self.count_request(&repo, session)?;
                let is_current = move |state: &State| {
                    let landed = state.sessions().get(&session).and_then(|it| it.landed);
                    landed.is_none_or(|it| Some(it.change) != replaces)
                };
                Submission { is_current: Box::new(is_current), ..submission(agent, None) }
            }
            Credential::Worker { worker, token } => {
                let state = &repo.view().state;
                let hash = state.workers().get(&worker).map(|it| it.enrolment.token_hash);
                let submission = submission(Actor::Worker { worker }, None);
                match (hash, state.answered(&request)) {
                    (Some(hash), _) if hash == Hash::of(token.as_bytes()) => submission,
                    // The retry of a request that came before the worker's retirement, or was that.
                    (None, Some(seq)) => return answer_again(&repo.record(seq)?, &submission),
                    _ => return Err(Error::no_credential(&[Reason::UnknownWorker])),
                }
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
        let Some(proposal) = op.proposal() else {
            let receipt = repo.submit(submission)?;
            self.follow_roles(&repo, &op, &receipt);
            // Also on a retry, in case the first try failed. Opening a repository finishes its redactions.
            if is_redaction(&repo, &op, &receipt)? {
                self.registry.while_closed(&name, |_| Ok(()))?;
                self.registry.get(&name)?.purge_failure.clone().map_or(Ok(()), Err)?;
            }
            return Ok(receipt);
        };
        if let Some(seq) = repo.view().state.answered(&request) {
            return answer_again(&repo.record(seq)?, &submission);
        }
        check_credential(&repo.view().state, &submission, repo.timeline.now())?;
        submission.prepared = self.in_turn(&repo, submission.actor.session(), || {
            let _intake = repo.open_intake()?;
            self.take_in(&repo, &submission, proposal)
        })?;
        repo.submit(submission)
    }
}

/// Whether `op` has let a redaction go ahead. `State::goes_ahead` cannot say, since on a retry the state
/// before the entry is gone.
fn is_redaction(repo: &Repo, op: &Op, receipt: &Receipt) -> Result<bool, Error> {
    Ok(match op {
        Op::Redact { .. } => receipt.decision.outcome == Outcome::Allow,
        Op::Approve { request, .. } if receipt.decision.reasons.contains(&Reason::Released) => {
            matches!(repo.record(*request)?.entry().op, Op::Redact { .. })
        }
        _ => false,
    })
}

/// Refuses a credential that is not a human's signature of `op`, which is not logged.
pub(super) fn require_human(
    repo: &Repo,
    credential: Option<Credential>,
    op: Op,
) -> Result<(), Error> {
    match credential {
        Some(Credential::Human { name, signature })
            if challenge::was_issued(&repo.keyring.any()?, &signature) =>
        {
            let signed =
                Submission { human: Some(signature), ..Submission::new(Actor::Human { name }, op) };
            check_credential(&repo.view().state, &signed, repo.timeline.now())
        }
        _ => Err(Error::no_credential(&[Reason::BadSignature])),
    }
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
