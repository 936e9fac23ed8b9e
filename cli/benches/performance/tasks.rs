//! A list of tasks under `lonca work`.

use std::time::Duration;

use crate::rig::Rig;
use crate::timing::{Target, compare};

const TASKS: u32 = 100;
const SLOTS: u32 = 20;
const SECONDS: u32 = 20;

pub fn run() {
    let rig = Rig::new(300);
    rig.write("lonca.toml", "verification.test = 'true'");
    rig.write("tasks.md", &String::from_iter((0..TASKS).map(|task| format!("- task-{task}\n"))));
    rig.run("shop", "lonca policy set --config ../lonca.toml");
    rig.run("shop", "lonca task import ../tasks.md");
    let agent = format!("sh -c 'sleep {SECONDS}; echo done >$LONCA_TASK'");
    let time = rig.run("shop", &format!("lonca work -j {SLOTS} --wait {agent}"));
    compare(
        &format!("{TASKS} tasks of {SECONDS} seconds on {SLOTS} slots, until all have landed"),
        time.into(),
        (Duration::from_secs((TASKS / SLOTS * SECONDS).into()).into(), "the ideal"),
        Target::AtMost(1.25),
    );
}
