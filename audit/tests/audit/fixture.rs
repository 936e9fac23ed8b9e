//! An honest store, and the means to forge it.

use lonca_audit::{Expectations, verify};
use lonca_core::{Entry, Hash, Millis, Record, Seq};
use lonca_daemon::KeyFile;
use lonca_scenarios::{Scenario, World};
use lonca_store::{LOG_REF, Store, oid};

/// Entry 2 is the lease, 3 the proposal, 4 the approval and 5 the integration.
const STORY: &str = r#"
agents = ["a"]
files."x.rs" = "fn f() { one() }\n"
step = [
  { after = "1s", name = "x", who = "a", op = "change.propose", replace."x.rs" = ["one", "two"] },
  { who = "ayse", op = "approve", request = "x" },
  { who = "daemon", op = "change.integrate" },
]"#;

pub struct Fixture {
    pub world: World,
    pub store: Store,
    pub records: Vec<Record>,
}

impl Fixture {
    pub fn new() -> Self {
        Self::of(STORY)
    }

    pub fn of(story: &str) -> Self {
        let scenario = Scenario::parse(story).unwrap();
        let mut world = scenario.set_up().unwrap();
        for step in &scenario.steps {
            world.perform(step).unwrap();
        }
        let store = Store::open(&world.store_path()).unwrap();
        Self { records: world.records().unwrap(), world, store }
    }

    pub fn replace_log(&self, records: &[Record]) {
        let commit = self.store.write_log_commit(None, records).unwrap();
        self.store.git().reference(LOG_REF, oid(commit), true, "").unwrap();
    }

    /// For lines that no `Record` could hold.
    pub fn replace_log_by_lines(&self, lines: &[&str]) {
        let text = lines.join("\n") + "\n";
        let tree = self.store.write_texts([("op.json".to_owned(), text.as_str())]).unwrap();
        let commit = self.store.write_commit(tree, None, "lonca", Millis::default(), "").unwrap();
        self.store.git().reference(LOG_REF, oid(commit), true, "").unwrap();
    }

    /// Edits the entries, then numbers, chains and signs them again with the real key.
    pub fn forge(&self, edit: impl FnOnce(&mut Vec<Entry>)) {
        self.replace_log(&self.forged(edit));
    }

    pub fn forged(&self, edit: impl FnOnce(&mut Vec<Entry>)) -> Vec<Record> {
        let signer =
            KeyFile::read(&self.world.home().key(self.world.name())).unwrap().daemon_signer();
        let mut entries = self.records.iter().map(|record| record.entry().clone()).collect();
        edit(&mut entries);
        let mut prev = Hash::default();
        let sign = |(seq, entry)| {
            let record = Record::sign(Entry { seq: Seq::new(seq), prev, ..entry }, &signer);
            prev = record.hash();
            record
        };
        (0..).zip(entries).map(sign).collect()
    }

    pub fn findings(&self, expected: Expectations) -> String {
        let findings = verify(&self.world.store_path(), expected).unwrap().findings;
        findings.iter().map(|finding| format!("{finding}\n")).collect()
    }

    #[track_caller]
    pub fn finds(&self, expected: &str) {
        let findings = self.findings(Expectations::default());
        assert!(findings.starts_with(expected), "{findings}");
    }
}
