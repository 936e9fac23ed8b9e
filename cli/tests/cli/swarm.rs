//! Twenty agents on one crate, with contention and kills.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lonca_core::Hash;
use lonca_daemon::client::Client;
use lonca_daemon::protocol::Hello;

use crate::shell::Shell;

const AGENTS: usize = 20;
const CHANGES_EACH: usize = 10;
const ATTEMPTS_MAX: usize = 30;
/// Fewer functions than agents, in one file of this project's own `lonca-core`.
const FUNCTIONS: [&str; 8] =
    ["next_seq", "head", "time_ms", "id", "daemon_key", "branch", "trunk", "policy"];

/// The same choices in every run, though not the same interleaving.
fn roll(seed: &str, sides: usize) -> usize {
    usize::from(Hash::of(seed.as_bytes()).0[0]) % sides
}

/// Does what an agent would, from wherever an earlier attempt was cut off.
fn attempt(shell: &Shell, agent: usize, mark: &str, is_killed: bool) -> bool {
    let function = FUNCTIONS[roll(mark, FUNCTIONS.len())];
    let script = format!(
        r#"set -e; cd ../a{agent}
        lonca lease acquire 'state.rs#State.{function}' -i {mark} --wait
        lonca sync
        if ! git grep -q '// {mark}$' HEAD; then
            grep -q '// {mark}$' state.rs || {{ awk '{{ print }} /pub fn {function}\(/ {{ print "// {mark}" }}' state.rs >.git/next; mv .git/next state.rs; }}
            lonca propose -i {mark} --auto --wait
        fi
        lonca lease release"#
    );
    let mut command = shell.command(&format!("exec >>~/a{agent}.log 2>&1; {script}"));
    let mut child =
        std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn().unwrap();
    if is_killed {
        std::thread::sleep(Duration::from_millis(4 * roll(mark, 250) as u64));
        shell.try_run(&format!("kill -s KILL -- -{}", child.id()));
    }
    child.wait().unwrap().success()
}

#[test]
fn two_hundred_changes_all_land() {
    let shell = &Shell::in_checkout();
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/../core/src");
    shell.quietly(&format!(
        "cp -R '{sources}'/. . && git add . && git commit -qm core && lonca init"
    ));
    shell.configure("verification.test = 'test -s lib.rs'\nleases.reservation_seconds = 2");
    for agent in 0..AGENTS {
        shell.quietly(&format!("lonca session start --agent a{agent} --workspace ../a{agent}"));
    }
    let done = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for agent in 0..AGENTS {
            scope.spawn(move || {
                for mark in (0..CHANGES_EACH).map(|it| format!("mark-{agent}-{it}")) {
                    let is_unlucky = roll(&format!("kill {mark}"), 6) == 0;
                    let has_landed = (0..ATTEMPTS_MAX)
                        .any(|it| attempt(shell, agent, &mark, is_unlucky && it == 0));
                    assert!(
                        has_landed,
                        "{mark} is stuck:\n{}",
                        shell.quietly(&format!("tail -n 20 ~/a{agent}.log"))
                    );
                    if done.fetch_add(1, Ordering::SeqCst) % 60 == 30
                        && let Ok(greeting) = Client::connect(&shell.path("../.lonca/lonca.sock"))
                            .and_then(|mut it| it.call(&Hello { probe: false }))
                    {
                        shell.try_run(&format!("kill -9 {}", greeting.pid));
                    }
                }
            });
        }
    });
    let marks = shell.quietly("git -C ~/.lonca/repos/shop.git grep -h '^// mark-' main");
    assert_eq!((marks.lines().count(), marks.lines().collect::<BTreeSet<_>>().len()), (200, 200));
    shell.audit();
}
