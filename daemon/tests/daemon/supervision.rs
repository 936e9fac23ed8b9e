//! A daemon with all its threads, in which something panics or takes long.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use lonca_core::{Name, Op, Reason, Stage, State};
use lonca_daemon::client::Client;
use lonca_daemon::protocol::GetStatus;
use lonca_daemon::{Clock, Daemon, ErrorKind, Faults, Home, Options, Point, SystemClock};
use lonca_scenarios::World;

use crate::{lease_request, world};

/// A daemon as users have it, on a copy of the world's home that has a repository for each name.
fn daemon_after(world: &World, names: &[&str], options: Options) -> (Daemon, Home) {
    let home = Home::new(world.home().root().with_file_name("copy"), None).unwrap();
    for name in names.iter().map(|it| it.parse::<Name>().unwrap()) {
        for (from, to) in [
            (world.store_path(), home.store(&name)),
            (world.home().key(world.name()), home.key(&name)),
        ] {
            std::fs::create_dir_all(to.parent().unwrap()).unwrap();
            assert!(
                std::process::Command::new("cp")
                    .arg("-r")
                    .args([from, to])
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    (Daemon::start(home.clone(), options).unwrap(), home)
}

/// Panics the first `times` that `point` is passed. The count is of how many are left.
fn panicking(point: Point, times: usize) -> (Options, Arc<AtomicUsize>) {
    let left = Arc::new(AtomicUsize::new(times));
    let own = Arc::clone(&left);
    let faults = Faults::new(move |passed| {
        let take_one =
            || own.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |it| it.checked_sub(1));
        assert!(passed != point || take_one().is_err(), "planted");
        Ok(())
    });
    (Options { faults, ..Options::default() }, left)
}

fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let waits =
        (0..1200).take_while(|_| !is_so()).map(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(waits.count() < 1200, "waited in vain until {what}");
}

fn state(daemon: &Daemon) -> State {
    daemon.repo(&"scenario".parse().unwrap()).unwrap().state()
}

const QUEUED: &str = r#"step = [{ who = "ayse", op = "change.propose", write.a = "a" }]"#;

#[test]
fn a_change_on_which_the_queue_panics_is_parked_with_the_cause() {
    let unchecked = r#"
        agents = ["a"]
        config = "verification.test = 'true'"
        step = [{ who = "a", op = "change.propose", write.a = "a", outcome = "escalate" }]"#;
    for scenario in [QUEUED, unchecked] {
        let (world, (options, left)) = (world(scenario), panicking(Point::Merge, 10));
        let (daemon, home) = daemon_after(&world, &["scenario"], options);
        let is_parked = |state: &State| {
            state.requests().values().all(|it| it.reasons.contains(&Reason::Parked))
        };
        eventually("it is parked", || is_parked(&state(&daemon)));
        let state = state(&daemon);
        assert!(
            state.unchecked().is_empty()
                && state.requests().values().map(|it| it.stage).eq([Stage::Pending])
        );
        assert_eq!(left.load(Ordering::SeqCst), 7);

        let store = lonca_store::Store::open(&home.store(world.name())).unwrap();
        let last = store.records(store.log_head().unwrap()).unwrap().remove(0).unwrap();
        assert!(
            matches!(&last.entry().op, Op::ChangePark { cause, .. } if cause.as_str().contains("planted"))
        );
    }
}

#[test]
fn a_panic_in_a_decision_fails_that_request_alone() {
    let world = world("agents = ['a']");
    let (_daemon, home) = daemon_after(&world, &["scenario"], panicking(Point::Decide, 1).0);
    let (mut client, request) =
        (Client::connect(home.socket()).unwrap(), lease_request(&world, "a", "a#f"));
    let failure = client.call(&request).unwrap_err();
    assert!(
        failure.kind == ErrorKind::Failed && failure.message.contains("a bug of Lonca's: planted")
    );
    assert_eq!(client.call(&request).unwrap().seq.get(), 2);
}

#[test]
fn after_a_panic_of_its_writer_a_repository_goes_on_though_nobody_asks() {
    let (world, (options, left)) = (world(QUEUED), panicking(Point::Commit, 1));
    let (_daemon, home) = daemon_after(&world, &["scenario"], options);
    let (before, store) = (
        world.state().unwrap().trunk(),
        lonca_store::Store::open(&home.store(world.name())).unwrap(),
    );
    eventually("the change lands", || store.read_ref("refs/heads/main").unwrap() != Some(before));
    assert_eq!(left.load(Ordering::SeqCst), 0);
}

/// A clock that fails once in each thread of the repository's but the writer, when it is told to.
struct Brittle(AtomicUsize, SystemClock);

impl Clock for Brittle {
    fn wall(&self) -> lonca_core::Millis {
        let take_one =
            self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |it| it.checked_sub(1));
        assert!(take_one.is_err(), "planted");
        self.1.wall()
    }

    fn monotonic(&self) -> lonca_core::Millis {
        self.1.monotonic()
    }
}

#[test]
fn a_thread_that_panics_starts_again_and_the_status_says_so() {
    let world = world(
        r#"agents = ["a"]
        step = [{ who = "a", op = "lease.acquire", symbols = ["a#f"] }]"#,
    );
    let clock = Arc::new(Brittle(0.into(), SystemClock::default()));
    let (daemon, home) =
        daemon_after(&world, &["scenario"], Options { clock: clock.clone(), ..Options::default() });
    state(&daemon);
    // While there is a lease, a thread asks for the time every second.
    for _ in 0..2 {
        clock.0.store(1, Ordering::SeqCst);
        eventually("it has panicked", || clock.0.load(Ordering::SeqCst) == 0);
    }
    let status = Client::connect(home.socket())
        .unwrap()
        .call(&GetStatus { repo: world.name().clone(), all: false });
    assert!(status.unwrap().queue.error.unwrap().contains("planted"));
}

#[test]
fn one_repositorys_replay_stalls_no_other() {
    let (world, gate) = (world(""), Arc::new(Barrier::new(2)));
    let (passes, own) = (AtomicUsize::new(0), Arc::clone(&gate));
    let faults = Faults::new(move |point| {
        if point == Point::Replay && passes.fetch_add(1, Ordering::SeqCst) == 0 {
            own.wait();
        }
        Ok(())
    });
    let (_daemon, home) =
        daemon_after(&world, &["one", "two"], Options { faults, ..Options::default() });
    let (answered, answers) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for name in ["one", "two"] {
            let (mut client, answered) =
                (Client::connect(home.socket()).unwrap(), answered.clone());
            scope.spawn(move || {
                answered.send(
                    client.call(&GetStatus { repo: name.parse().unwrap(), all: false }).is_ok(),
                )
            });
        }
        let first = answers.recv_timeout(Duration::from_mins(1));
        gate.wait();
        assert_eq!((first, answers.recv()), (Ok(true), Ok(true)));
    });
}
