//! Commits as a list of tasks, with agents that fail in every way, through kills of the worker and of
//! the daemon. `cli/tests/real nights` runs the one on a public project.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use crate::projects::with_own_tools;
use crate::shell::{Shell, has_sandbox};

const FAULTS: [&str; 6] = ["none", "none", "crash", "hang", "limit", "red"];

/// A task is a title, a fault and a patch. Each fault strikes once, and leaves a file that must not land.
const AGENT: &str = r#"
set -e
line() { printf '%s\n' "$LONCA_TASK" | sed -n "$1"; }
line '3,$p' | base64 -d | gunzip >~/patch
rm -f HALF_DONE RED
git apply -R --check ~/patch 2>/dev/null || git apply ~/patch
[ ! -e ~/struck ] || exit 0
case $(line 2p) in
none) exit 0;;
red) touch RED ~/struck; exit 0;;
esac
touch HALF_DONE ~/struck
case $(line 2p) in
crash) kill -SEGV $$;;
hang) sleep 999;;
limit) echo 'API Error: 429 rate_limit_error'; exit 1;;
esac
"#;

/// The last `count` commits of the checkout, each after the last that touched one of its files.
fn list_of_commits(shell: &Shell, count: usize, random: &mut fastrand::Rng) -> String {
    let (mut list, mut last_to_touch) = (String::new(), BTreeMap::<String, String>::new());
    let commits = shell.quietly(&format!("git log --first-parent --reverse --format=%h -{count}"));
    let mut faults: Vec<&str> = FAULTS.into_iter().cycle().take(count).collect();
    random.shuffle(&mut faults);
    for (commit, fault) in commits.lines().zip(faults) {
        let diff = format!("git diff --binary --no-renames {commit}^ {commit}");
        let files = shell.quietly(&format!("{diff} --name-only"));
        let earlier =
            files.lines().filter_map(|it| last_to_touch.insert(it.to_owned(), commit.to_owned()));
        let after: String =
            BTreeSet::from_iter(earlier).iter().map(|it| format!("  after: {it}\n")).collect();
        let patch = shell.quietly(&format!("{diff} | gzip | base64 | sed 's/^/  /'"));
        list += &format!("- Apply {commit}\n  {fault}\n  id: {commit}\n{after}{patch}");
    }
    list
}

/// Works until no task can go on, and kills a worker, an attempt or the daemon so many times on the way.
fn work(shell: &Shell, kills: usize, pause: Duration, random: &mut fastrand::Rng) {
    let command = "exec lonca work -j 4 --silence 4s --wait agent >>~/worker.log 2>&1";
    let mut worker = shell.command(command).spawn().unwrap();
    for kill in 0..kills {
        std::thread::sleep(pause.mul_f64(0.5 + random.f64()));
        let kill_attempts = format!("pkill -KILL -P {}", worker.id());
        match kill % 3 {
            0 => shell.kill_daemon(),
            // The daemon is its child too, if it has started one.
            1 => drop(shell.try_run(&kill_attempts)),
            _ => {
                drop(worker.kill().and_then(|()| worker.wait()));
                worker = shell.command(command).spawn().unwrap();
            }
        }
    }
    assert!(worker.wait().unwrap().success(), "{}", shell.quietly("cat ~/worker.log"));
}

/// Returns how many tasks landed before any human had answered.
fn night(shell: &Shell, count: usize, test: &str, (kills, pause): (usize, Duration)) -> usize {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let random = &mut fastrand::Rng::with_seed(seed);
    shell.write("../list.md", list_of_commits(shell, count, random));
    let goal =
        shell.quietly(&format!("git rev-parse HEAD^{{tree}}; git checkout -qB main HEAD~{count}"));
    shell.install("agent", AGENT);
    shell.quietly(&format!(
        "lonca init --test 'test ! -e RED && {test}' && lonca task import ~/list.md"
    ));
    work(shell, kills, pause, random);

    let trunk = |command: &str| shell.quietly(&format!("git -C ~/.lonca/repos/shop.git {command}"));
    let mut unattended = None;
    loop {
        let (tasks, pending) = (shell.json("lonca task list"), shell.json("lonca pending"));
        let (tasks, pending) = (tasks.as_array().unwrap(), pending.as_array().unwrap());
        let commits = trunk("log --format='%(trailers:key=Lonca-Task,valueonly)' main");
        let state = |id: &Value| tasks.iter().find(|it| it["id"] == *id).unwrap()["state"].clone();
        for task in tasks {
            let is_behind =
                task["after"].as_array().unwrap().iter().any(|id| state(id) != "landed");
            let expected = match commits.matches(task["title"].as_str().unwrap()).count() {
                1 => "landed",
                0 if pending.iter().any(|it| it["seq"] == task["change"]) => "pending",
                0 if is_behind => "waiting",
                _ => "neither lost nor landed twice",
            };
            assert_eq!(task["state"], expected, "{task}\n{}", shell.quietly("cat ~/worker.log"));
        }
        unattended.get_or_insert(tasks.iter().filter(|it| it["state"] == "landed").count());
        if pending.is_empty() {
            break;
        }
        pending.iter().for_each(|it| drop(shell.quietly(&format!("lonca approve {}", it["seq"]))));
        work(shell, 0, pause, random);
    }
    assert_eq!(trunk("rev-parse main^{tree}"), goal);
    let proposals = shell.entries("change.propose");
    assert!(proposals.iter().all(|it| !it["facts"].to_string().contains("HALF_DONE")));
    assert_eq!(shell.quietly("ls ~/.lonca/workspaces/shop"), "");
    let mut endings = BTreeMap::<String, usize>::new();
    for entry in shell.entries("task.end") {
        *endings.entry(entry["op"]["ending"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    println!("{unattended:?} of {count} landed with no human; runs ended so: {endings:?}");
    shell.audit();
    unattended.unwrap()
}

#[test]
fn no_task_is_lost_or_lands_twice() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::in_checkout();
    shell.quietly(
        "for n in $(seq 8); do echo $n >>file-$((n % 5)); git add .; git commit -qm $n; done",
    );
    assert_eq!(night(&shell, 8, "true", (6, Duration::from_millis(900))), 8);
}

#[test]
#[ignore = "needs a public project"]
fn forty_commits_of_boltons() {
    let (tools, shell) =
        (std::env::var("LONCA_TEST_TOOLS").unwrap(), with_own_tools(Shell::in_checkout()));
    shell.quietly(&format!("cd; rm -rf shop; cp -a {tools}/boltons shop"));
    let landed = night(&shell, 40, "python -m pytest -q tests", (18, Duration::from_secs(6)));
    assert!(landed > 0);
}
