//! The logs of `spec/logs/`, which every later Lonca must verify and open.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lonca_audit::{Expectations, verify};
use lonca_core::{Name, Op, Outcome, Reason, Seq};
use lonca_daemon::{Daemon, Home, Options};
use lonca_store::Store;

use crate::mirror;

#[test]
fn the_logs_of_format_1_verify_and_open() {
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/logs/format-1");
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
            covered.extend((entry.decision.outcome != Outcome::Deny).then(|| entry.op.name()));
            covered.extend(entry.decision.reasons.iter().map(|it| it.code().to_owned()));
        }
    }

    // A request that shows no credential gets no entry.
    let unlogged = "bad_signature signature_expired signature_reused unknown_human unknown_session";
    let mut lacking: BTreeSet<_> =
        Op::names().chain(Reason::CODES.iter().map(|it| it.to_string())).collect();
    lacking.retain(|it| !covered.contains(it) && it != "unknown");
    assert_eq!(Vec::from_iter(lacking).join(" "), unlogged);
}
