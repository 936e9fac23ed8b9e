//! The one writer of a repository: decide, sign, append, apply.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use lonca_core::{
    Actor, Ctx, DaemonSigner, Entry, Evidence, Format, HumanSignature, Millis, ObjectId, Op,
    Record, Seq, State, Token, decide,
};
use lonca_store::{LOG_REF, Ledger, Prepared, Store, kept_objects, oid};

use crate::protocol::Receipt;
use crate::{Error, ErrorKind, Repo, snapshot};

const RECORDS_PER_COMMIT_MAX: usize = 256;
const ENTRIES_PER_SNAPSHOT: u64 = 1000;

/// A request on its way to the writer.
pub struct Submission {
    /// The client's id for it.
    pub request: Option<Token>,
    /// Who asks.
    pub actor: Actor,
    /// For what.
    pub op: Op,
    /// A human's signature.
    pub human: Option<HumanSignature>,
    /// Its facts, as far as they could be computed ahead.
    pub prepared: Prepared,
    /// What the checks did.
    pub evidence: Vec<Evidence>,
    /// Whether it still makes sense in the state that it meets. If not, it gets no entry.
    pub is_current: Box<dyn Fn(&State) -> bool + Send>,
}

impl Submission {
    /// A request with nothing beside it.
    pub fn new(actor: Actor, op: Op) -> Self {
        Self {
            request: None,
            actor,
            op,
            human: None,
            prepared: Prepared::default(),
            evidence: Vec::new(),
            is_current: Box::new(|_| true),
        }
    }
}

type Answer = Result<Receipt, Error>;

pub(crate) enum Message {
    Submit(Box<Submission>, Sender<Answer>),
    Stop,
}

pub(crate) struct Writer {
    repo: Arc<Repo>,
    store: Store,
    /// Runs ahead of the disk by the records that the next commit will hold.
    ledger: Ledger,
    log: ObjectId,
    snapshot: PathBuf,
    snapshot_seq: Seq,
}

impl Writer {
    pub(crate) fn new(
        repo: Arc<Repo>,
        store: Store,
        ledger: Ledger,
        log: ObjectId,
        snapshot: PathBuf,
    ) -> Self {
        Self { repo, store, ledger, log, snapshot, snapshot_seq: Seq::default() }
    }

    /// Serves until it is stopped or a write fails. After a failure its ledger may be ahead of the
    /// disk, so it is thrown away, and the next request has the repository loaded from the log.
    pub(crate) fn run(mut self, inbox: &Receiver<Message>) {
        let mut is_stopped = false;
        while !is_stopped {
            // Whatever arrived while the last commit synced shares this one.
            let waiting = inbox.recv().into_iter().chain(inbox.try_iter());
            let (mut submissions, mut replies) = (Vec::new(), Vec::new());
            for message in waiting.take(RECORDS_PER_COMMIT_MAX) {
                match message {
                    Message::Submit(submission, reply) => {
                        submissions.push(*submission);
                        replies.push(reply);
                    }
                    Message::Stop => is_stopped = true,
                }
            }
            let written = self.write(submissions);
            if let Err(error) = &written {
                tracing::error!("cannot write {}: {error}", self.repo.path().display());
                self.repo.mark_closed();
            }
            let failed = written.is_err();
            let answers = written.unwrap_or_else(|error| vec![Err(error); replies.len()]);
            for (reply, answer) in replies.into_iter().zip(answers) {
                // A client that has gone learns the answer by retrying under the same id.
                let _ = reply.send(answer);
            }
            if failed {
                return;
            }
            self.snapshot_if_due(is_stopped);
        }
    }

    fn write(&mut self, submissions: Vec<Submission>) -> Result<Vec<Answer>, Error> {
        let refs_before = self.ledger.refs();
        let (mut records, mut answers) = (Vec::new(), Vec::new());
        for submission in submissions {
            let state = &self.ledger.state;
            if let Some(seq) = submission.request.as_ref().and_then(|id| state.answered(id)) {
                let unwritten = records.iter().find(|it: &&Record| it.entry().seq == seq).cloned();
                let earlier = unwritten.map_or_else(|| self.repo.record(seq), Ok);
                answers.push(earlier.and_then(|earlier| answer_again(&earlier, &submission)));
                continue;
            }
            let time_ms = self.repo.timeline.now();
            match decide_and_sign(&self.store, state, submission, time_ms, &self.repo.signer) {
                Ok(record) => {
                    self.ledger.advance(&self.store, record.entry())?;
                    answers.push(Ok(Receipt::from(&record)));
                    records.push(record);
                }
                Err(error) => answers.push(Err(error)),
            }
        }
        if records.is_empty() {
            return Ok(answers);
        }

        // Append before moving trunk: recovery can redo a missing effect, but cannot explain one
        // that has no record.
        self.log = append(&self.store, Some(self.log), &records)?;
        for ((name, old), (_, new)) in refs_before.into_iter().zip(self.ledger.refs()) {
            if old != new {
                self.store.git().reference_matching(&name, oid(new), true, oid(old), "")?;
            }
        }
        self.repo.publish(&records, self.log);
        Ok(answers)
    }

    fn snapshot_if_due(&mut self, is_stopping: bool) {
        let next_seq = self.ledger.state.next_seq();
        if is_stopping || next_seq.get() >= self.snapshot_seq.get() + ENTRIES_PER_SNAPSHOT {
            self.snapshot_seq = next_seq;
            let journal = self.repo.with_journal(|journal, _| journal.clone());
            if let Err(error) =
                snapshot::save(&self.snapshot, &self.ledger, self.log, &journal, &self.repo.signer)
            {
                tracing::warn!("no snapshot, so the next start replays more: {error}");
            }
        }
    }
}

impl Drop for Writer {
    /// Also after a panic, so that nobody waits for a writer that has gone.
    fn drop(&mut self) {
        self.repo.mark_closed();
    }
}

/// The answer that a retried request got the first time.
pub(crate) fn answer_again(earlier: &Record, retry: &Submission) -> Answer {
    let entry = earlier.entry();
    if (&entry.actor, &entry.op, &entry.human) == (&retry.actor, &retry.op, &retry.human) {
        return Ok(earlier.into());
    }
    Err(ErrorKind::Taken
        .error(format!("entry {} used this request id; choose a new one", entry.seq)))
}

/// Makes the record that follows `state`. A request without a valid credential gets none, or
/// anybody could fill the log.
pub(crate) fn decide_and_sign(
    store: &Store,
    state: &State,
    submission: Submission,
    time_ms: Millis,
    signer: &DaemonSigner,
) -> Result<Record, Error> {
    let Submission { request, actor, op, human, prepared, evidence, is_current } = submission;
    if !is_current(state) {
        return Err(ErrorKind::Outdated.error("the repository has moved on"));
    }
    let facts = store.finish(prepared, state, &actor, &op, time_ms)?;
    let format = Format::LATEST;
    let ctx =
        Ctx { format, time_ms, policy: state.policy(), facts: facts.as_ref(), evidence: &evidence };
    let decision = decide(state, &actor, &op, human.as_ref(), &ctx);
    if decision.is_credential_failure() {
        return Err(Error::no_credential(&decision.reasons));
    }
    let (seq, prev) = (state.next_seq(), state.head());
    let entry =
        Entry { format, seq, prev, time_ms, request, actor, op, evidence, facts, decision, human };
    Ok(Record::sign(entry, signer))
}

/// Makes records durable: first the refs that keep what they name, then the log's own.
pub(crate) fn append(
    store: &Store,
    head: Option<ObjectId>,
    records: &[Record],
) -> Result<ObjectId, Error> {
    for (name, id) in records.iter().flat_map(|record| kept_objects(record.entry())) {
        store.git().reference(&name, oid(id), true, "")?;
    }
    let commit = store.write_log_commit(head, records)?;
    store.git().reference_matching(
        LOG_REF,
        oid(commit),
        true,
        oid(head.unwrap_or_default()),
        "",
    )?;
    Ok(commit)
}
