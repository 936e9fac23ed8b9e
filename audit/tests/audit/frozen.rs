//! The logs of `spec/logs/`, which every later Lonca must verify and open.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use lonca_audit::{Expectations, verify};
use lonca_core::{Action, Format, Name, Op, Outcome, Reason, Seq};
use lonca_daemon::{Daemon, Home, Options};
use lonca_scenarios::Scenario;
use lonca_store::Store;

use crate::mirror;

/// A request that shows no credential gets no entry.
const UNLOGGED: &str =
    "bad_signature signature_expired signature_reused unknown_human unknown_session";

#[test]
fn the_logs_of_format_1_verify_and_open() {
    assert_eq!(words_that_frozen_logs_lack(Format::V1), UNLOGGED);
}

/// Nor does a worker that is not enrolled, or an upgrade that lacks signatures.
#[test]
fn the_logs_of_format_2_verify_and_open() {
    let lacking = words_that_frozen_logs_lack(Format::V2);
    let lacking = lacking.split(' ').filter(|word| !UNLOGGED.contains(word));
    assert_eq!(Vec::from_iter(lacking), ["signatures_missing", "unknown_worker"]);
}

fn words_that_frozen_logs_lack(format: Format) -> String {
    let frozen = format!("../spec/logs/format-{}", u64::from(format));
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join(frozen);
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path().join("home"), None).unwrap();
    let daemon = Daemon::start(home.clone(), Options { runs_queue: false, ..Options::default() });
    let (daemon, mut covered) = (daemon.unwrap(), BTreeSet::new());

    for line in fs::read_to_string(frozen.join("heads.txt")).unwrap().lines() {
        let (head, name) = line.split_once(' ').unwrap();
        let (head, name): (_, Name) = (head.parse().unwrap(), name.parse().unwrap());
        let path = home.store(&name);
        mirror(&frozen.join(format!("{name}.bundle")), &path);

        let report = verify(&path, Expectations { cross_check: true, ..Expectations::default() });
        let report = report.unwrap();
        assert!(report.findings.is_empty(), "{name}: {:?}", report.findings);
        assert_eq!(report.head, head, "{name}");
        assert_eq!(daemon.repo(&name).unwrap().state().head(), head, "{name}");

        let store = Store::open(&path).unwrap();
        for record in store.records_from(store.log_head().unwrap(), Seq::default()).unwrap() {
            let entry = record.unwrap().entry().clone();
            if entry.format != format {
                continue;
            }
            covered.extend((entry.decision.outcome != Outcome::Deny).then(|| entry.op.name()));
            covered.extend(entry.decision.reasons.iter().map(|it| it.code().to_owned()));
        }
    }

    let actions = Op::names().filter(|it| it.parse().is_ok_and(|it: Action| it.since() <= format));
    let codes = Reason::CODES.iter().filter(|code| Reason::code_since(code) <= Some(format));
    let mut lacking: BTreeSet<_> = actions.chain(codes.map(|it| it.to_string())).collect();
    lacking.retain(|it| !covered.contains(it));
    Vec::from_iter(lacking).join(" ")
}

#[test]
#[ignore = "needs the auditor of the first release; `cli/tests/real released` builds it"]
fn the_released_auditor_accepts_the_format_1_logs_that_are_written_today() {
    let auditor = Path::new(&std::env::var("LONCA_TEST_TOOLS").unwrap()).join("bin/lonca-audit");
    let mut logs = 0;
    for file in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scenarios/corpus")).unwrap()
    {
        let (name, path) = file.map(|it| (it.file_name(), it.path())).unwrap();
        if !name.to_string_lossy().starts_with("format-") {
            let scenario = Scenario::parse(&fs::read_to_string(path).unwrap()).unwrap();
            let world = scenario.run_at(Format::V1).unwrap();
            let output = Command::new(&auditor)
                .args(["verify", "--cross-check"])
                .arg(world.store_path())
                .output()
                .unwrap();
            assert!(output.status.success(), "{name:?}: {output:?}");
            logs += 1;
        }
    }
    assert!(logs > 50);
}
