//! What a start makes of whatever was left on the disk.

use std::fs;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use lonca_core::{ObjectId, Op, Outcome, Seq};
use lonca_daemon::protocol::GetNextKey;
use lonca_daemon::{ErrorKind, Faults, Point};
use lonca_scenarios::{Act, Scenario, Step, World};
use lonca_store::{LOG_REF, POLICY_REF, Store, oid};

use crate::{connect, lease_request, world};

const TRUNK: &str = "refs/heads/main";

fn after_a_landing() -> (World, Store) {
    let world = world(
        r#"
        agents = ["a"]
        step = [
          { who = "ayse", op = "policy.update", config = "" },
          { who = "ayse", op = "change.propose", write = { a = "a" } },
          { who = "daemon", op = "change.integrate" },
        ]"#,
    );
    let store = Store::open(&world.store_path()).unwrap();
    (world, store)
}

fn set(store: &Store, name: &str, id: ObjectId) {
    store.git().reference(name, oid(id), true, "").unwrap();
}

fn parent(store: &Store, name: &str) -> ObjectId {
    lonca_store::object_id(store.git().revparse_single(&format!("{name}^")).unwrap().id())
}

#[test]
fn a_crash_between_append_and_apply_is_made_good() {
    let (mut world, store) = after_a_landing();
    let refs =
        || [TRUNK, POLICY_REF, "refs/lonca/proposals/5"].map(|name| store.read_ref(name).unwrap());
    let (before, path) = (refs(), world.store_path());
    let crash = |home: &lonca_daemon::Home| {
        set(&store, TRUNK, parent(&store, TRUNK));
        fs::remove_file(home.snapshot(&"scenario".parse().unwrap())).unwrap();
        set(&store, "refs/lonca/proposals/5", parent(&store, LOG_REF));
        for lock in [TRUNK, LOG_REF, "packed-refs"] {
            fs::write(path.join(format!("{lock}.lock")), "").unwrap();
        }
        drop(UnixListener::bind(home.socket()).unwrap());
    };
    world.restart_after(crash).unwrap();

    assert_eq!(connect(&world).call(&lease_request(&world, "a", "a#b")).unwrap().seq.get(), 5);
    assert_eq!(refs(), before);
    world.audit().unwrap();
}

#[test]
fn a_failed_write_is_not_answered_and_leaves_no_trace() {
    let world = world(r#"agents = ["a", "b"]"#);
    let lock = world.store_path().join(format!("{LOG_REF}.lock"));
    fs::write(&lock, "").unwrap();
    let failure = connect(&world).call(&lease_request(&world, "a", "a.rs#f")).unwrap_err();
    assert_eq!(failure.kind, ErrorKind::Failed);

    fs::remove_file(lock).unwrap();
    let receipt = connect(&world).call(&lease_request(&world, "b", "a.rs#f")).unwrap();
    assert_eq!((receipt.seq.get(), receipt.decision.outcome), (3, Outcome::Allow));
    world.audit().unwrap();
}

#[test]
fn a_start_reads_the_snapshot_and_not_the_log_before_it() {
    let (mut world, store) = after_a_landing();
    let (state, snapshot) = (world.state().unwrap(), world.home().snapshot(world.name()));
    let old =
        store.git().revparse_single(&format!("{LOG_REF}~2:op.json")).unwrap().id().to_string();
    fs::remove_file(world.store_path().join("objects").join(&old[..2]).join(&old[2..])).unwrap();

    world.restart().unwrap();
    assert_eq!(world.state().unwrap(), state);
    world.restart_after(|_| fs::remove_file(snapshot).unwrap()).unwrap();
    assert!(world.state().is_err());
}

#[test]
fn a_snapshot_that_is_old_damaged_or_gone_changes_nothing() {
    let (mut world, _) = after_a_landing();
    let snapshot = world.home().snapshot(world.name());
    world.restart().unwrap();
    let old = fs::read(&snapshot).unwrap();
    connect(&world).call(&lease_request(&world, "a", "a.rs#f")).unwrap();
    let state = world.state().unwrap();

    let mut edited = old.clone();
    edited[200] ^= 1;
    for bytes in [&old[..], &edited, &old[..old.len() / 2], b""] {
        world.restart_after(|_| fs::write(&snapshot, bytes).unwrap()).unwrap();
        assert_eq!(world.state().unwrap(), state);
    }
}

fn last_entry(world: &World) -> (String, Vec<String>) {
    let store = Store::open(&world.store_path()).unwrap();
    let last = store.records(store.log_head().unwrap()).unwrap().remove(0).unwrap();
    (last.entry().op.name(), last.entry().decision.spelled_reasons())
}

#[test]
fn a_trunk_that_was_moved_while_no_daemon_ran_is_recorded_kept_and_restored() {
    for is_rewound in [false, true] {
        let (mut world, store) = after_a_landing();
        let (trunk, foreign) = (
            world.state().unwrap().trunk(),
            parent(&store, if is_rewound { TRUNK } else { LOG_REF }),
        );
        world.restart_after(|_| set(&store, TRUNK, foreign)).unwrap();
        assert_eq!(last_entry(&world), ("ref.unmediated".to_owned(), vec!["restored".to_owned()]));
        assert_eq!(
            [TRUNK, "refs/lonca/foreign/5"].map(|it| store.read_ref(it).unwrap()),
            [Some(trunk), Some(foreign)]
        );
        world.audit().unwrap();
    }
}

#[test]
fn a_trunk_that_is_moved_during_a_write_is_recorded_before_it_is_restored() {
    let store_to_move = Arc::new(Mutex::new(None::<Store>));
    let own = Arc::clone(&store_to_move);
    let faults = Faults::new(move |point| {
        if let Some(store) = own.lock().unwrap().take_if(|_| point == Point::Append) {
            set(&store, TRUNK, store.log_head().unwrap());
        }
        Ok(())
    });
    let scenario = r#"
        agents = ["a"]
        step = [{ who = "a", op = "lease.renew" }]"#;
    let world = Scenario::parse(scenario).unwrap().set_up_with(faults).unwrap();
    let open = || Store::open(&world.store_path()).unwrap();
    *store_to_move.lock().unwrap() = Some(open());
    for symbol in ["a.rs#f", "a.rs#g"] {
        connect(&world).call(&lease_request(&world, "a", symbol)).unwrap();
    }

    let operations = world.records().unwrap().into_iter().map(|it| it.entry().op.name());
    assert_eq!(operations.filter(|it| it == "ref.unmediated").count(), 1);
    assert_eq!(open().read_ref(TRUNK).unwrap(), Some(world.state().unwrap().trunk()));
    world.audit().unwrap();
}

#[test]
fn a_log_that_was_cut_removed_or_added_to_freezes_and_loses_nothing() {
    let meddlings: [fn(&Store); 3] = [
        |store| set(store, LOG_REF, parent(store, LOG_REF)),
        |store| store.git().find_reference(LOG_REF).unwrap().delete().unwrap(),
        |store| {
            let (head, junk) = (
                store.log_head().unwrap(),
                store.write_texts([("op.json".to_owned(), "{}\n")]).unwrap(),
            );
            set(
                store,
                LOG_REF,
                store.write_commit(junk, Some(head), "x", Default::default(), "x").unwrap(),
            );
        },
    ];
    for meddle in meddlings {
        let (mut world, store) = after_a_landing();
        world.restart_after(|_| meddle(&store)).unwrap();
        assert_eq!(last_entry(&world), ("ref.unmediated".to_owned(), vec!["frozen".to_owned()]));
        assert_eq!(world.state().unwrap().next_seq().get(), 6);
        world.audit().unwrap();
    }
}

#[test]
fn a_damaged_repository_does_not_stop_the_others() {
    let (mut world, _) = after_a_landing();
    world
        .restart_after(|home| fs::create_dir(home.store(&"broken".parse().unwrap())).unwrap())
        .unwrap();
    assert_eq!(
        connect(&world).call(&lease_request(&world, "a", "a#b")).unwrap().decision.outcome,
        Outcome::Allow
    );
}

#[test]
fn while_the_key_is_lost_an_agent_gets_nothing_signed_with_the_next() {
    let mut world = world("agents = ['a']");
    let name = world.name().clone();
    world.restart_after(|home| fs::remove_file(home.key(&name)).unwrap()).unwrap();
    let mut client = connect(&world);
    let key = client.call(&GetNextKey { repo: name.clone() }).unwrap();
    let agent = world.identity(&"a".parse().unwrap());
    let request = client.request(&name, &agent, Op::DaemonRecover { key }).unwrap();
    let refusal = client.call(&request).unwrap_err().to_string();
    assert!(refusal.contains("run `lonca daemon recover`"), "{refusal}");
    world.audit().unwrap();
}

#[test]
fn a_start_finishes_a_redaction_that_was_cut_short_at_any_step() {
    let scenario = r#"
        agents = ["a"]
        step = [{ name = "x", who = "a", op = "change.propose", write.x = "secret", without_leases = true }]"#;
    for (point, passes) in [(Point::Answer, 0), (Point::Purge, 0), (Point::Purge, 1)] {
        let (scenario, left) = (Scenario::parse(scenario).unwrap(), Arc::new(AtomicI32::new(-1)));
        let own = Arc::clone(&left);
        let faults = Faults::new(move |passed| {
            match passed == point && own.fetch_sub(1, Ordering::SeqCst) == 0 {
                true => Err(ErrorKind::Failed.error("cut short")),
                false => Ok(()),
            }
        });
        let mut world = scenario.set_up_with(faults).unwrap();
        world.perform(&scenario.steps[0]).unwrap();
        let secret = Store::in_memory().unwrap().write_blob(b"secret").unwrap();

        left.store(passes, Ordering::SeqCst);
        let redaction = Act::Redact { entry: "x".to_owned() };
        assert!(world.perform(&Step::new("ayse".parse().unwrap(), redaction)).is_err());
        assert!(world.scratch_store().unwrap().has(secret).unwrap());
        world.restart().unwrap();
        assert!(!world.scratch_store().unwrap().has(secret).unwrap(), "{point:?}");
        world.audit().unwrap();
    }
}

#[test]
fn the_records_from_an_entry_on_do_not_depend_on_what_commits_say() {
    let (_world, store) = after_a_landing();
    let head = store.log_head().unwrap();
    let [tree, parent] = [store.tree_of(head).unwrap(), parent(&store, LOG_REF)];
    let liar =
        store.write_commit(tree, Some(parent), "x", Default::default(), "Entries 0 to 4").unwrap();
    let records = store.records_from(liar, Seq::new(2)).unwrap();
    assert!(records.map(|it| it.unwrap().entry().seq.get()).eq(2..5));
}
