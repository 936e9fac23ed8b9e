//! Who may call what, and whose objects get into a store.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use lonca_core::{Line, ObjectId, Op, Outcome, Proposal, Work};
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::protocol::{
    Bytes, GetBackup, GetSessionStatus, PutLfs, PutObjects, Receipt, Restore,
};
use lonca_daemon::{Error, ErrorKind};
use lonca_scenarios::{World, pack};
use lonca_store::{File, LOG_REF, Mode, Store};
use serde_json::{Value, json};

use crate::{connect, enter, perform, world};

/// Proposes a new file without a lease. Returns the answer, and whether the store has the file.
fn propose(
    world: &World,
    client: &mut Client,
    agent: &str,
    content: &[u8],
) -> (Result<Receipt, Error>, bool) {
    let (store, base) = (world.scratch_store().unwrap(), world.state().unwrap().trunk());
    let (old, id) = (store.tree_of(base).unwrap(), store.write_blob(content).unwrap());
    let file = ("new".parse().unwrap(), Some(File { mode: Mode::Plain, id }));
    let (tree, _) = store.write_tree(Some(old), [file]).unwrap();
    let proposal = Proposal::new(
        Work { base, tree },
        store.delta(old, tree).unwrap().claim(),
        Line::default(),
    );
    let request = client.request(
        world.name(),
        &world.identity(&agent.parse().unwrap()),
        Op::ChangePropose(proposal),
    );
    let answer =
        client.upload(&*pack(&store, tree).unwrap()).and_then(|()| client.call(&request.unwrap()));
    (answer, has(world, id))
}

fn has(world: &World, id: ObjectId) -> bool {
    world.scratch_store().unwrap().has(id).unwrap()
}

#[test]
fn a_session_may_call_exactly_what_the_manual_says() {
    let world = world("agents = ['a']");
    let page = include_str!("../../../docs/protocol.md");
    let rows = page
        .split("## Methods")
        .nth(1)
        .unwrap()
        .split("\n\nAn **upgrade**")
        .next()
        .unwrap()
        .lines();
    let rows: Vec<Vec<&str>> = rows
        .filter(|it| it.starts_with("| `"))
        .map(|it| it.split('|').map(str::trim).collect())
        .collect();
    for row in &rows {
        // Some refusals end the connection.
        let stream = enter(&world, "a").into_stream();
        let mut answers = BufReader::new(&stream).lines();
        let (method, who) = (row[1].trim_matches('`'), row[2]);
        writeln!(&stream, "{}", json!({ "id": 1, "method": method, "params": { "repo": 1 } }))
            .unwrap();
        let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
        assert_ne!(answer["error"]["code"], -32601, "{method}");
        assert_eq!(answer["error"]["code"] == 6, !who.contains("session"), "{method}: {answer}");
    }
    let table = include_str!("../../src/service/methods.rs");
    assert_eq!(rows.len(), table.matches(" |it, ").count(), "a method is not in the manual");
}

#[test]
fn a_sessions_status_has_nothing_of_the_others() {
    let mut world = world("agents = ['a', 'b']");
    for (who, own, other) in [("a", "x#f", "z#f"), ("b", "y#f", "x#f")] {
        perform(&mut world, &format!("who = '{who}', op = 'lease.acquire', symbols = ['{own}']"));
        perform(
            &mut world,
            &format!("who = '{who}', op = 'lease.interest', symbols = ['{other}']"),
        );
    }
    let Identity::Agent { session, .. } = world.identity(&"b".parse().unwrap()) else { panic!() };
    let call = GetSessionStatus { repo: world.name().clone(), session };
    let status = enter(&world, "b").call(&call).unwrap();
    assert_eq!(Vec::from_iter(status.sessions.into_keys()), [session]);
    assert_eq!(Vec::from_iter(status.leases.into_keys()), ["y#f".parse().unwrap()]);
    assert_eq!(Vec::from_iter(status.interests.iter().map(|it| it.session)), [session]);
}

#[test]
fn a_session_that_may_not_work_stores_nothing_and_gets_no_entry() {
    for (reason, step) in [
        ("session_revoked", r#"who = "ayse", op = "cap.revoke", session = "a""#),
        ("session_ended", r#"who = "a", op = "session.end""#),
        ("session_expired", r#"who = "ayse", op = "bridge.push", after = "3h""#),
        ("frozen", r#"who = "ayse", op = "freeze""#),
    ] {
        let mut world = world("agents = ['a']");
        let mut in_the_middle = enter(&world, "a");
        in_the_middle.call(&PutObjects { data: Bytes(b"large".to_vec()) }).unwrap();
        perform(&mut world, step);
        let entries = world.state().unwrap().next_seq();

        let mut refusals =
            vec![in_the_middle.call(&PutLfs { repo: world.name().clone() }).unwrap_err()];
        for mut client in [connect(&world), enter(&world, "a")] {
            let (answer, is_stored) = propose(&world, &mut client, "a", b"secret");
            assert!(!is_stored, "{reason}");
            refusals.push(answer.unwrap_err());
        }
        for Error { kind, message } in refusals {
            assert!(kind == ErrorKind::Refused && message.starts_with(reason), "{message}");
        }
        assert_eq!(world.state().unwrap().next_seq(), entries);
        assert!(!world.store_path().join("lfs").exists());
    }
}

#[test]
fn a_family_shares_a_quota_that_denials_count_against_and_a_restart_keeps() {
    let mut world = world(
        r#"
        agents = ["a", "b"]
        config = "sessions.quota_mb = 1"
        step = [{ who = "a", op = "cap.attenuate", session = "child" }]"#,
    );
    let denied = |world: &World, agent, content: &[u8]| {
        let (answer, is_stored) = propose(world, &mut connect(world), agent, content);
        assert_eq!(answer.is_ok(), is_stored);
        answer.map(|it| assert_eq!(it.decision.outcome, Outcome::Deny))
    };
    // Each proposal also brings a tree of 31 bytes.
    let (first, rest) = (vec![1; 600_000 - 31], vec![2; 400_000 - 31]);
    denied(&world, "a", &first).unwrap();
    world.restart().unwrap();
    let Error { kind, message } = denied(&world, "child", &[&rest[..], b"!"].concat()).unwrap_err();
    assert!(kind == ErrorKind::Invalid && message.contains("quota of 1 MB"), "{message}");
    denied(&world, "child", &rest).unwrap();

    let mut client = enter(&world, "a");
    client.upload(&b"large"[..]).unwrap();
    assert_eq!(
        client.call(&PutLfs { repo: world.name().clone() }).unwrap_err().kind,
        ErrorKind::Invalid
    );
    // What the store has costs nothing, and other families have quotas of their own.
    denied(&world, "a", &first).unwrap();
    denied(&world, "b", &vec![3; 900_000]).unwrap();
    perform(&mut world, r#"who = "ayse", op = "session.start", agent = "heir", resumes = "a""#);
    denied(&world, "heir", &vec![4; 900_000]).unwrap();
    world.audit().unwrap();
}

fn restore(world: &World, bundle: &[u8]) -> Result<u64, Error> {
    let mut client = connect(world);
    client.upload(bundle)?;
    Ok(client.call(&Restore { repo: world.name().clone() })?.get())
}

fn backup(world: &World) -> Vec<u8> {
    let mut bundle = Vec::new();
    connect(world)
        .stream(&GetBackup { repo: world.name().clone() }, |chunk| {
            bundle.write_all(&chunk.0).map_err(|it| ErrorKind::Failed.error(it))
        })
        .unwrap();
    bundle
}

#[test]
fn a_restore_takes_no_bundle_that_lacks_what_the_store_has() {
    let mut world = world(
        r#"
        agents = ["a"]
        step = [{ name = "x", who = "a", op = "change.propose", write.x = "x", outcome = "escalate" }]"#,
    );
    let older = backup(&world);
    perform(&mut world, r#"who = "ayse", op = "reject", request = "x""#);
    let bundle_of = |refs: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", world.store_path()).args(["bundle", "create", "-q", "-"]).args(refs);
        git.output().unwrap().stdout
    };
    let refusal = restore(&world, &bundle_of(&[LOG_REF, "refs/heads/main"])).unwrap_err().message;
    assert!(refusal.contains("lacks refs/lonca/proposals/3"), "{refusal}");
    let refusal =
        restore(&world, &bundle_of(&[LOG_REF, "refs/lonca/proposals/3"])).unwrap_err().message;
    assert!(refusal.contains("not whole"), "{refusal}");

    assert_eq!(restore(&world, &backup(&world)).unwrap(), 5);

    // What has been redacted is not missed.
    perform(&mut world, r#"who = "ayse", op = "redact", entry = "x""#);
    assert_eq!(restore(&world, &backup(&world)).unwrap(), 6);
    world.audit().unwrap();

    // It does not help to move the log's ref back first.
    let store = Store::open(&world.store_path()).unwrap();
    world.repo().unwrap();
    let earlier = store.git().revparse_single(&format!("{LOG_REF}~2")).unwrap().id();
    store.git().reference(LOG_REF, earlier, true, "").unwrap();
    assert_eq!(restore(&world, &older).unwrap_err().kind, ErrorKind::Taken);
}
