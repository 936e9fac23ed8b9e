//! Decisions against Git's own writes, and under abuse.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lonca_daemon::limits::MESSAGE_BYTES_MAX;
use serde_json::json;

use crate::rig::{Agent, Rig, disk_usage, finish, peak_memory, source, storm};
use crate::timing::{Figure, Target, compare, medians, percentile, state, timed};

const ROUNDS: usize = 200;
const ALONE: usize = 5000;

pub fn run() {
    let (rig, lone_rig) = (Rig::new(100), Rig::new(100));
    let mut agents = rig.agents(20);
    let (commit, push) = processes(&rig);
    let per_second = |time: Figure| Figure(1000.0 / time.0, "/s");
    // Before anything is packed. For a minute after many files are deleted, ext4 without a journal
    // is slow to make new ones, and that would count against Lonca's row alone.
    let (joint_rate, together) = storm(&mut agents, 2500);
    wait_for_packing(&rig);

    let (rate, alone) = storm(&mut lone_rig.agents(1), ALONE);
    compare(
        "decisions, 1 client",
        rate,
        (per_second(commit), "`git commit`"),
        Target::AtLeast(3.0),
    );
    state(
        "the writes and syncs of those alone, which is the disk's limit",
        per_second(bare_syncs(&lone_rig)),
    );
    disk(&lone_rig);

    compare(
        "decisions, 20 clients",
        joint_rate,
        (per_second(push), "`git push`"),
        Target::AtLeast(100.0),
    );
    compare(
        "their 99th percentile",
        percentile(&together, 99),
        (percentile(&alone, 99), "1 client"),
        Target::AtMost(5.0),
    );
    abuse(&rig, &mut agents[1]);
}

/// Compares whole processes, and returns the times of `git commit` and `git push`.
fn processes(rig: &Rig) -> (Figure, Figure) {
    rig.run("", "git clone -q --bare shop origin.git");
    rig.write("origin.git/hooks/update", "#!/bin/sh\n");
    std::fs::set_permissions(rig.path("origin.git/hooks/update"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let hook = |call: serde_json::Value| {
        rig.write("call", &call.to_string());
        finish(
            rig.command("agent-3", "lonca hook claude")
                .stdin(File::open(rig.path("call")).unwrap()),
        )
    };
    let [commit, push, lease, hook, idle_hook] = medians(
        ROUNDS,
        [
            &mut |round| {
                rig.write("shop/d0/f0.rs", &source(round + 1));
                rig.run("shop", "git commit -qam Work")
            },
            &mut |_| rig.run("shop", "git push -q ../origin.git main"),
            &mut |round| {
                rig.run(
                    "agent-2",
                    &format!("lonca lease acquire d0/f{}.rs#f{} -i work", round / 10, round % 10),
                )
            },
            &mut |round| {
                // Each call is about to edit another function, and so has to take a lease.
                let (file, old) = (
                    rig.path(&format!("agent-3/d0/f{}.rs", 50 + round / 10)),
                    format!("+ {}\n", round % 10),
                );
                let input = json!({ "file_path": file, "old_string": old, "new_string": "\n" });
                hook(
                    json!({ "hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": input }),
                )
            },
            &mut |_| {
                let input = json!({ "file_path": rig.path("agent-3/d0/f1.rs") });
                hook(
                    json!({ "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": input }),
                )
            },
        ],
    );
    compare(
        "`lonca lease acquire`, the whole process",
        lease,
        (commit, "`git commit`"),
        Target::AtMost(0.8),
    );
    compare("a hook call that takes a lease", hook, (commit, "`git commit`"), Target::AtMost(1.0));
    compare(
        "a hook call that changes nothing",
        idle_hook,
        (commit, "`git commit`"),
        Target::AtMost(0.5),
    );
    for agent in ["agent-2", "agent-3"] {
        rig.run(agent, "lonca lease release");
    }
    (commit, push)
}

/// What the disk takes for a commit of the log: four new files, each synced, named, and its folder synced.
/// The ref replaces the one before it.
fn bare_syncs(rig: &Rig) -> Figure {
    let folders = ["commit", "tree", "blob", "ref"].map(|name| rig.path("syncs").join(name));
    folders.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let commit = |round: usize| {
        let drafts = folders.each_ref().map(|_| {
            let mut draft = tempfile::NamedTempFile::new_in(rig.path("syncs")).unwrap();
            draft.write_all(&[1; 500]).unwrap();
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(&draft, 0, None, rustix::fs::Advice::DontNeed).unwrap();
            draft
        });
        drafts.iter().for_each(|draft| draft.as_file().sync_all().unwrap());
        for (draft, folder) in drafts.into_iter().zip(&folders) {
            let name = if folder.ends_with("ref") { 0 } else { round };
            draft.persist(folder.join(name.to_string())).unwrap();
            File::open(folder).and_then(|folder| folder.sync_all()).unwrap();
        }
    };
    let [time] = medians(ROUNDS, [&mut |round| timed(|| commit(round))]);
    time
}

/// Returns the bytes of the daemon's packs, and how many commits of the log are in none.
fn wait_for_packing(rig: &Rig) -> (f64, usize) {
    let packs = rig.path(".lonca/repos/shop.git/objects/pack");
    let count_loose = || {
        let count = "git rev-list --count --unpacked refs/lonca/oplog";
        let counted = rig.command(".lonca/repos/shop.git", count).output().unwrap();
        String::from_utf8_lossy(&counted.stdout).trim().parse::<usize>().unwrap()
    };
    let mut bytes = 0.0;
    while std::mem::replace(&mut bytes, disk_usage(&packs)) != bytes || count_loose() > ALONE / 2 {
        std::thread::sleep(Duration::from_secs(5));
    }
    (bytes, count_loose())
}

/// What the daemon's own packs take, in the worst case of one entry to a commit.
fn disk(rig: &Rig) {
    let (bytes, loose) = wait_for_packing(rig);
    let each = Figure(bytes / (ALONE - loose) as f64, " B");
    compare(
        "disk for a packed lease entry, 1 client",
        each,
        (Figure(1000.0, " B"), "the bound"),
        Target::AtMost(1.0),
    );
}

fn abuse(rig: &Rig, agent: &mut Agent) {
    let connect = || UnixStream::connect(rig.socket()).unwrap();
    let mut latency = || percentile(&(0..1000).map(|_| agent.decide()).collect::<Vec<_>>(), 50);
    let idle = latency();

    let call = b"{\"id\":1,\"method\":\"status\",\"params\":{\"repo\":\"shop\"}}\n";
    let stuck: Vec<_> = (0..50)
        .flat_map(|_| {
            let (mut stalled, mut deaf) = (connect(), connect());
            stalled
                .write_all(&call[..20])
                .and_then(|()| deaf.write_all(&call.repeat(200)))
                .unwrap();
            [stalled, deaf]
        })
        .collect();
    std::thread::sleep(Duration::from_secs(2));
    compare(
        "a lease beside 50 clients that stall and 50 that never read",
        latency(),
        (idle, "idle"),
        Target::AtMost(2.0),
    );
    drop(stuck);

    let is_over = AtomicBool::new(false);
    let flooded = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut flood = BufReader::new(connect());
            while !is_over.load(Ordering::Relaxed) {
                flood.get_mut().write_all(call).and_then(|()| flood.skip_until(b'\n')).unwrap();
            }
        });
        let flooded = latency();
        is_over.store(true, Ordering::Relaxed);
        flooded
    });
    compare("a lease beside a client that floods", flooded, (idle, "idle"), Target::AtMost(2.0));

    let endless = vec![b' '; 2 * MESSAGE_BYTES_MAX];
    let peak = peak_memory(rig.daemon_pid(), || {
        std::thread::scope(|scope| {
            (0..100).for_each(|_| drop(scope.spawn(|| connect().write_all(&endless).unwrap_err())))
        });
    });
    state("the daemon's memory while 100 clients send endless messages", peak);
}
