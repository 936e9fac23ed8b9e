//! What the auditor makes of honest stores, and of forgeries by somebody who has the daemon's key.
#![cfg(test)]

use std::process::Command;

use lonca_audit::{Expectations, verify};
use lonca_core::{Entry, Facts, Hash, Merge, Millis, Op, Outcome, Record, Seq};
use lonca_daemon::KeyFile;
use lonca_scenarios::{Scenario, World};
use lonca_store::{LOG_REF, POLICY_REF, Store, oid};

/// Entry 2 is the lease, 3 the proposal, 4 the approval and 5 the integration.
const STORY: &str = r#"
agents = ["a"]
files."x.rs" = "fn f() { one() }\n"
step = [
  { after = "1s", name = "x", who = "a", op = "change.propose", replace."x.rs" = ["one", "two"] },
  { who = "ayse", op = "approve", request = "x" },
  { who = "daemon", op = "change.integrate" },
]"#;

struct Fixture {
    world: World,
    store: Store,
    records: Vec<Record>,
}

impl Fixture {
    fn new() -> Self {
        let scenario = Scenario::parse(STORY).unwrap();
        let mut world = scenario.set_up().unwrap();
        for step in &scenario.steps {
            world.perform(step).unwrap();
        }
        let store = Store::open(&world.store_path()).unwrap();
        let head = store.log_head().unwrap();
        let records =
            store.records_from(head, Seq::default()).unwrap().map(Result::unwrap).collect();
        Self { world, store, records }
    }

    fn replace_log(&self, records: &[Record]) {
        let commit = self.store.write_log_commit(None, records).unwrap();
        self.store.git().reference(LOG_REF, oid(commit), true, "").unwrap();
    }

    /// Edits the entries, then numbers, chains and signs them again with the real key.
    fn forge(&self, edit: impl FnOnce(&mut Vec<Entry>)) {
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
        self.replace_log(&(0..).zip(entries).map(sign).collect::<Vec<_>>());
    }

    fn findings(&self, expected: Expectations) -> String {
        let findings = verify(&self.world.store_path(), expected).unwrap().findings;
        findings.iter().map(|finding| format!("{finding}\n")).collect()
    }

    #[track_caller]
    fn finds(&self, expected: &str) {
        let findings = self.findings(Expectations::default());
        assert!(findings.starts_with(expected), "{findings}");
    }
}

#[test]
fn the_program_passes_a_mirror_and_fails_a_forgery() {
    let it = Fixture::new();
    let mirror = it.world.home().root().join("mirror");
    let clone = Command::new("git")
        .args(["clone", "--quiet", "--mirror", "--no-local"])
        .arg(it.world.store_path())
        .arg(&mirror)
        .status();
    assert!(clone.unwrap().success());
    let audit = |path: &std::path::Path| {
        let output = Command::new(env!("CARGO_BIN_EXE_lonca-audit"))
            .arg("verify")
            .arg(path)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(
        audit(&mirror),
        (0, format!("operations: 6\nhead:       {}\nok\n", it.records[5].hash()))
    );
    assert_eq!(audit(&mirror.join("nowhere")).0, 4);

    it.forge(|entries| entries[3].decision.outcome = Outcome::Deny);
    let (exit, text) = audit(&it.world.store_path());
    assert!(exit == 1 && text.contains("\nentry 3: ") && text.ends_with("FAILED\n"), "{text}");
}

#[test]
fn a_dropped_repeated_or_moved_entry() {
    let it = Fixture::new();
    for (order, finding) in [
        (&[0, 1, 3][..], "entry 2: its number is 3"),
        (&[0, 1, 1], "entry 2: its number is 1"),
        (&[0, 2, 1], "entry 1: its number is 2"),
    ] {
        it.replace_log(&order.iter().map(|index| it.records[*index].clone()).collect::<Vec<_>>());
        it.finds(finding);
    }
}

#[test]
fn an_entry_signed_by_another_key() {
    let it = Fixture::new();
    let forged =
        Record::sign(it.records[1].entry().clone(), &KeyFile::from_seed(&[1; 32]).daemon_signer());
    it.replace_log(&[it.records[0].clone(), forged]);
    it.finds("entry 1: its signature is not the daemon's");
}

#[test]
fn an_edited_entry() {
    let it = Fixture::new();
    let lines = format!(
        "{}\n{}\n",
        it.records[0].spelling().line,
        it.records[1].spelling().line.replace("7200000", "9200000")
    );
    let tree = it.store.write_texts([("op.json".to_owned(), lines.as_str())]).unwrap();
    let commit = it.store.write_commit(tree, None, "lonca", Millis::default(), "").unwrap();
    it.store.git().reference(LOG_REF, oid(commit), true, "").unwrap();
    it.finds("entry 1: the record's hash is");
}

#[test]
fn forgeries_under_the_real_key() {
    type Forgery = fn(&mut Vec<Entry>);
    let forgeries: [(Forgery, &str); 8] = [
        (|entries| entries[3].time_ms = entries[0].time_ms, "entry 3: its time"),
        (
            |entries| entries[3].decision = entries[2].decision.clone(),
            "entry 3: the log says `allow`, but the rules say `escalate unobserved_session, approvals=1`",
        ),
        (
            |entries| {
                let Some(Facts::Proposal(facts)) = &mut entries[3].facts else { panic!() };
                facts.delta.lines_added = 0;
            },
            "entry 3: the log has facts.delta.lines_added = 0, but the objects give 1",
        ),
        (
            |entries| {
                let Op::ChangePropose(proposal) = entries[3].op.clone() else { panic!() };
                let Some(Facts::Integration(facts)) = &mut entries[5].facts else { panic!() };
                let Merge::Clean { tree, .. } = &mut facts.merges[0] else { panic!() };
                *tree = proposal.base;
            },
            "entry 5: the log has facts.merges[0].tree",
        ),
        (
            |entries| entries[4] = Entry { request: None, ..entries[2].clone() },
            "entry 5: the log says `allow`, but the rules say `deny not_queued:3`",
        ),
        (
            |entries| entries[4].human = entries[1].human.clone(),
            "entry 4: the log says `allow released`, but the rules say `deny bad_signature`",
        ),
        (
            |entries| entries[2] = Entry { request: None, ..entries[1].clone() },
            "entry 2: the log says `allow`, but the rules say `deny signature_reused`",
        ),
        (
            |entries| entries[3].request = entries[2].request.clone(),
            "entry 3: it repeats the request",
        ),
    ];
    let it = Fixture::new();
    for (forgery, finding) in forgeries {
        it.forge(forgery);
        it.finds(finding);
    }
}

#[test]
fn a_ref_may_lag_the_last_commit_but_may_not_be_ahead_or_elsewhere() {
    let it = Fixture::new();
    let git = it.store.git();
    let [start, landed, earlier_log, log] = ["main^", "main", &format!("{LOG_REF}^"), LOG_REF]
        .map(|name| git.revparse_single(name).unwrap().id());
    let set = |name, id| drop(git.reference(name, id, true, "").unwrap());

    set("refs/heads/main", start);
    assert_eq!(it.findings(Expectations::default()), "");
    set("refs/heads/main", landed);
    set(LOG_REF, earlier_log);
    it.finds(&format!("refs/heads/main is at {landed}, but the log puts it at {start}"));

    set(LOG_REF, log);
    set(POLICY_REF, start);
    it.finds("refs/lonca/policy is at");
    git.find_reference("refs/lonca/proposals/3").unwrap().delete().unwrap();
    it.finds("entry 3: refs/lonca/proposals/3 is missing");
}

#[test]
fn a_known_root_and_head_catch_another_log_and_a_cut_one() {
    let it = Fixture::new();
    let (root, extends) = (Some(it.records[0].hash()), Some(it.records[4].hash()));
    assert_eq!(it.findings(Expectations { root, extends, ..Expectations::default() }), "");
    assert!(
        it.findings(Expectations { root: extends, extends, ..Expectations::default() })
            .contains("this is another log")
    );
    it.replace_log(&it.records[..3]);
    assert!(
        it.findings(Expectations { root, extends, ..Expectations::default() })
            .contains("cut or forked")
    );
}
