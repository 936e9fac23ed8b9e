//! A log of a million entries against one of a thousand.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey};
use lonca_audit::{Expectations, verify};

use crate::rig::{Rig, disk_usage, peak_memory, source, storm};
use crate::timing::{Figure, Target, compare, medians, state, timed};

/// The argument that makes this program the auditor, so that an audit has a process to itself.
pub const AUDIT_COMMAND: &str = "audit";
const STORE: &str = ".lonca/repos/shop.git";
const PROPOSALS: usize = 200;

pub fn run() {
    let entries = std::env::var("LONCA_BENCH_ENTRIES").map_or(1_000_000, |it| it.parse().unwrap());
    let (short, long) = (Rig::new(100), Rig::new(100));
    let (mut few, mut many) = (short.agents(20), long.agents(20));
    storm(&mut few, 1000 / 20);
    storm(&mut many, entries / 10 / 20);
    let (_, early_memory) = audit(&long);
    let memory = peak_memory(long.daemon_pid(), || drop(storm(&mut many, entries * 9 / 10 / 20)));
    compare(
        &format!("the daemon's memory up to {entries} entries"),
        memory,
        (Figure(200.0, " MB"), "the bound"),
        Target::AtMost(1.0),
    );
    // The last round of packing is still under way.
    std::thread::sleep(Duration::from_secs(30));
    state(
        "disk for a lease entry there, 20 clients",
        Figure(disk_usage(&long.path(STORE)) / entries as f64, " B"),
    );

    for command in ["log -n 20", "show 500", "status", "pending"] {
        let line = format!("lonca {command}");
        let [own, baseline] =
            medians(100, [&mut |_| long.run("", &line), &mut |_| short.run("", &line)]);
        compare(&format!("`{line}` there"), own, (baseline, "at 1,000"), Target::AtMost(2.0));
    }
    let [own, baseline] = medians(500, [&mut |_| many[0].decide(), &mut |_| few[0].decide()]);
    compare("a decision there", own, (baseline, "at 1,000"), Target::AtMost(1.2));

    let mut memory = early_memory;
    let mut audit_long = |_| {
        let (time, peak) = audit(&long);
        memory = peak;
        time
    };
    let [time, bare_time] = medians(3, [&mut audit_long, &mut |_| verify_strictly(entries)]);
    long.run("", &format!("kill -9 {}", long.daemon_pid()));
    compare(
        "a restart there after a kill",
        long.run("", "lonca pending").into(),
        (time, "an audit"),
        Target::AtMost(0.02),
    );
    let [restart] = medians(
        5,
        [&mut |_| {
            long.run("", "lonca daemon stop");
            long.run("", "lonca pending")
        }],
    );
    compare("a restart there after a stop", restart, (time, "an audit"), Target::AtMost(0.02));
    let rate = |time: Figure| Figure(entries as f64 / time.0 * 1000.0, "/s");
    compare(
        "an audit there",
        rate(time),
        (rate(bare_time), "`verify_strict` on all cores"),
        Target::AtLeast(0.7),
    );
    state("its memory", memory);
    state("its memory at a tenth of the entries", early_memory);
    proposals();
}

fn proposals() {
    let rig = Rig::new(PROPOSALS);
    rig.agent("agent");
    for file in 0..PROPOSALS {
        rig.write(&format!("agent/{}", Rig::file(file)), &source(file).replacen('+', "-", 1));
        rig.run("agent", "lonca propose -i work --auto --wait");
    }
    state(
        "an audit of landed changes, each with its lease, proposal and merge",
        Figure::rate(PROPOSALS, audit(&rig).0),
    );
}

/// The time and the memory of an audit.
fn audit(rig: &Rig) -> (Duration, Figure) {
    let mut memory = Figure(0.0, "");
    let time = timed(|| {
        let mut auditor = Command::new(std::env::current_exe().unwrap())
            .arg(AUDIT_COMMAND)
            .arg(rig.path(STORE))
            .spawn()
            .unwrap();
        memory = peak_memory(auditor.id(), || assert!(auditor.wait().unwrap().success()));
    });
    (time, memory)
}

pub fn audit_here(store: &Path) {
    // As `lonca-audit` does.
    git2::opts::enable_caching(false);
    assert!(verify(store, Expectations::default()).unwrap().findings.is_empty());
}

fn verify_strictly(signatures: usize) -> Duration {
    let (key, message) = (SigningKey::from_bytes(&[1; 32]), [0; 76]);
    let (public, signature) = (key.verifying_key(), key.sign(&message));
    let cores = std::thread::available_parallelism().unwrap().get();
    let check = || {
        (0..signatures / cores).for_each(|_| {
            std::hint::black_box(&public).verify_strict(&message, &signature).unwrap()
        })
    };
    timed(|| std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(check)))))
}
