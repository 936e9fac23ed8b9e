//! What the auditor finds, also when the forger has the daemon's key.

use lonca_audit::Expectations;
use lonca_core::{Action, Actor, Entry, Facts, Format, Merge, Op, Reason, Record};
use lonca_daemon::KeyFile;
use lonca_store::{LOG_REF, POLICY_REF};

use crate::fixture::Fixture;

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
    let [first, second] = [0, 1].map(|seq| it.records[seq].spelling().line.as_str());
    it.replace_log_by_lines(&[first, &second.replace("7200000", "9200000")]);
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

#[test]
fn a_format_that_is_unknown() {
    let it = Fixture::new();
    let [first, second] = [0, 1].map(|seq| it.records[seq].spelling().line.as_str());
    let latest = u64::from(Format::LATEST);
    for format in [0, latest + 1] {
        let other =
            second.replace(&format!(r#""format":{latest}"#), &format!(r#""format":{format}"#));
        it.replace_log_by_lines(&[first, &other]);
        it.finds(&format!("entry 1: the entry has format {format}"));
    }
}

#[test]
fn a_format_that_falls_or_rises_by_itself_or_borrows_from_another() {
    // Entry 1 starts the session, 2 is the upgrade, 3 the lease and 4 the proposal.
    let it = Fixture::of(
        r#"
        agents = ["a"]
        step = [{ who = "ayse", op = "format.upgrade" }, { who = "a", op = "change.propose", write = { x = "x" } }]"#,
    );
    type Forgery = fn(&mut Vec<Entry>);
    let forgeries: [(Forgery, &str); 5] = [
        (|entries| entries[3].format = Format::V1, "entry 3: its format is older"),
        (|entries| entries[1].format = Format::V2, "entry 1: its format is newer"),
        (
            |entries| entries[2].format = Format::V1,
            "entry 2: the entry has format 1, and uses a word of format 2",
        ),
        (
            |entries| entries[1].decision.reasons.push(Reason::OpNotGranted(Action::FormatUpgrade)),
            "entry 1: the entry has format 1, and uses a word of format 2",
        ),
        (
            |entries| {
                let Some(Facts::Proposal(facts)) = &mut entries[4].facts else { panic!() };
                facts.engine = 1;
            },
            "entry 4: its facts are of engine 1",
        ),
    ];
    for (forgery, finding) in forgeries {
        it.forge(forgery);
        it.finds(finding);
    }
}

/// A later parser could be stricter than the one that accepted the policy.
#[test]
fn a_stored_policy_that_does_not_parse_stops_the_daemon_from_opening_the_store() {
    let mut it = Fixture::new();
    let records = it.forged(|entries| {
        let Op::RepoInit(genesis) = &mut entries[0].op else { panic!() };
        genesis.files.policy = "permit(".to_owned();
    });
    let (name, log) = (it.world.name().clone(), it.store.write_log_commit(None, &records).unwrap());
    it.world
        .restart_after(|home| {
            it.store
                .git()
                .reference(lonca_store::LOG_REF, lonca_store::oid(log), true, "")
                .unwrap();
            // With these, the daemon would go back to the log that it wrote.
            for file in [home.snapshot(&name), home.anchor(&name)] {
                lonca_daemon::files::remove(&file).unwrap();
            }
        })
        .unwrap();
    let error = it.world.state().unwrap_err().to_string();
    assert!(error.contains("the policy that entry 0 set does not parse"), "{error}");
    assert_eq!(it.store.log_head().unwrap(), log);
}

#[test]
fn an_integration_without_evidence() {
    let it = Fixture::of(
        r#"
        config = "verification.test = 'true'"
        step = [
          { name = "x", who = "ayse", op = "change.propose", write = { x = "x" } },
          { who = "daemon", op = "change.integrate", changes = ["x"], evidence = [
            { check = "test", command = "true", exit = 0, sandbox = "bubblewrap" },
          ] },
        ]"#,
    );
    assert_eq!(it.findings(Expectations::default()), "");
    it.forge(|entries| entries[2].evidence.clear());
    it.finds("entry 2: the log says `allow`, but the rules say `deny evidence_missing:test`");
}

#[test]
fn a_key_switch_that_nobody_authorised() {
    let (it, thief) = (Fixture::new(), KeyFile::from_seed(&[1; 32]).daemon_signer());
    let rotate = Op::DaemonRotate { key: thief.public() };

    it.forge(|entries| entries[1].op = rotate.clone());
    it.finds("entry 1: the log says `allow`, but the rules say `deny bad_signature`");
    it.forge(|entries| {
        entries[1] = Entry { actor: Actor::Daemon, op: rotate, human: None, ..entries[1].clone() };
    });
    it.finds("entry 1: the log says `allow`, but the rules say `deny ");

    // A recovery is signed by the key that it brings, so this takes no key of the daemon's at all.
    let op = Op::DaemonRecover { key: thief.public() };
    let recovery = Record::sign(Entry { op, ..it.records[1].entry().clone() }, &thief);
    it.replace_log(&[it.records[0].clone(), recovery]);
    it.finds("entry 1: the log says `allow`, but the rules say `deny bad_signature`");
}

#[test]
fn a_missing_object() {
    let it = Fixture::new();
    let blob = it.store.git().revparse_single("refs/lonca/proposals/3:x.rs").unwrap().id();
    let (folder, file) = (&blob.to_string()[..2], &blob.to_string()[2..]);
    std::fs::remove_file(it.world.store_path().join("objects").join(folder).join(file)).unwrap();
    let findings = it.findings(Expectations::default());
    assert!(findings.starts_with("entry 3: ") && findings.contains(file), "{findings}");
}

#[test]
fn a_missing_object_that_the_replay_could_make_anew() {
    let story = r#"
        files."x.rs" = "fn f() { 1 }\nfn g() { 2 }\n"
        step = [
          { who = "ayse", op = "change.propose", replace."x.rs" = ["1", "one"] },
          { who = "ayse", op = "change.propose", replace."x.rs" = ["2", "two"] },
          { who = "daemon", op = "change.integrate" },
        ]"#;
    for merged in ["main:x.rs", "main^{tree}", "main~"] {
        let it = Fixture::of(story);
        let id = it.store.git().revparse_single(merged).unwrap().id().to_string();
        let objects = it.world.store_path().join("objects");
        std::fs::remove_file(objects.join(&id[..2]).join(&id[2..])).unwrap();
        let findings = it.findings(Expectations::default());
        assert!(findings.starts_with("entry 3: ") && findings.contains(&id), "{findings}");
    }
}
