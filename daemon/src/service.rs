//! What each method of the protocol does. All of it runs on the client's own thread.

use std::fs::File;
use std::io::{Seek, Write};

use lonca_core::{Actor, Ctx, Format, Hash, Millis, Op, Reason, SessionId, State, decide};
use serde_json::{Value, json};

use crate::connection::Caller;
use crate::error::AtPath;
use crate::protocol::{
    Bytes, Challenged, CheckTrunk, Credential, GetChallenge, GetChange, GetDiff, GetLog,
    GetObjects, GetPolicy, GetStatus, Greeting, Hello, Method, PolicyInForce, PutObjects, Receipt,
    Status, Stop, Submit, Taint,
};
use crate::registry::Registry;
use crate::writer::answer_again;
use crate::{Error, ErrorKind, Repo, Submission, challenge, history, objects};

pub(crate) struct Service<'a> {
    registry: &'a Registry,
    /// What `objects.put` has sent since the last `submit`.
    upload: Option<File>,
}

impl<'a> Service<'a> {
    pub(crate) fn new(registry: &'a Registry) -> Self {
        Self { registry, upload: None }
    }

    pub(crate) fn answer(
        &mut self,
        method: &str,
        params: Value,
        caller: &Caller,
    ) -> Result<Value, Error> {
        let registry = self.registry;
        match method {
            Hello::NAME => run(params, |Hello {}| self.hello()),
            Stop::NAME => run(params, |Stop {}| {
                registry.close();
                Ok(())
            }),
            GetChallenge::NAME => run(params, |call| self.challenge(call)),
            PutObjects::NAME => run(params, |call| self.put_objects(call)),
            GetObjects::NAME => run(params, |GetObjects { repo, want, have }| {
                let store = registry.get(&repo)?.store()?;
                objects::send(&store, &want, &have, |chunk| caller.send_item(Bytes(chunk)))
            }),
            Submit::NAME => {
                let pack = self.upload.take();
                run(params, |call| self.submit(call, pack))
            }
            Taint::NAME => run(params, |Taint { repo, session, token, source }| {
                let repo = registry.get(&repo)?;
                agent(&repo.view().state, session, &token)?;
                repo.submit(Submission::new(Actor::Daemon, Op::SessionTaint { session, source }))
            }),
            GetStatus::NAME => run(params, |GetStatus { repo }| Ok(status(&*registry.get(&repo)?))),
            GetPolicy::NAME => run(params, |GetPolicy { repo }| {
                let state = &registry.get(&repo)?.view().state;
                Ok(PolicyInForce { seq: state.policy_seq(), files: state.policy().files().clone() })
            }),
            GetLog::NAME => run(params, |call| self.log(call, caller)),
            GetChange::NAME => run(params, |GetChange { repo, change, wait }| {
                let repo = registry.get(&repo)?;
                if wait {
                    history::follow(&repo, change, |progress| caller.send_item(progress))?;
                }
                history::change(&repo, change)
            }),
            CheckTrunk::NAME => run(params, |CheckTrunk { repo }| {
                let repo = registry.get(&repo)?;
                repo.queue().check_trunk(&repo)
            }),
            GetDiff::NAME => run(params, |GetDiff { repo, change }| {
                let diff = history::diff(&*registry.get(&repo)?, change)?;
                diff.iter().try_for_each(|file| caller.send_item(file))
            }),
            _ => Err(ErrorKind::UnknownMethod.error(format!(
                "the daemon has no method {method:?}; if it is older than its client, run \
                 `lonca daemon stop` and try again"
            ))),
        }
    }

    fn hello(&self) -> Result<Greeting, Error> {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Ok(Greeting { version, pid: std::process::id(), repos: self.registry.names()? })
    }

    fn challenge(&self, GetChallenge { repo, create }: GetChallenge) -> Result<Challenged, Error> {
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

    fn put_objects(&mut self, PutObjects { data }: PutObjects) -> Result<(), Error> {
        let scratch = self.registry.home.scratch();
        let mut file =
            self.upload.take().map_or_else(|| tempfile::tempfile_in(&scratch), Ok).at(&scratch)?;
        file.write_all(&data.0).at(&scratch)?;
        self.upload = Some(file);
        Ok(())
    }

    fn submit(&self, call: Submit, mut pack: Option<File>) -> Result<Receipt, Error> {
        let Submit { repo: name, request, credential, op } = call;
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

        let repo = self.registry.get(&name)?;
        let mut submission = match credential {
            Credential::Agent { session, token } => {
                submission(agent(&repo.view().state, session, &token)?, None)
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

    fn log(&self, GetLog { repo, first, last }: GetLog, caller: &Caller) -> Result<(), Error> {
        let repo = self.registry.get(&repo)?;
        let (store, head) = (repo.store()?, repo.view().log);
        for record in store.records_from(head, first)? {
            let record = record?;
            if last.is_some_and(|last| last < record.entry().seq) {
                break;
            }
            caller.send_item(&record)?;
        }
        Ok(())
    }
}

fn run<M: Method>(
    params: Value,
    work: impl FnOnce(M) -> Result<M::Reply, Error>,
) -> Result<Value, Error> {
    let params = serde_json::from_value(params).map_err(|error| ErrorKind::Invalid.error(error))?;
    Ok(json!(work(params)?))
}

/// The agent whose token this is.
fn agent(state: &State, session: SessionId, token: &str) -> Result<Actor, Error> {
    let grant = state.sessions().get(&session).map(|session| &session.grant);
    (grant.filter(|grant| grant.token_hash == Hash::of(token.as_bytes())))
        .map(|grant| Actor::Agent { name: grant.agent.clone(), session })
        .ok_or_else(|| Error::no_credential(&[Reason::UnknownSession]))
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

fn status(repo: &Repo) -> Status {
    let (state, time_ms) = (&repo.view().state, repo.timeline.now());
    let checks = state.policy().config().verification.checks();
    Status {
        id: state.id(),
        entries: state.next_seq().get(),
        time_ms,
        branch: state.branch().to_owned(),
        trunk: state.trunk(),
        checks: checks.map(|(_, command)| command.to_owned()).collect(),
        humans: state.humans().clone(),
        sessions: state.sessions().clone(),
        leases: state.leases(time_ms).map(|(symbol, it)| (symbol.clone(), it.clone())).collect(),
        requests: state.requests().clone(),
        queue: repo.queue_status(),
    }
}
