//! Turns a step into a request, and sends it.

use std::sync::Arc;
use std::time::Duration;

use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Actor, Format, Grant, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Limits, Line, Millis,
    Name, Negotiation, Op, PolicyUpdate, SymbolId, Token, Upgrade,
};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{Filter, GetLog, GetNextKey, Observe, Receipt, Taint};
use lonca_daemon::{Clock, ErrorKind, KeyFile, Submission, random_bytes};
use lonca_store::oid;

use crate::integrations::made_up;
use crate::keys::key_of;
use crate::world::session_id;
use crate::{Act, Answer, Expected, Failure, Forgery, Leases, NewSession, Step, World};

const SESSION_TTL: Duration = Duration::from_hours(2);
pub(crate) const LEASE_TTL: Duration = Duration::from_mins(10);

impl World {
    /// Carries out a step, whatever it expects.
    pub fn perform(&mut self, step: &Step) -> Result<Answer, Failure> {
        let span = |duration: Option<Duration>| Millis::from(duration.unwrap_or_default());
        self.clock.advance(span(step.after));
        self.clock
            .set_wall((self.clock.wall() + span(step.clock_ahead)).since(span(step.clock_back)));
        if step.restart || step.down.is_some() {
            let clock = Arc::clone(&self.clock);
            self.restart_after(|_| clock.advance(span(step.down)))?;
        }
        match self.request(step) {
            Ok(Some(receipt)) => {
                self.named.extend(step.name.clone().map(|name| (name, receipt.seq)));
                Ok(self.answer(&receipt))
            }
            Ok(None) => Ok(Answer { outcome: Expected::Idle, reasons: Vec::new() }),
            Err(Failure::Daemon(error)) if error.kind == ErrorKind::NoCredential => {
                let code = error.message.split(':').take(1).map(str::to_owned).collect();
                Ok(Answer { outcome: Expected::Refused, reasons: code })
            }
            Err(Failure::Daemon(error)) if error.kind == ErrorKind::Refused => {
                let reasons = error.message.split("; ").take(1).flat_map(|it| it.split(", "));
                Ok(Answer {
                    outcome: Expected::Refused,
                    reasons: reasons.map(str::to_owned).collect(),
                })
            }
            Err(failure) => Err(failure),
        }
    }

    fn request(&mut self, step: &Step) -> Result<Option<Receipt>, Failure> {
        let state = self.state()?;
        let is_honest = step.forge != Some(Forgery::Reference);
        let escalating_entry = |seq| {
            let request = state.requests().get(&seq).filter(|_| is_honest);
            request.map(|request| request.entry).unwrap_or_default()
        };
        let public = |key: &Name| key_of(key, true).public();
        let op = match step.act.clone() {
            Act::ChangePropose(edit) | Act::ImportExternal(edit) => {
                return self.propose(step, &edit).map(Some);
            }
            Act::ChangeIntegrate { changes: None, .. } => return Ok(self.repo()?.step_queue()?),
            Act::ChangeIntegrate { changes: Some(changes), evidence } => {
                let submission = self.integration(step, &changes, &evidence, &[], &[].into())?;
                return self.send_as_daemon(step, submission).map(Some);
            }
            Act::ChangeLand { changes, runs, remade, .. } => {
                let submission = self.landing(step, &changes, &runs, &remade)?;
                return self.send_as_daemon(step, submission).map(Some);
            }
            Act::ChangeHold { change, evidence } => {
                let op = Op::ChangeHold { change: self.entry_named(&change)? };
                let evidence = made_up(&self.repo()?.store()?, &evidence, state.trunk(), None)?;
                return self
                    .send_as_daemon(
                        step,
                        Submission { evidence, ..Submission::new(Actor::Daemon, op) },
                    )
                    .map(Some);
            }
            Act::ChangeCheck(check) => return self.check(step, &check).map(Some),
            Act::ChangeReturn { request, text } => {
                let request = self.entry_named(&request)?;
                Op::ChangeReturn { request, entry: escalating_entry(request), text }
            }
            Act::ChangePark { change } => {
                let op =
                    Op::ChangePark { change: self.entry_named(&change)?, cause: or_filler(None) };
                return self.send_as_daemon(step, Submission::new(Actor::Daemon, op)).map(Some);
            }
            Act::SessionTaint { source } => {
                let (repo, session) = (self.name.clone(), session_id(&step.who));
                let token = step.who.to_string();
                return Ok(self.client.call(&Taint { repo, session, token, source })?);
            }
            Act::SessionObserve { seen, unseen } => {
                let (repo, session) = (self.name.clone(), session_id(&step.who));
                let token = step.who.to_string();
                return Ok(self.client.call(&Observe { repo, session, token, seen, unseen })?);
            }
            Act::RepoInit {} => Op::RepoInit(self.genesis.clone()),
            Act::SessionStart(new) => Op::SessionStart(self.grant(*new, None)?),
            Act::CapAttenuate(new) => {
                let parent = state.sessions().get(&session_id(&step.who));
                Op::CapAttenuate(self.grant(*new, parent.map(|parent| &parent.grant))?)
            }
            Act::CapRevoke { session } => Op::CapRevoke { session: session_id(&session) },
            Act::SessionIsolate { session } => Op::SessionIsolate { session: session_id(&session) },
            Act::SessionEnd { session } => {
                Op::SessionEnd { session: session_id(session.as_ref().unwrap_or(&step.who)) }
            }
            Act::LeaseAcquire(Leases { symbols, intent, ttl }) => {
                Op::LeaseAcquire(lease_request(symbols, intent, ttl.unwrap_or(LEASE_TTL))?)
            }
            Act::LeaseInterest(Leases { symbols, intent, ttl }) => {
                Op::LeaseInterest(lease_request(symbols, intent, ttl.unwrap_or(LEASE_TTL))?)
            }
            Act::LeaseRenew {} => Op::LeaseRenew {},
            Act::Negotiate { step, symbols, to, message } => Op::Negotiate(Negotiation {
                step,
                symbols,
                to: to.as_ref().map(session_id),
                message: or_filler(message),
            }),
            Act::LeaseRelease { symbols } => Op::LeaseRelease { symbols },
            Act::ChangeWithdraw { change } => {
                Op::ChangeWithdraw { change: self.entry_named(&change)? }
            }
            Act::ChangeRetry { change } => Op::ChangeRetry { change: self.entry_named(&change)? },
            Act::TestQuarantine { test, lift } => Op::TestQuarantine { test, lift },
            Act::Approve { request } => {
                let request = self.entry_named(&request)?;
                Op::Approve { request, entry: escalating_entry(request) }
            }
            Act::Reject { request, message } => {
                let request = self.entry_named(&request)?;
                Op::Reject {
                    request,
                    entry: escalating_entry(request),
                    message: or_filler(message),
                }
            }
            Act::PolicyUpdate { config, policy, force } => {
                let old = state.policy().files().clone();
                let (config, policy) = (config.unwrap_or(old.config), policy.unwrap_or(old.policy));
                let replaces = if is_honest { state.policy_seq() } else { state.next_seq() };
                Op::PolicyUpdate(PolicyUpdate {
                    files: PolicyFiles { config, policy },
                    replaces,
                    force,
                })
            }
            Act::FormatUpgrade { cosigners, config } => {
                let policy = state.policy().files().policy.clone();
                let replaces = if is_honest { state.policy_seq() } else { state.next_seq() };
                let files = config.map(|config| PolicyFiles { config, policy });
                let mut upgrade = Upgrade::new(Format::LATEST, replaces, files);
                for human in cosigners {
                    let message = upgrade.message(state.id(), &human);
                    let sig = key_of(&human, true).sign(message.as_bytes())?;
                    upgrade.cosignatures.insert(human, sig);
                }
                Op::FormatUpgrade(upgrade)
            }
            Act::HumanEnroll { human, key } => {
                Op::HumanEnroll { key: public(key.as_ref().unwrap_or(&human))?, name: human }
            }
            Act::ServerAuthorize { holder, key, role } => {
                let key = public(key.as_ref().unwrap_or(&holder))?;
                Op::ServerAuthorize { name: holder, key, role }
            }
            Act::ServerRevoke { holder } => Op::ServerRevoke { name: holder },
            Act::HumanRotate { key } => Op::HumanRotate { key: public(&key)? },
            Act::HumanRecoveryKey { key } => Op::HumanRecoveryKey { key: public(&key)? },
            Act::HumanRecover { key } => Op::HumanRecover { key: public(&key)? },
            Act::HumanRevoke { human } => Op::HumanRevoke { name: human },
            Act::DaemonRotate {} if !is_honest => Op::DaemonRotate { key: state.daemon_key() },
            Act::DaemonRotate {} => {
                Op::DaemonRotate { key: self.client.call(&GetNextKey { repo: self.name.clone() })? }
            }
            Act::DaemonRecover { lost } => {
                if lost {
                    let name = self.name.clone();
                    self.restart_after(|home| drop(std::fs::remove_file(home.key(&name))))?;
                }
                Op::DaemonRecover {
                    key: self.client.call(&GetNextKey { repo: self.name.clone() })?,
                }
            }
            Act::TaskAdd { tasks } => self.add_tasks(&tasks)?,
            Act::TaskSuggest { task } => Op::TaskSuggest { task: self.new_task(&task)? },
            Act::TaskStart { task, grant } => self.start_task(&task, *grant)?,
            Act::TaskEnd { task, session, ending } => self.end_task(&task, &session, ending)?,
            Act::TaskRetry { task } => Op::TaskRetry { task: self.task_named(&task)? },
            Act::TaskCancel { task, skip } => {
                Op::TaskCancel { task: self.task_named(&task)?, skip }
            }
            Act::WorkerEnroll(new) => {
                let name = new.worker.clone();
                let receipt = self.send(step, Op::WorkerEnroll(new.enrolment()), &[])?;
                self.workers.insert(name, receipt.seq);
                return Ok(Some(receipt));
            }
            Act::WorkerRetire { workers } => {
                let workers = workers.iter().map(|it| self.worker_named(it));
                Op::WorkerRetire {
                    workers: workers.collect::<Result<_, _>>()?,
                    cause: or_filler(None),
                }
            }
            Act::Freeze {} => Op::Freeze { message: or_filler(None) },
            Act::Unfreeze {} => Op::Unfreeze {},
            Act::Redact { entry } => {
                Op::Redact { entry: self.entry_named(&entry)?, message: or_filler(None) }
            }
            Act::BridgePush {} => Op::BridgePush { remote: Line::flatten("origin"), branch: None },
            Act::RefUnmediated { moves } => return self.move_behind_the_gate(&moves),
            Act::Unknown { called } => Op::Unknown { name: called },
        };
        self.send(step, op, &[]).map(Some)
    }

    pub(crate) fn grant(
        &mut self,
        new: NewSession,
        parent: Option<&Grant>,
    ) -> Result<Grant, Failure> {
        let NewSession {
            agent,
            session,
            task,
            paths,
            symbols,
            ops,
            files,
            lines,
            rate,
            hold,
            ttl,
            harness,
            harness_sandbox,
            resumes,
        } = new;
        let agent = agent.or(parent.map(|parent| parent.agent.clone()));
        let agent = agent.ok_or(Failure::Invalid("`agent` is missing".into()))?;
        let name = session.unwrap_or_else(|| agent.clone());
        self.sessions.push(name.clone());
        let inherited = parent.map(|parent| parent.limits.clone()).unwrap_or_default();
        Ok(Grant {
            task,
            limits: Limits { paths, symbols, ops, files, lines, rate, hold }.or(inherited),
            harness,
            harness_sandbox,
            resumes: resumes.as_ref().map(session_id),
            ..Grant::new(session_id(&name), name.as_str(), agent, ttl.unwrap_or(SESSION_TTL).into())
        })
    }

    /// Moves a ref of the store to a commit of its own, and returns the entry that the daemon makes of that.
    fn move_behind_the_gate(&mut self, name: &str) -> Result<Option<Receipt>, Failure> {
        let (repo, state) = (self.repo()?, self.state()?);
        let store = repo.store()?;
        let foreign = store.write_commit(
            store.tree_of(state.trunk())?,
            Some(state.trunk()),
            "intruder",
            state.time_ms(),
            &state.head().to_string(),
        )?;
        store
            .git()
            .reference(name, oid(foreign), true, "")
            .map_err(|error| Failure::Invalid(error.message().to_owned()))?;
        repo.inspect()?;
        let mut receipt = None;
        self.client.stream(
            &GetLog {
                first: state.next_seq(),
                ..GetLog::matching(self.name.clone(), Filter::default())
            },
            |record| {
                receipt = Some(Receipt::from(&record));
                Ok::<_, Failure>(())
            },
        )?;
        Ok(receipt)
    }

    pub(crate) fn send(&mut self, step: &Step, op: Op, pack: &[u8]) -> Result<Receipt, Failure> {
        let (forge, key) = (step.forge, step.signs_with.as_ref().unwrap_or(&step.who));
        let identity = match (self.identity(&step.who), forge) {
            (Identity::Agent { session, .. }, Some(Forgery::Credential)) => {
                Identity::Agent { session, token: "a guess".to_owned() }
            }
            (Identity::Worker { worker, .. }, Some(Forgery::Credential)) => {
                Identity::Worker { worker, token: "a guess".to_owned() }
            }
            (Identity::Human { name, .. }, Some(Forgery::Credential)) => {
                Identity::Human { name, key: Box::new(KeyFile::from_seed(&[0; 32])) }
            }
            (Identity::Human { name, .. }, _) => {
                Identity::Human { name, key: key_of(key, forge != Some(Forgery::Untouched)) }
            }
            (agent, _) => agent,
        };
        let mut request = self.client.request(&self.name, &identity, op)?;
        if forge == Some(Forgery::Delay) {
            self.clock.advance(Millis::minutes(11));
        }
        self.client.upload(pack)?;
        if forge == Some(Forgery::Replay) {
            self.client.call(&request)?;
            request.request = Token::from_bytes(random_bytes()?);
        }
        Ok(self.client.call(&request)?)
    }

    /// Sends one of the daemon's own requests: as the daemon, or as whoever else the step names.
    pub(crate) fn send_as_daemon(
        &mut self,
        step: &Step,
        submission: Submission,
    ) -> Result<Receipt, Failure> {
        if step.who.as_str() == "daemon" {
            return Ok(self.repo()?.submit(submission)?);
        }
        self.send(step, submission.op, &[])
    }
}

pub(crate) fn or_filler(text: Option<Line>) -> Line {
    text.unwrap_or_else(|| Line::flatten("work"))
}

pub(crate) fn lease_request(
    symbols: impl IntoIterator<Item = SymbolId>,
    intent: Option<Line>,
    ttl: Duration,
) -> Result<LeaseRequest, Failure> {
    Ok(LeaseRequest {
        set: LeaseSetId(random_bytes()?),
        items: symbols
            .into_iter()
            .map(|symbol| LeaseItem { symbol, kind: LeaseKind::Edit })
            .collect(),
        intent: or_filler(intent),
        ttl_ms: ttl.into(),
        until_landed: false,
    })
}
