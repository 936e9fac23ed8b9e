//! The merge queue on several slots.

use std::time::Duration;

use crate::rig::{Rig, source};
use crate::timing::{Target, compare, timed};

const CHANGES: usize = 20;
const SLOTS: usize = 8;
/// The check only sleeps, so that the slots need no core each.
const CHECK: Duration = Duration::from_secs(20);

pub fn run() {
    let length = (CHECK.into(), "one check");
    let work = format!("{CHANGES} good changes on {SLOTS} slots, until all have landed");
    compare(&work, settle(None).into(), length, Target::AtMost(2.2));
    let slowest = [0, 6, 13, CHANGES - 1].map(|bad| settle(Some(bad))).into_iter().max().unwrap();
    let work = "the same with one bad among them, at the worst of four places";
    compare(work, slowest.into(), length, Target::AtMost(4.0));
}

/// The time from the first proposal until none is queued. They come one after another.
fn settle(bad: Option<usize>) -> Duration {
    let rig = Rig::new(300);
    let test = format!("sleep {}; ! grep -r broken d0", CHECK.as_secs());
    let config = format!("verification = {{ test = '{test}', slots = {SLOTS} }}");
    rig.write("lonca.toml", &format!("escalate.unobserved_sessions = false\n{config}"));
    rig.run("shop", "lonca policy set --config ../lonca.toml");
    for (number, _) in rig.agents(CHANGES).iter().enumerate() {
        let word = if bad == Some(number) { "broken" } else { "better" };
        let text = source(number).replace("+ 0", &format!("+ {word}()"));
        rig.write(&format!("agent-{number}/{}", Rig::file(number)), &text);
    }
    let json = |folder: &str, line: &str| -> serde_json::Value {
        serde_json::from_slice(&rig.command(folder, line).output().unwrap().stdout).unwrap()
    };
    timed(|| {
        let propose = |it| json(&format!("agent-{it}"), "lonca propose -i change --auto --json");
        let changes: Vec<_> = (0..CHANGES).map(|it| propose(it)["change"].clone()).collect();
        for (number, change) in changes.iter().enumerate() {
            let found = json("shop", &format!("lonca change {change} --wait --json"));
            assert_eq!(
                found["fate"]["state"],
                if bad == Some(number) { "denied" } else { "landed" }
            );
        }
    })
}
