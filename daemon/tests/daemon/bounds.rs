//! The limits of `docs/limits.md` that need a clock which stands still or a long log, each tried at its
//! figure and one past it. `cli/tests/cli/limits.rs` has the rest.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use lonca_core::{Millis, Seq};
use lonca_daemon::ErrorKind;
use lonca_daemon::limits::{EXPLANATIONS_A_MINUTE_MAX, FORWARDS_MAX, REQUESTS_A_MINUTE_MAX};
use lonca_daemon::protocol::{Explain, Method};
use lonca_daemon::sandbox::{PortForwards, SandboxSpec, Toolchains};
use lonca_scenarios::World;

use crate::{enter, lease_request, perform, world};

const FAMILY: &str = r#"
    agents = ["a", "b"]
    step = [{ who = "a", op = "cap.attenuate", session = "child" }]"#;

/// A parent and its child may make `limit` calls together in each minute, and another family as many.
fn is_counted<M: Method>(world: &World, limit: u32, call: impl Fn(&str) -> M) {
    let [(mut parent, own), (mut child, its)] =
        ["a", "child"].map(|it| (enter(world, it), call(it)));
    world.clock().advance(Millis::minutes(1));
    (1..limit).for_each(|_| drop(parent.call(&own).unwrap()));
    child.call(&its).unwrap();
    assert_eq!(child.call(&its).err().unwrap().kind, ErrorKind::Busy);
    enter(world, "b").call(&call("b")).unwrap();
    world.clock().advance(Millis::minutes(1));
    parent.call(&own).unwrap();
}

#[test]
fn explanations_in_a_minute() {
    let world = world(FAMILY);
    is_counted(&world, EXPLANATIONS_A_MINUTE_MAX, |_| Explain {
        repo: world.name().clone(),
        seq: Seq::new(0),
    });
}

#[test]
#[ignore = "it takes a minute; cli/tests/real limits runs it"]
fn requests_in_a_minute() {
    let world = world(FAMILY);
    is_counted(&world, REQUESTS_A_MINUTE_MAX, |agent| {
        lease_request(&world, agent, &format!("{agent}#f"))
    });
}

#[test]
fn connections_through_a_sandboxs_port_past_the_limit_wait_for_their_turn() {
    let (mut forwards, served) = (PortForwards::new().unwrap(), Arc::new(AtomicUsize::new(0)));
    let (count, (report, reports)) = (Arc::clone(&served), mpsc::channel());
    let serve = move |mut client: UnixStream| {
        report.send(count.fetch_add(1, Ordering::SeqCst) + 1).unwrap();
        let read = client.read(&mut [0]);
        count.fetch_sub(1, Ordering::SeqCst);
        read.map(drop)
    };
    forwards.port(80, serve).unwrap();
    // The folder that a sandbox would be shown.
    let mut spec = SandboxSpec::new(&Toolchains::default(), "/".as_ref());
    forwards.fit(&mut spec, "/".as_ref());
    let command = spec.command("/".as_ref(), &[]);
    let folder = command.get_args().find(|it| it.to_string_lossy().starts_with("/tmp/lonca-"));
    let socket = std::path::Path::new(folder.unwrap()).join("80");
    let mut clients =
        Vec::from_iter((0..=FORWARDS_MAX).map(|_| UnixStream::connect(&socket).unwrap()));

    assert_eq!(reports.iter().take(FORWARDS_MAX).max(), Some(FORWARDS_MAX));
    assert!(reports.recv_timeout(Duration::from_millis(200)).is_err());
    clients[0].write_all(b"!").unwrap();
    assert_eq!(reports.recv().unwrap(), FORWARDS_MAX);
}

/// Performs `step` for each number up to `limit`, and returns the reasons of one more.
fn one_past(world: &mut World, limit: usize, step: impl Fn(usize) -> String) -> Vec<String> {
    for number in 0..limit {
        let reasons = perform(world, &step(number));
        assert!(!reasons.iter().any(|it| it.starts_with("too_many")), "{number}: {reasons:?}");
    }
    perform(world, &step(limit))
}

#[test]
fn running_sessions_of_a_family() {
    let mut world = world("agents = ['a']");
    let child = |number| format!("who = 'a', op = 'cap.attenuate', session = 'c{number}'");
    assert_eq!(one_past(&mut world, 63, child), ["too_many_sessions"]);
    world.audit().unwrap();
}

#[test]
#[ignore = "it takes a minute; cli/tests/real limits runs it"]
fn children_of_a_family_in_all() {
    let mut world = world("agents = ['a']");
    for number in 0..1000 {
        assert_eq!(
            perform(&mut world, &format!("who = 'a', op = 'cap.attenuate', session = 'c{number}'")),
            [""; 0]
        );
        perform(&mut world, &format!("who = 'c{number}', op = 'session.end'"));
    }
    assert_eq!(
        perform(&mut world, "who = 'a', op = 'cap.attenuate', session = 'last'"),
        ["too_many_sessions"]
    );
    world.audit().unwrap();
}

#[test]
fn suggestions_of_a_workspace() {
    let mut world = world("agents = ['a', 'b']");
    let suggestion =
        |agent| format!("who = '{agent}', op = 'task.suggest', task = {{}}, name = 'idea'");
    perform(&mut world, &suggestion("b"));
    assert_eq!(one_past(&mut world, 20, |_| suggestion("a")), ["too_many_tasks"]);
    world.audit().unwrap();
}

#[test]
fn tasks_that_are_unfinished_and_that_are_remembered() {
    let mut world = world("humans = ['ayse', 'bora']");
    let add =
        |who, count| format!("who = '{who}', op = 'task.add', tasks = [{}]", "{},".repeat(count));
    assert_eq!(
        one_past(&mut world, 2, |number| add("bora", [999, 1, 1][number])),
        ["too_many_tasks"]
    );
    // That calls all of them off.
    perform(&mut world, "who = 'ayse', op = 'human.revoke', human = 'bora'");
    perform(&mut world, &format!("{}, name = 't'", add("ayse", 1)));
    assert_eq!(world.state().unwrap().tasks().len(), 1001);
    perform(&mut world, "who = 'ayse', op = 'task.cancel', task = 't'");
    perform(&mut world, &add("ayse", 1));
    assert_eq!(world.state().unwrap().tasks().len(), 1001);
    world.audit().unwrap();
}

#[test]
fn enrolled_workers() {
    let mut world = world("");
    let oldest = |world: &World| world.state().unwrap().workers().keys().next().copied();
    one_past(&mut world, 99, |number| {
        format!("who = 'ayse', op = 'worker.enroll', worker = 'w{number}'")
    });
    assert_eq!(oldest(&world), Some(Seq::new(1)));
    perform(&mut world, "who = 'ayse', op = 'worker.enroll', worker = 'last'");
    assert_eq!(oldest(&world), Some(Seq::new(2)));
    world.audit().unwrap();
}

#[test]
fn reasons_of_one_code() {
    let mut world = world("agents = ['a']");
    for (count, last) in [(20, "not_held:a#s29"), (21, "omitted=1")] {
        let symbols = Vec::from_iter((10..10 + count).map(|number| format!("a#s{number}")));
        let reasons =
            perform(&mut world, &format!("who = 'a', op = 'lease.release', symbols = {symbols:?}"));
        assert_eq!((reasons.len(), reasons.last().unwrap().as_str()), (count, last));
    }
}
