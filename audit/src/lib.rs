//! Replays a Lonca log and holds every decision, fact, merge and ref to it.
//!
//! It needs only the store: no daemon, no key, and no write access.

mod finding;
mod refs;

use std::path::Path;

use lonca_core::{Facts, Hash, ObjectId, Op, Record, THREAD_STACK_BYTES, decide};
use lonca_store::{ENGINE, Ledger, Store, StoreError, kept_objects};

pub use finding::{Fault, Finding};
use refs::RefCheck;

/// Merges leave their objects in memory, so the store is opened afresh after this many commits.
const COMMITS_PER_OPENING: usize = 4096;

/// What the auditor knows from elsewhere.
#[derive(Debug, Clone, Copy, Default)]
pub struct Expectations {
    /// The hash of entry 0. Without it, a log made anew passes too.
    pub root: Option<Hash>,
    /// The hash of an entry seen before. Without it, a log that was cut or forked passes too.
    pub extends: Option<Hash>,
}

/// The result of an audit.
#[derive(Debug)]
pub struct Report {
    /// How many entries hold.
    pub operations: u64,
    /// The hash of entry 0.
    pub root: Hash,
    /// The hash of the last entry that holds.
    pub head: Hash,
    /// What does not hold. The replay ends at the first entry that does not.
    pub findings: Vec<Finding>,
}

/// Audits the store at `path`. An error means that there is no log to audit there.
pub fn verify(path: &Path, expected: Expectations) -> Result<Report, StoreError> {
    stacker::grow(THREAD_STACK_BYTES, || {
        let store = Store::open_read_only(path)?;
        let (refs, head) = RefCheck::start(&store)?;
        let mut audit = Audit { store, refs, expected, ledger: Ledger::default() };

        let findings = match audit.replay(path, head) {
            Ok(()) => {
                let lost = audit.expected.extends.map(Fault::NotExtended);
                let faults = audit.refs.faults(&audit.ledger).into_iter().chain(lost);
                faults.map(|fault| Finding { seq: None, fault }).collect()
            }
            Err(fault) => vec![Finding { seq: Some(audit.ledger.state.next_seq()), fault }],
        };
        let state = &audit.ledger.state;
        Ok(Report {
            operations: state.next_seq().get(),
            root: state.id(),
            head: state.head(),
            findings,
        })
    })
}

struct Audit {
    store: Store,
    refs: RefCheck,
    /// `extends` is cleared when its entry is met.
    expected: Expectations,
    ledger: Ledger,
}

impl Audit {
    fn replay(&mut self, path: &Path, head: ObjectId) -> Result<(), Fault> {
        let commits = self.store.log_commits(head).collect::<Result<Vec<_>, _>>()?;
        for (done, commit) in commits.into_iter().rev().enumerate() {
            if done % COMMITS_PER_OPENING == COMMITS_PER_OPENING - 1 {
                self.store = Store::open_read_only(path)?;
            }
            self.refs.before_commit(commit, &self.ledger);
            for record in self.store.records(commit)? {
                let record = record?;
                self.check(&record)?;
                self.ledger.advance(&self.store, record.entry())?;
            }
        }
        Ok(())
    }

    fn check(&mut self, record: &Record) -> Result<(), Fault> {
        let (state, entry) = (&self.ledger.state, record.entry());
        state.check_next(record)?;
        if let Some(root) = self.expected.root.take_if(|root| *root != record.hash()) {
            return Err(Fault::WrongRoot { expected: root, actual: record.hash() });
        }
        self.expected.root = None;
        self.expected.extends.take_if(|hash| *hash == record.hash());

        self.check_objects(record)?;
        if let Some(engine) = entry.facts.as_ref().map(Facts::engine).filter(|it| *it != ENGINE) {
            return Err(Fault::UnknownEngine(engine));
        }
        let facts = self.store.facts(state, &entry.actor, &entry.op, entry.time_ms)?;
        if facts != entry.facts {
            return Err(Fault::wrong_facts(&entry.facts, &facts));
        }

        let ctx = entry.ctx(state.policy());
        let replayed = decide(state, &entry.actor, &entry.op, entry.human.as_ref(), &ctx);
        if replayed != entry.decision {
            return Err(Fault::WrongDecision { recorded: entry.decision.clone(), replayed });
        }
        Ok(())
    }

    /// Refs that keep objects are written before their entry, so none of them may lag.
    fn check_objects(&self, record: &Record) -> Result<(), Fault> {
        if let Op::RepoInit(genesis) = &record.entry().op
            && !self.ledger.state.is_initialized()
        {
            self.store.tree_of(genesis.trunk)?;
        }
        for (name, id) in kept_objects(record.entry()) {
            let actual = self.store.read_ref(&name)?;
            if actual != Some(id) {
                return Err(Fault::WrongRef { name, expected: id, actual });
            }
            if !self.store.has(id)? {
                return Err(Fault::MissingObject(id));
            }
        }
        Ok(())
    }
}
