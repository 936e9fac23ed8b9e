//! The one writer of a repository: decide, sign, append, apply.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use lonca_core::{
    Actor, Ctx, DaemonSigner, Entry, Evidence, Format, HumanSignature, Line, Millis, ObjectId, Op,
    Outcome, Record, Seq, Spelling, State, Token, decide,
};
use lonca_store::{LOG_REF, Ledger, Prepared, Store, oid};

use crate::base::{Error, ErrorKind, Faults, Point, unless_panic};
use crate::protocol::Receipt;
use crate::repo::Repo;
use crate::storage::append::append;
use crate::storage::recovery::find_ref;
use crate::storage::tally::Tally;
use crate::storage::{anchor, snapshot};

const RECORDS_PER_COMMIT_MAX: usize = 256;
const ENTRIES_PER_SNAPSHOT: u64 = 5000;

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
/// Where trunk and the policy ref were before a write.
type FoundRefs = BTreeMap<String, ObjectId>;

pub(crate) enum Message {
    Submit(Box<Submission>, Sender<Answer>),
    /// Asks only for the look at the refs that comes before each write.
    Inspect(Sender<Result<(), Error>>),
    Stop,
}

pub(crate) struct Writer {
    repo: Arc<Repo>,
    store: Store,
    /// Runs ahead of the disk by the records that the next commit will hold.
    tally: Tally,
    log: ObjectId,
    /// Whether the log has lost entries, and that has yet to be recorded.
    is_cut: bool,
    snapshot: PathBuf,
    snapshot_seq: Seq,
    anchor: PathBuf,
}

impl Writer {
    pub(crate) fn new(
        repo: Arc<Repo>,
        store: Store,
        tally: Tally,
        log: ObjectId,
        is_cut: bool,
        (snapshot, anchor): (PathBuf, PathBuf),
    ) -> Self {
        Self { repo, store, tally, log, is_cut, snapshot, snapshot_seq: Seq::default(), anchor }
    }

    /// Serves until it is stopped or a write fails. After a failure its ledger may be ahead of the
    /// disk, so it is thrown away, and the next request has the repository loaded from the log.
    pub(crate) fn run(mut self, inbox: &Receiver<Message>) {
        let (mut is_stopped, mut deferred) = (false, None);
        while !is_stopped {
            // Whatever arrived while the last commit synced shares this one.
            let first = deferred.take().or_else(|| inbox.recv().ok());
            self.repo.faults.announce(Point::Take);
            let (mut replies, mut inspectors) = (Vec::new(), Vec::new());
            // Taken one by one, so that what arrives while these are decided shares it too.
            let waiting = first.into_iter().chain(inbox.try_iter()).take(RECORDS_PER_COMMIT_MAX);
            let submissions = waiting.map_while(|message| match message {
                // A redaction's facts are read from the log, which must hold all before it.
                Message::Submit(ref submission, _)
                    if matches!(submission.op, Op::Redact { .. }) && !replies.is_empty() =>
                {
                    deferred = Some(message);
                    None
                }
                Message::Submit(submission, reply) => {
                    replies.push(reply);
                    Some(Some(*submission))
                }
                Message::Inspect(reply) => {
                    inspectors.push(reply);
                    Some(None)
                }
                Message::Stop => {
                    is_stopped = true;
                    None
                }
            });
            // The write replaces this file, and freeing one is slow. While it is open, that has to wait.
            let _until_answered = File::open(self.repo.path().join(LOG_REF));
            let written = unless_panic(|| self.write(submissions.flatten()));
            if let Err(error) = &written {
                tracing::error!("cannot write {}: {error}", self.repo.path().display());
                self.repo.mark_closed();
            }
            let failed = written.is_err();
            for reply in inspectors {
                let _ = reply.send(written.as_ref().map(drop).map_err(Error::clone));
            }
            let answers = written.unwrap_or_else(|error| vec![Err(error); replies.len()]);
            for (reply, answer) in replies.into_iter().zip(answers) {
                // A client that has gone learns the answer by retrying under the same id.
                let _ = reply.send(self.repo.faults.before(Point::Answer).and(answer));
            }
            if failed {
                return;
            }
            self.snapshot_if_due(is_stopped);
        }
    }

    fn write(
        &mut self,
        submissions: impl Iterator<Item = Submission>,
    ) -> Result<Vec<Answer>, Error> {
        // The first is taken now, so that it hears of any failure.
        let mut submissions = submissions.peekable();
        submissions.peek();
        self.repo.require_own_store()?;
        let (found_log, found_refs) = (find_ref(&self.store, LOG_REF)?, self.find_refs()?);
        let (mut records, mut answers) = (Vec::new(), Vec::new());
        for op in self.strays(found_log, &found_refs) {
            // Without the key nothing can be recorded, and then nothing is put back either.
            if self.repo.keyring.find(self.tally.ledger.state.daemon_key()).is_some() {
                let record = self.sign(Submission::new(Actor::Daemon, op))?;
                self.fold(&record)?;
                records.push(record);
                self.is_cut = false;
            }
        }
        for submission in submissions {
            if let Some(seq) =
                submission.request.as_ref().and_then(|id| self.tally.ledger.state.answered(id))
            {
                let unwritten = records.iter().find(|it: &&Record| it.entry().seq == seq).cloned();
                let earlier = unwritten.map_or_else(|| self.repo.record(seq), Ok);
                answers.push(earlier.and_then(|earlier| answer_again(&earlier, &submission)));
                continue;
            }
            // Deciding changes nothing, so a panic there concerns that one request.
            match unless_panic(|| self.sign(submission)) {
                Ok(record) => {
                    self.fold(&record)?;
                    answers.push(Ok(Receipt::from(&record)));
                    records.push(record);
                }
                Err(error) => answers.push(Err(error)),
            }
        }
        if records.is_empty() {
            return Ok(answers);
        }
        self.repo.require_own_store()?;
        // Append before moving trunk: recovery can redo a missing effect, but cannot explain one
        // that has no record.
        self.log = append(&self.store, Some(self.log), found_log, &records, &self.repo.faults)?;
        self.apply(&records, &found_refs).map(|()| answers)
    }

    /// Gives durable records their effects.
    fn apply(&mut self, records: &[Record], found_refs: &FoundRefs) -> Result<(), Error> {
        let faults = &self.repo.faults;
        if faults.before(Point::Anchor).is_ok() {
            anchor::write(&self.anchor, self.log);
        }
        faults.before(Point::Index)?;
        self.repo.index.note(self.log, records, &std::mem::take(&mut self.tally.closings))?;
        faults.before(Point::Key)?;
        self.repo.keyring.follow(&self.tally.ledger.state)?;
        if *found_refs != FoundRefs::from_iter(self.tally.ledger.refs()) {
            place_refs(&self.store, &self.tally.ledger, faults)?;
        }
        faults.before(Point::Publish)?;
        self.repo.publish(records, self.log, self.tally.ledger.policy_commit);
        Ok(())
    }

    fn sign(&self, submission: Submission) -> Result<Record, Error> {
        let state = &self.tally.ledger.state;
        if !(submission.is_current)(state) {
            return Err(ErrorKind::Outdated.error("the repository has moved on"));
        }
        let signer = self.repo.keyring.signer(state, &submission.actor, &submission.op)?;
        let format = state.format_for(&submission.op);
        let record = decide_and_sign(
            &self.store,
            (state, format),
            submission,
            self.repo.timeline.now(),
            &signer,
            &self.repo.faults,
        )?;
        // No later entry could mend a log that holds one which the chain refuses.
        state.check_next(&record).map_err(own_bug)?;
        Ok(record)
    }

    fn fold(&mut self, record: &Record) -> Result<(), Error> {
        self.repo.faults.before(Point::Fold)?;
        Ok(self.tally.advance(&self.store, record)?)
    }

    fn find_refs(&self) -> Result<FoundRefs, Error> {
        let mut found = FoundRefs::new();
        for (name, _) in self.tally.ledger.refs() {
            found.extend(find_ref(&self.store, &name)?.map(|id| (name, id)));
        }
        Ok(found)
    }

    /// An operation for each ref that somebody else has moved, unless it is on the record there.
    fn strays(&self, found_log: Option<ObjectId>, found_refs: &FoundRefs) -> Vec<Op> {
        let existing =
            |found: Option<ObjectId>| found.filter(|id| self.store.has(*id).unwrap_or(false));
        let mut strays = Vec::new();
        if self.is_cut || found_log != Some(self.log) {
            strays.push(Op::RefUnmediated {
                name: Line::flatten(LOG_REF),
                found: existing(found_log),
            });
        }
        for (name, wanted) in self.tally.ledger.refs() {
            let found = found_refs.get(&name).copied();
            if found == Some(wanted) {
                continue;
            }
            let (name, found) = (Line::flatten(&name), existing(found));
            if self.tally.ledger.state.strays().get(&name) != Some(&found) {
                strays.push(Op::RefUnmediated { name, found });
            }
        }
        strays
    }

    fn snapshot_if_due(&mut self, is_stopping: bool) {
        let next_seq = self.tally.ledger.state.next_seq();
        if is_stopping || next_seq.get() >= self.snapshot_seq.get() + ENTRIES_PER_SNAPSHOT {
            self.snapshot_seq = next_seq;
            // An old handle keeps the packs open that packing has replaced.
            let Ok(store) = self.repo.store() else { return };
            self.store = store;
            let event_buffer = self.repo.with_event_buffer(|event_buffer, _| event_buffer.clone());
            let save = |signer| {
                snapshot::save(&self.snapshot, &self.tally, self.log, &event_buffer, &signer)
            };
            // A snapshot vouches for the index up to its own entry.
            let synced =
                self.repo.faults.before(Point::Snapshot).and_then(|()| self.repo.index.sync());
            if let Err(error) = synced.and(self.repo.keyring.any()).and_then(save) {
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
    (state, format): (&State, Format),
    submission: Submission,
    time_ms: Millis,
    signer: &DaemonSigner,
    faults: &Faults,
) -> Result<Record, Error> {
    faults.before(Point::Decide)?;
    let Submission { request, actor, op, human, prepared, evidence, .. } = submission;
    if format < op.since() {
        return Err(ErrorKind::Invalid.error(format!(
            "this request needs {}, and the repository has {format}; run `lonca upgrade`",
            op.since()
        )));
    }
    let facts = store.finish(prepared, state, &actor, &op, time_ms)?;
    let ctx =
        Ctx { format, time_ms, policy: state.policy(), facts: facts.as_ref(), evidence: &evidence };
    let decision = decide(state, &actor, &op, human.as_ref(), &ctx);
    if decision.is_credential_failure() {
        return Err(Error::no_credential(&decision.reasons));
    }
    // Its entry would have the new format, and so would raise the log's all the same.
    if state.is_initialized() && state.format() < format && decision.outcome != Outcome::Allow {
        let reasons = decision.spelled_reasons().join(", ");
        return Err(ErrorKind::Refused
            .error(format!("{reasons}; the upgrade is refused, and nothing was logged")));
    }
    let (seq, prev) = (state.next_seq(), state.head());
    let entry =
        Entry { format, seq, prev, time_ms, request, actor, op, evidence, facts, decision, human };
    faults.before(Point::Sign)?;
    let record = Record::sign(entry, signer);
    // Facts are the one part that was never parsed, and a record that does not would end the log.
    if record.entry().facts.is_some() {
        let Spelling { line, facts } = record.spelling();
        Record::parse(line, |_| facts.clone()).map_err(own_bug)?;
    }
    Ok(record)
}

fn own_bug(error: impl std::fmt::Display) -> Error {
    ErrorKind::Failed.error(format!("a bug of Lonca's, so nothing was logged: {error}"))
}

/// Puts trunk and the policy ref where the log says, but for one that is left for a human to see.
pub(crate) fn place_refs(store: &Store, ledger: &Ledger, faults: &Faults) -> Result<(), Error> {
    for (name, wanted) in ledger.refs() {
        let is_left = ledger.state.strays().contains_key(&Line::flatten(&name));
        if !is_left && find_ref(store, &name)? != Some(wanted) {
            faults.before(Point::Place)?;
            store.git().reference(&name, oid(wanted), true, "")?;
        }
    }
    Ok(())
}
