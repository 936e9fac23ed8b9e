//! The auditor passes what is honest, and says what it could not know.

use std::path::Path;
use std::process::Command;

use lonca_audit::Expectations;
use lonca_core::Outcome;
use lonca_scenarios::Scenario;
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::mirror;

/// The exit status, stdout and stderr.
fn audit(store: &Path, flags: &[&str]) -> (i32, String, String) {
    let mut program = Command::new(env!("CARGO_BIN_EXE_lonca-audit"));
    let output = program.arg("verify").arg(store).args(flags).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), out, err)
}

#[test]
fn the_program_passes_a_mirror_and_fails_a_forgery() {
    let it = Fixture::new();
    let copy = it.world.home().root().join("mirror");
    mirror(&it.world.store_path(), &copy);
    let [root, head] = [0, 5].map(|seq| it.records[seq].hash().to_string());

    let (exit, text, notes) = audit(&copy, &[]);
    assert_eq!((exit, &text), (0, &format!("operations: 6\nhead:       {head}\nok\n")));
    assert!(notes.contains("without --root") && notes.contains("without --extends"), "{notes}");
    let pinned = audit(&copy, &["--root", &root, "--extends", &head, "--cross-check"]);
    assert_eq!(pinned, (0, text, String::new()));
    assert_eq!(audit(&copy.join("nowhere"), &[]).0, 4);

    it.forge(|entries| entries[3].decision.outcome = Outcome::Deny);
    let (exit, text, _) = audit(&it.world.store_path(), &[]);
    assert!(exit == 1 && text.contains("\nentry 3: ") && text.ends_with("FAILED\n"), "{text}");
    let report: Value =
        serde_json::from_str(&audit(&it.world.store_path(), &["--json"]).1).unwrap();
    assert_eq!([&report["ok"], &report["findings"][0]["seq"]], [&json!(false), &json!(3)]);
}

#[test]
fn a_store_passes_while_the_daemon_writes_and_packs() {
    let mut it = Fixture::new();
    let (repo, store) = (it.world.repo().unwrap(), it.world.store_path());
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            for round in 0..40 {
                let story = format!(
                    r#"step = [
                      {{ who = "ayse", op = "change.propose", write = {{ x = "{round}" }} }},
                      {{ who = "daemon", op = "change.integrate" }},
                    ]"#
                );
                for step in Scenario::parse(&story).unwrap().steps {
                    assert_eq!(it.world.perform(&step).unwrap().outcome, step.outcome);
                }
            }
        });
        let auditing = scope.spawn(move || {
            while !writing.is_finished() {
                let report = lonca_audit::verify(&store, Expectations::default()).unwrap();
                assert!(report.findings.is_empty(), "{:?}", report.findings);
            }
        });
        while !auditing.is_finished() {
            repo.pack().unwrap();
        }
    });
    assert_eq!(it.findings(Expectations::default()), "");
}
