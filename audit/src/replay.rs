//! The replay itself: one entry after the other, each against the state before it.

use std::collections::BTreeMap;
use std::path::Path;

use lonca_core::{Actor, Entry, Facts, Op, Record, Seq, decide};
use lonca_store::{
    Ledger, Mode, OUTPUTS, Store, StoreError, engine_of, kept_objects, redacted_with,
};

use crate::refs::RefCheck;
use crate::{Audited, Expectations, Fault, Finding, Key, KeySwitch, Remade, Report, reader};

/// Merges leave their objects in memory, so the store is opened afresh after this many commits.
const COMMITS_PER_OPENING: usize = 4096;

struct Audit {
    store: Store,
    /// The same store, without the objects that the replay has made in memory.
    disk: Store,
    /// `root` and `extends` are cleared when their entries are met.
    expected: Expectations,
    ledger: Ledger,
    second: Option<lonca_spec::Replay>,
    /// The entries that lack an object, each with those whose redaction would explain that.
    gaps: BTreeMap<Seq, (Vec<Seq>, Fault)>,
    report: Report,
    remade: Vec<Remade>,
}

pub(crate) fn audit(
    path: &Path,
    namespace: &str,
    expected: Expectations,
    on_progress: &dyn Fn(usize, usize),
) -> Result<Audited, StoreError> {
    let open = || Ok::<_, StoreError>(Store::open_read_only(path)?.under(namespace));
    let (mut refs, head) = RefCheck::start(&open()?)?;
    let second = expected.cross_check.then(lonca_spec::Replay::default);
    let mut audit = Audit {
        store: open()?,
        disk: Store::open(path)?,
        expected,
        ledger: Ledger::default(),
        second,
        gaps: BTreeMap::new(),
        report: Report::default(),
        remade: Vec::new(),
    };
    let mut replay = || -> Result<(), Fault> {
        let mut commits = audit.store.log_commits(head).collect::<Result<Vec<_>, _>>()?;
        commits.reverse();
        std::thread::scope(|scope| {
            for (done, (commit, records)) in
                commits.iter().zip(reader::read(scope, path, &commits)).enumerate()
            {
                if done % COMMITS_PER_OPENING == COMMITS_PER_OPENING - 1 {
                    audit.store = open()?;
                }
                refs.before_commit(*commit, &audit.ledger);
                records?.into_iter().try_for_each(|record| audit.step(&record?))?;
                on_progress(done + 1, commits.len());
            }
            Ok(())
        })
    };
    let replayed = replay();
    let Audit { store, expected, ledger, gaps, mut report, remade, .. } = audit;
    report.findings =
        gaps.into_iter().map(|(seq, (_, fault))| Finding { seq: Some(seq), fault }).collect();
    match replayed {
        Ok(()) => {
            let mut faults = refs.faults(&ledger);
            if expected.shared_trunk {
                report.unaudited = crate::refs::excuse_trunk(&store, &ledger, &mut faults)?;
            }
            let faults = faults.into_iter().chain(expected.extends.map(Fault::NotExtended));
            report.findings.extend(faults.map(|fault| Finding { seq: None, fault }));
        }
        Err(fault) => {
            // A redaction further on might have explained the gaps, so they come first only where
            // they may be the cause.
            let is_gap = matches!(fault, Fault::Unreadable(StoreError::Git(_)));
            let place = if is_gap { report.findings.len() } else { 0 };
            report.findings.insert(place, Finding { seq: Some(ledger.state.next_seq()), fault });
        }
    }
    report.redacted.sort();
    let state = &ledger.state;
    let (operations, root, head) = (state.next_seq().get(), state.id(), state.head());
    Ok(Audited { report: Report { operations, root, head, ..report }, remade })
}

impl Audit {
    fn step(&mut self, record: &Record) -> Result<(), Fault> {
        let entry = record.entry();
        self.ledger.state.check_next(record)?;
        if let Some(root) = self.expected.root.take().filter(|root| *root != record.hash()) {
            return Err(Fault::WrongRoot { expected: root, actual: record.hash() });
        }
        self.expected.extends.take_if(|hash| *hash == record.hash());
        self.check_facts(entry)?;
        let state = &self.ledger.state;
        let replayed = decide(
            state,
            &entry.actor,
            &entry.op,
            entry.human.as_ref(),
            &entry.ctx(state.policy()),
        );
        if replayed != entry.decision {
            return Err(Fault::WrongDecision { recorded: entry.decision.clone(), replayed });
        }
        if let Some(second) = &mut self.second {
            second.step(&serde_json::json!(entry), &record.hash().to_string()).map_err(Box::new)?;
        }
        self.check_landed_objects(entry)?;
        self.take_note(entry);
        Ok(self.ledger.advance(&self.store, record)?)
    }

    fn check_facts(&mut self, entry: &Entry) -> Result<(), Fault> {
        if let (Op::RepoInit(genesis), false) = (&entry.op, self.ledger.state.is_initialized()) {
            self.store.tree_of(genesis.trunk)?;
        }
        let own = engine_of(entry.format).number();
        if let Some(engine) = entry.facts.as_ref().map(Facts::engine).filter(|it| *it != own) {
            return Err(Fault::UnknownEngine(engine));
        }
        let mut excuses = redacted_with(entry);
        // Refs that keep objects are written before their entry, so none of them may lag.
        for (name, id) in kept_objects(entry) {
            let fault = match self.store.read_ref(&name)? {
                Some(actual) if actual != id => {
                    return Err(Fault::WrongRef { name, expected: id, actual: Some(actual) });
                }
                Some(_) if self.disk.has(id)? => continue,
                Some(_) => Fault::MissingObject(id),
                None => Fault::WrongRef { name: name.clone(), expected: id, actual: None },
            };
            let excuses = excuses
                .iter()
                .copied()
                .chain(name.starts_with(OUTPUTS).then_some(entry.seq))
                .collect();
            self.gaps.entry(entry.seq).or_insert((excuses, fault));
        }
        let runs = entry.facts.iter().filter_map(Facts::integration_v2).flat_map(|it| &it.runs);
        for report in runs.filter_map(|run| run.report) {
            // Its absence is a gap, and without it only the merges can be made again.
            if !self.store.has(report)? {
                let mut untested = entry.clone();
                if let Some(Facts::IntegrationV2 { tests, .. }) = &mut untested.facts {
                    tests.runs.clear();
                }
                let facts = self.store.facts_again(&self.ledger.state, &untested);
                let merges = |facts: &Option<Facts>| facts.as_ref()?.integration().cloned();
                return match facts {
                    Ok(facts) if merges(&facts) != merges(&entry.facts) => {
                        Err(Fault::wrong_facts(&entry.facts, &facts))
                    }
                    Err(error) if excuses.is_empty() => Err(error.into()),
                    _ => Ok(()),
                };
            }
        }
        match self.store.facts_again(&self.ledger.state, entry) {
            Ok(facts) if facts == entry.facts => Ok(()),
            Ok(facts) => Err(Fault::wrong_facts(&entry.facts, &facts)),
            Err(error) if excuses.is_empty() => Err(error.into()),
            Err(error) => {
                self.gaps.insert(entry.seq, (std::mem::take(&mut excuses), error.into()));
                Ok(())
            }
        }
    }

    /// The replay makes each merge anew, and so would not notice that trunk has lost a part of one.
    fn check_landed_objects(&self, entry: &Entry) -> Result<(), Fault> {
        let Some((_, Op::ChangeIntegrate(integration))) = self.ledger.state.goes_ahead(entry)
        else {
            return Ok(());
        };
        let mut before = self.disk.tree_of(integration.parent)?;
        for commit in integration.changes.iter().filter_map(|landing| landing.commit) {
            let tree = self.disk.tree_of(commit)?;
            for file in self.disk.file_edits(before, tree)?.values().filter_map(|edit| edit.new) {
                if file.mode != Mode::Submodule && !self.disk.has(file.id)? {
                    return Err(Fault::MissingObject(file.id));
                }
            }
            before = tree;
        }
        Ok(())
    }

    /// Lists what a reader of the report should know of, though it is no fault.
    fn take_note(&mut self, entry: &Entry) {
        let Some((actor, op)) = self.ledger.state.goes_ahead(entry) else { return };
        let remade = entry.facts.iter().flat_map(Facts::remade);
        self.remade.extend(remade.map(|it| Remade { seq: entry.seq, path: it.path.clone() }));
        let own = || Actor::human(actor).cloned();
        let (human, key) = match op {
            Op::Redact { entry, .. } => {
                let excused = self.gaps.extract_if(.., |_, (excuses, _)| excuses.contains(entry));
                return self.report.redacted.extend(excused.map(|(seq, _)| seq));
            }
            Op::RefUnmediated { .. } => return self.report.unmediated.push(entry.seq),
            Op::DaemonRotate { key } | Op::DaemonRecover { key } => (None, Some(Key::Daemon(*key))),
            Op::HumanRotate { key } | Op::HumanRecover { key } | Op::HumanRecoveryKey { key } => {
                (own(), Some(Key::Human(key.clone())))
            }
            Op::HumanEnroll { name, key } => (Some(name.clone()), Some(Key::Human(key.clone()))),
            Op::HumanRevoke { name } => (Some(name.clone()), None),
            _ => return,
        };
        self.report.key_switches.push(KeySwitch { seq: entry.seq, op: op.name(), human, key });
    }
}
