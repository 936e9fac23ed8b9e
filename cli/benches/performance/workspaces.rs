//! A repository of 50,000 files.

use std::time::Duration;

use crate::rig::{Agent, Rig, disk_usage, source};
use crate::timing::{Figure, Target, compare, medians, percentile, state};

const FILES: usize = 50_000;

pub fn run() {
    let rig = Rig::new(FILES);
    // The first session also fills the cache.
    let mut agent = rig.agent("agent");
    let settled = |folder: &str, line: String| {
        rig.run("", "sync");
        rig.run(folder, &line)
    };
    let [own, baseline] = medians(
        3,
        [
            &mut |round| settled("", format!("lonca session start --agent a --workspace a{round}")),
            &mut |round| settled("shop", format!("git worktree add -q ../w{round}")),
        ],
    );
    compare(
        "`session start`, 50,000 files",
        own,
        (baseline, "`git worktree add`"),
        Target::AtMost(1.5),
    );
    state(
        "the objects that it copies",
        Figure(disk_usage(&rig.path("a0/.git/objects")) / 1000.0, " kB"),
    );

    let [status, diff, propose] = medians(
        20,
        [
            &mut |round| {
                for checkout in ["w0", "a0"] {
                    rig.write(
                        &format!("{checkout}/{}", Rig::file(0)),
                        &source(0).replacen('+', &format!("+ {round} -"), 1),
                    );
                }
                rig.run("w0", "git status")
            },
            &mut |_| rig.run("a0", "lonca diff"),
            &mut |_| {
                let time = rig.run("a0", "lonca propose -i work --auto");
                // So that its landing is not counted against the next command.
                std::thread::sleep(Duration::from_millis(300));
                time
            },
        ],
    );
    compare("`diff` of one edit there", diff, (status, "`git status`"), Target::AtMost(3.0));
    compare("`propose` of it", propose, (status, "`git status`"), Target::AtMost(5.0));

    rig.run("", "sync");
    let idle = percentile(&(0..500).map(|_| agent.decide()).collect::<Vec<_>>(), 50);
    (1000..3000).for_each(|file| {
        rig.write(&format!("a1/{}", Rig::file(file)), &source(file).replacen('+', "-", 1))
    });
    let beside = latency_during(&rig, &mut agent, "a1", "lonca propose -i large --auto --wait");
    compare(
        "a lease while a 2,000-file proposal is read",
        beside,
        (idle, "idle"),
        Target::AtMost(2.0),
    );

    rig.write("lonca.toml", "verification.test = 'head -c 2000000000 /dev/zero | sha256sum'");
    rig.run("", "lonca policy set --config lonca.toml");
    compare(
        "a lease while a check runs",
        latency_during(&rig, &mut agent, "", "lonca check"),
        (idle, "idle"),
        Target::AtMost(2.0),
    );
}

fn latency_during(rig: &Rig, agent: &mut Agent, folder: &str, line: &str) -> Figure {
    std::thread::scope(|scope| {
        let command = scope.spawn(|| rig.run(folder, line));
        let times: Vec<_> =
            std::iter::from_fn(|| (!command.is_finished()).then(|| agent.decide())).collect();
        percentile(&times, 50)
    })
}
