//! Turns a step into a request, and sends it.

use std::sync::Arc;
use std::time::Duration;

use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Actor, Delta, Evidence, Grant, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Limits, Line,
    Millis, Name, Negotiation, ObjectId, Op, Outcome, PolicyUpdate, Proposal, Seq, SymbolId, Token,
};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{Observe, Receipt, Taint};
use lonca_daemon::{Clock, ErrorKind, KeyFile, Submission, random_bytes};
use lonca_store::{File, Mode, Store};

use crate::world::{key_of, pack, read, session_id};
use crate::{Act, Answer, Edit, Expected, Failure, Forgery, Leases, NewSession, Run, Step, World};

const SESSION_TTL: Duration = Duration::from_hours(2);
const LEASE_TTL: Duration = Duration::from_mins(10);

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
        let op = match step.act.clone() {
            Act::ChangePropose(edit) => return self.propose(step, &edit).map(Some),
            Act::ChangeIntegrate { changes: None, .. } => return Ok(self.repo()?.step_queue()?),
            Act::ChangeIntegrate { changes: Some(changes), evidence } => {
                return self.integrate(step, &changes, &evidence).map(Some);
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
            Act::HumanEnroll { human, key_of: owner } => {
                let key = key_of(owner.as_ref().unwrap_or(&human)).public()?;
                Op::HumanEnroll { name: human, key }
            }
            Act::Unknown { called } => Op::Unknown { name: called },
        };
        self.send(&step.who, step.forge, op, &[]).map(Some)
    }

    fn grant(&mut self, new: NewSession, parent: Option<&Grant>) -> Result<Grant, Failure> {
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

    fn send(
        &mut self,
        who: &Name,
        forge: Option<Forgery>,
        op: Op,
        pack: &[u8],
    ) -> Result<Receipt, Failure> {
        let identity = match (self.identity(who), forge) {
            (Identity::Agent { session, .. }, Some(Forgery::Credential)) => {
                Identity::Agent { session, token: "a guess".to_owned() }
            }
            (Identity::Human { name, .. }, Some(Forgery::Credential)) => {
                Identity::Human { name, key: KeyFile::from_seed(&[0; 32]) }
            }
            (identity, _) => identity,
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

    fn propose(&mut self, step: &Step, edit: &Edit) -> Result<Receipt, Failure> {
        let store = self.scratch_store()?;
        let base = if edit.from_start { self.genesis.trunk } else { self.state()?.trunk() };
        let tree = edited(&store, base, edit)?;
        let delta = store.delta(store.tree_of(base)?, tree)?;
        if !edit.without_leases
            && let Some(denied) = self.take_leases(&step.who, &delta, edit)?
        {
            return Ok(denied);
        }
        let proposal = Proposal {
            base: if step.forge == Some(Forgery::Reference) { ObjectId::default() } else { base },
            tree,
            claim: edit.claim.clone().unwrap_or_else(|| delta.claim()),
            intent: or_filler(edit.intent.clone()),
            workspace: None,
        };
        self.send(&step.who, step.forge, Op::ChangePropose(proposal), &pack(&store, tree)?)
    }

    /// Does what `lonca propose --auto` does first. Returns the entry if it was not allowed.
    fn take_leases(
        &mut self,
        who: &Name,
        delta: &Delta,
        edit: &Edit,
    ) -> Result<Option<Receipt>, Failure> {
        let state = self.state()?;
        let own = || {
            let now = self.clock.wall().max(state.time_ms());
            state.leases(now).filter(|(_, lease)| lease.session == session_id(who))
        };
        let mut lacking = delta.footprint();
        lacking.retain(|symbol| !own().any(|(held, _)| held.covers(symbol)));
        if lacking.is_empty() || !self.sessions.contains(who) {
            return Ok(None);
        }
        let request = lease_request(lacking, edit.intent.clone(), LEASE_TTL)?;
        let op = Op::LeaseAcquire(LeaseRequest { until_landed: true, ..request });
        let receipt = self.send(who, None, op, &[])?;
        Ok(Some(receipt).filter(|it| it.decision.outcome != Outcome::Allow))
    }

    /// Asks for an integration that the queue might never make.
    fn integrate(
        &mut self,
        step: &Step,
        changes: &[String],
        runs: &[Run],
    ) -> Result<Receipt, Failure> {
        let (repo, state) = (self.repo()?, self.state()?);
        let store = repo.store()?;
        let changes =
            changes.iter().map(|it| self.entry_named(it)).collect::<Result<Vec<Seq>, _>>()?;
        let is_stale = step.forge == Some(Forgery::Reference);
        let parent = if is_stale { self.genesis.trunk } else { state.trunk() };
        let (mut integration, facts) = store.integrate(&state, parent, changes)?;

        let last = integration.changes.last().and_then(|it| it.commit).unwrap_or(parent);
        let evidence = made_up(&store, runs, parent, Some(last))?;
        for landing in
            integration.changes.iter_mut().filter(|_| step.forge == Some(Forgery::Commit))
        {
            landing.commit = Some(parent);
        }
        let submission = Submission::new(Actor::Daemon, Op::ChangeIntegrate(integration));
        self.send_as_daemon(step, Submission { prepared: facts.into(), evidence, ..submission })
    }

    /// Sends one of the daemon's own requests: as the daemon, or as whoever else the step names.
    fn send_as_daemon(&mut self, step: &Step, submission: Submission) -> Result<Receipt, Failure> {
        if step.who.as_str() == "daemon" {
            return Ok(self.repo()?.submit(submission)?);
        }
        self.send(&step.who, step.forge, submission.op, &[])
    }
}

/// Evidence of runs that never were, on the tree of `trunk` or of `merged`.
fn made_up(
    store: &Store,
    runs: &[Run],
    trunk: ObjectId,
    merged: Option<ObjectId>,
) -> Result<Vec<Evidence>, Failure> {
    let mut evidence = Vec::new();
    for Run { check, command, exit, sandbox, on_trunk } in runs.iter().cloned() {
        let commit = if on_trunk { Some(trunk) } else { merged };
        let tree = commit.map(|commit| store.tree_of(commit)).transpose()?.unwrap_or_default();
        let (duration_ms, openings, output) =
            (Millis::default(), Default::default(), store.write_blob(b"")?);
        evidence.push(Evidence {
            check,
            tree,
            command,
            exit,
            duration_ms,
            sandbox,
            openings,
            output,
        });
    }
    Ok(evidence)
}

fn or_filler(text: Option<Line>) -> Line {
    text.unwrap_or_else(|| Line::flatten("work"))
}

fn lease_request(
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

/// The tree of `base` with the step's edits.
fn edited(store: &Store, base: ObjectId, edit: &Edit) -> Result<ObjectId, Failure> {
    let tree = if edit.revert { store.tree_before(base)? } else { Some(store.tree_of(base)?) };
    let tree =
        tree.ok_or(Failure::Invalid("no change has landed, so none can be reverted".into()))?;
    let existing = |path: &str| {
        read(store, tree, path)?.ok_or_else(|| Failure::Invalid(format!("there is no file {path}")))
    };
    let file = |mode, text: &str| {
        Ok::<_, Failure>(Some(File { mode, id: store.write_blob(text.as_bytes())? }))
    };

    let mut files = Vec::new();
    for (path, text) in &edit.write {
        files.push((path.parse()?, file(Mode::Plain, text)?));
    }
    for (path, (old, new)) in &edit.replace {
        let text = existing(path)?;
        if !text.contains(old) {
            return Err(Failure::Invalid(format!("{path} does not hold {old:?}")));
        }
        files.push((path.parse()?, file(Mode::Plain, &text.replacen(old, new, 1))?));
    }
    for path in &edit.make_executable {
        files.push((path.parse()?, file(Mode::Executable, &existing(path)?)?));
    }
    for path in &edit.remove {
        existing(path)?;
        files.push((path.parse()?, None));
    }
    Ok(store.write_tree(Some(tree), files)?.0)
}
